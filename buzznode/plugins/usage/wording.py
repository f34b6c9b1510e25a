"""A report in words, for the plugin's tab and the command line."""

from buzznode.plugins.api import Item, Section
from buzznode.plugins.usage.report import Conversation, Report, Total

UNKNOWN = "unknown"
NOTE = "Costs are estimates at API prices, not a bill. A partial total leaves out what is unknown."


def figures(total: Total) -> dict[str, str]:
    """By label."""

    def count(value: int | None) -> str:
        return UNKNOWN if value is None else f"{value:,}"

    return {
        "turns": count(total.turns),
        "input": count(total.input),
        "cache read": count(total.cache_read),
        "cache write": count(total.cache_write),
        "output": count(total.output),
        "tokens": count(total.tokens) + " (partial)" * (total.tokens_partial and total.tokens is not None),
        "cache hits": _hit_rate(total),
        "cost": _money(total),
    }


def comparison(report: Report) -> str:
    now, before, earlier = report.total, report.previous, f"the {report.days} days before"
    if not before.turns:
        return f"There were no turns in {earlier}."
    if now.cost_usd is None or not before.cost_usd or now.cost_partial or before.cost_partial:
        return "The cost cannot be compared, since some of it is unknown."
    change = now.cost_usd / before.cost_usd - 1
    return f"The cost is {'down' if change < 0 else 'up'} {abs(change):.0%} on {earlier}."


def tables(report: Report) -> dict[str, list[tuple[str, Total]]]:
    """By title."""
    return {
        "period": [
            (f"last {report.days} days", report.total),
            (f"{report.days} days before", report.previous),
        ],
        "day": [(each.day.isoformat(), each.total) for each in report.by_day if each.total.turns],
        "agent": [(each.name, each.total) for each in report.by_agent],
        "type": [(each.name, each.total) for each in report.by_type],
        "conversation": [(_title(each), each.total) for each in report.by_conversation[:10]],
    }


def sections(report: Report) -> list[Section]:
    return [
        Section(
            f"Last {report.days} days" + f", by {title}" * (title != "period"),
            f"{comparison(report)} {NOTE}" * (title == "period"),
            [Item(name, _money(total), figures(total)) for name, total in rows],
        )
        for title, rows in tables(report).items()
        if rows
    ]


def _title(conversation: Conversation) -> str:
    channel = conversation.channel_name and f"in {conversation.channel_name}"
    return " ".join(filter(None, [conversation.agent, channel, (conversation.root or "")[:8]]))


def _hit_rate(total: Total) -> str:
    if total.cache_hit_rate is None:
        return UNKNOWN if total.turns else "-"
    return f"{total.cache_hit_rate:.0%}"


def _money(total: Total) -> str:
    if (cost := total.cost_usd) is None:
        return UNKNOWN
    text = f"${cost:,.2f}" if cost >= 0.1 or not cost else f"${cost:.4f}" if cost >= 0.0001 else "<$0.0001"
    return text + " (partial)" * total.cost_partial
