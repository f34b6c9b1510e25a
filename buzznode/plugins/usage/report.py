"""Totals of the stored usage. Only known figures are added, and a total says when some were not known."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import date, datetime, timedelta
from operator import attrgetter
from typing import Any

import msgspec
import trio

from buzznode.plugins.api import Host
from buzznode.plugins.usage.ledger import Entry, entries

MAX_CONVERSATIONS = 50
_FIGURES = ("input", "output", "cache_read", "cache_write", "cost_usd")


class Total(msgspec.Struct, kw_only=True):
    """`None` is unknown. With no turns at all, the figures are truly zero."""

    turns: int
    input: int | None  # not cached
    output: int | None
    cache_read: int | None
    cache_write: int | None
    tokens: int | None
    cache_hit_rate: float | None  # cache reads, over all prompt tokens
    cost_usd: float | None
    tokens_partial: bool
    cost_partial: bool


class Row(msgspec.Struct):
    name: str
    total: Total


class Day(msgspec.Struct):
    day: date
    total: Total
    by_type: list[Row]


class Conversation(msgspec.Struct):
    agent: str
    channel: str | None
    root: str | None  # its thread
    total: Total
    channel_name: str = ""
    opening: str = ""  # the start of the thread's first message


class Report(msgspec.Struct):
    days: int
    total: Total
    previous: Total  # as many days before
    by_day: list[Day]  # oldest first, with every day. The rest are costliest first.
    by_agent: list[Row]
    by_type: list[Row]
    by_conversation: list[Conversation]


async def make_report(host: Host, community: str, days: int) -> Report:
    """Days are the local ones, as budgets' are."""
    first = date.fromtimestamp(time.time()) - timedelta(days - 1)
    both = await entries(host, community, _midnight(first - timedelta(days)))
    names = {agent.pubkey: agent.config.display_name for agent in host.agents()}
    report = await trio.to_thread.run_sync(_added_up, both, first, days, names)
    for each in report.by_conversation:
        each.channel_name, each.opening = host.place_names(community, each.channel, each.root)
    return report


def _added_up(both: list[Entry], first: date, days: int, living: dict[str, str]) -> Report:
    start, end = _midnight(first), _midnight(first + timedelta(days))
    current = [entry for entry in both if start <= entry.at < end]
    names = {
        entry.agent: f"{entry.name} (deleted)" for entry in current if entry.agent not in living
    } | living
    daily = _grouped(current, lambda entry: date.fromtimestamp(entry.at))

    def conversation(part: list[Entry]) -> Conversation:
        last = max(part, key=attrgetter("at"))
        return Conversation(names[last.agent], last.channel, last.root, _total(part))

    return Report(
        days,
        _total(current),
        _total([entry for entry in both if entry.at < start]),
        [
            Day(day, _total(daily[day]), _by_type(daily[day]))
            for day in (first + timedelta(n) for n in range(days))
        ],
        [Row(names[part[0].agent], _total(part)) for part in _costliest(current, "agent")],
        _by_type(current),
        list(map(conversation, _costliest(current, "conversation")[:MAX_CONVERSATIONS])),
    )


def _total(group: list[Entry]) -> Total:
    usages = [entry.usage for entry in group]
    columns = [list(map(attrgetter(name), usages)) for name in _FIGURES]
    fresh, output, read, written, cost = map(_known_sum, columns)
    counts = [count for count in (fresh, output, read, written) if count is not None]
    cached = [each for each in usages if each.cache_read is not None and each.input is not None]
    prompt = sum((each.input or 0) + (each.cache_read or 0) + (each.cache_write or 0) for each in cached)
    return Total(
        turns=len(group),
        input=fresh,
        output=output,
        cache_read=read,
        cache_write=written,
        tokens=sum(counts) if counts else None,
        cache_hit_rate=sum(each.cache_read or 0 for each in cached) / prompt if prompt else None,
        cost_usd=cost and round(cost, 9),
        tokens_partial=None in columns[0] or None in columns[1] or any(e.tokens_partial for e in group),
        cost_partial=None in columns[-1] or any(e.cost_partial for e in group),
    )


def _known_sum(values: list[Any]) -> Any:
    return None if values and values.count(None) == len(values) else sum(filter(None, values))


def _by_type(group: list[Entry]) -> list[Row]:
    return [Row(part[0].type, _total(part)) for part in _costliest(group, "type")]


def _costliest(group: list[Entry], field: str) -> list[list[Entry]]:
    """The entries that share each value of a field. There can be many thousands, so no `Total` is made."""

    def weight(part: list[Entry]) -> tuple[float, int]:
        cost, tokens = 0.0, 0
        for entry in part:
            used = entry.usage
            cost += used.cost_usd or 0
            tokens += (
                (used.input or 0) + (used.output or 0) + (used.cache_read or 0) + (used.cache_write or 0)
            )
        return round(cost, 9), tokens

    return sorted(_grouped(group, attrgetter(field)).values(), key=weight, reverse=True)


def _grouped(group: Iterable[Entry], key: Callable[[Entry], object]) -> defaultdict[object, list[Entry]]:
    parts = defaultdict[object, list[Entry]](list)
    for entry in group:
        parts[key(entry)].append(entry)
    return parts


def _midnight(day: date) -> float:
    return datetime(day.year, day.month, day.day).timestamp()
