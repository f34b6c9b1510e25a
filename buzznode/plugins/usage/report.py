"""Totals of the stored usage. Only known figures are added, and a total says when some were not known."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import date, datetime, timedelta
from typing import Any

import msgspec
import trio

from buzznode.plugins.api import Host
from buzznode.plugins.usage.ledger import Entry, entries

MAX_CONVERSATIONS = 50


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
    channel_name: str
    opening: str  # the start of the thread's first message
    total: Total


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
    start = _midnight(first)
    both = await entries(
        host, community, _midnight(first - timedelta(days)), _midnight(first + timedelta(days))
    )
    current = [entry for entry in both if entry.at >= start]
    names = {entry.agent: f"{entry.name} (deleted)" for entry in current}
    names |= {agent.pubkey: agent.config.display_name for agent in host.agents()}

    def conversation(group: list[Entry], total: Total) -> Conversation:
        last = max(group, key=lambda entry: entry.at)
        place = host.place_names(community, last.channel, last.root)
        return Conversation(names[last.agent], last.channel, last.root, *place, total)

    def add_up() -> tuple[Report, list[tuple[list[Entry], Total]]]:
        daily = _grouped(current, lambda entry: date.fromtimestamp(entry.at))
        report = Report(
            days,
            total_of(current),
            total_of([entry for entry in both if entry.at < start]),
            [
                Day(day, total_of(daily[day]), _by_type(daily[day]))
                for day in (first + timedelta(n) for n in range(days))
            ],
            [Row(names[part[0].agent], total) for part, total in _ranked(current, lambda entry: entry.agent)],
            _by_type(current),
            [],
        )
        return report, _ranked(current, lambda entry: entry.conversation)[:MAX_CONVERSATIONS]

    report, costliest = await trio.to_thread.run_sync(add_up)  # a year of turns would hold up the node
    report.by_conversation = [conversation(*each) for each in costliest]
    return report


def total_of(group: list[Entry]) -> Total:
    def known(name: str) -> Any:
        values = [value for entry in group if (value := getattr(entry.usage, name)) is not None]
        return sum(values) if values or not group else None

    fresh, output, read, written, cost = map(
        known, ("input", "output", "cache_read", "cache_write", "cost_usd")
    )
    counts = [count for count in (fresh, output, read, written) if count is not None]
    cached = [entry.usage for entry in group if None not in (entry.usage.input, entry.usage.cache_read)]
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
        tokens_partial=any(
            each.tokens_partial or None in (each.usage.input, each.usage.output) for each in group
        ),
        cost_partial=any(each.cost_partial or each.usage.cost_usd is None for each in group),
    )


def _by_type(group: list[Entry]) -> list[Row]:
    return [Row(part[0].type, total) for part, total in _ranked(group, lambda entry: entry.type)]


def _ranked(group: list[Entry], key: Callable[[Entry], object]) -> list[tuple[list[Entry], Total]]:
    totals = [(part, total_of(part)) for part in _grouped(group, key).values()]
    return sorted(totals, key=lambda each: (each[1].cost_usd or 0, each[1].tokens or 0), reverse=True)


def _grouped(group: Iterable[Entry], key: Callable[[Entry], object]) -> defaultdict[object, list[Entry]]:
    parts = defaultdict[object, list[Entry]](list)
    for entry in group:
        parts[key(entry)].append(entry)
    return parts


def _midnight(day: date) -> float:
    return datetime(day.year, day.month, day.day).timestamp()
