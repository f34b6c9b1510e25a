"""Filters as SQL.

The index is chosen here, not by SQLite: without statistics its planner cannot know that a thread is
small and a kind is not.
"""

from collections.abc import Collection, Iterator
from typing import Any, Literal, TypeVar

import msgspec
from msgspec.structs import replace

from buzznode.nostr import kinds
from buzznode.nostr.event import Event, is_hex32
from buzznode.nostr.filter import Filter
from buzznode.store.database import Connection
from buzznode.store.entry import FOR_AUTHOR, FOR_TAGGED, PERSONAL_KINDS, audience_of, tag_key
from buzznode.store.names import GLOBAL, Names
from buzznode.store.search import match_expression

T = TypeVar("T")

#: Most of any log, so a poor way to narrow a query.
_BUSY_KINDS = kinds.MESSAGES | {kinds.REACTION, kinds.EDIT}
_NEVER_GLOBAL_WITH_H = kinds.CHANNEL_CONTENT | {kinds.REACTION, kinds.DELETION}
_MAX_MERGED_SCANS = 12  # each repeats the filter's values, and SQLite binds at most 32,766
_SMALL_CHANNEL = 5000  # events
_MATCHES = "SELECT rowid AS seq FROM search WHERE search MATCH ?{}"
#: Ranked from the index alone, so that only the best are read. The LIMIT keeps SQLite from merging it away.
_RANKED = (
    "SELECT rowid AS seq, bm25(search) AS score FROM search WHERE search MATCH ?{}"
    " ORDER BY score, seq DESC LIMIT -1"
)


class Scope:
    """What one reader may see: the same gate for a live event and for a stored one."""

    def __init__(self, reader: str, channels: frozenset[str], names: Names) -> None:
        self.reader = reader
        self.channels = channels
        self.channel_numbers = ",".join(map(str, [GLOBAL, *map(names.number, channels)]))

    def admits(self, event: Event, channel: str | None) -> bool:
        if channel is not None and channel not in self.channels:
            return False
        if event.kind not in PERSONAL_KINDS:
            return True
        audience = audience_of(event)
        return (
            not audience
            or bool(audience & FOR_AUTHOR and event.pubkey == self.reader)
            or bool(audience & FOR_TAGGED and self.reader in event.values("p"))
        )


class Query(msgspec.Struct, gc=False):
    filter: Filter
    scope: Scope | None = None  # `None` is the node itself, which sees everything
    top_level: bool = False
    upto: int | None = None  # the last `seq` to include
    after: int | None = None  # the last `seq` to leave out, for a reader who has seen nearly all
    offset: int = 0
    prefix: bool = False  # a search's last word may be unfinished
    #: The default is by relevance for a search, else newest. `arrival`, latest first, lets a search stop at
    #: its limit instead of ranking every match.
    order: Literal["default", "newest", "oldest", "arrival"] = "default"


class _Plan:
    """The FROM and WHERE of one index scan."""

    def __init__(self, source: str, sorted_by: str = "e") -> None:
        self.source = source
        self.sorted_by = sorted_by  # the table whose time and id the index holds
        self.conditions = ["e.state = 0"]
        self.values: list[Any] = []

    def where(self, condition: str, *values: Any) -> None:
        self.conditions.append(condition)
        self.values += values

    def where_in(self, column: str, values: list[Any]) -> None:
        self.where(f"{column} IN ({','.join('?' * len(values))})", *values)

    def sql(self) -> str:
        return f"FROM {self.source} WHERE {' AND '.join(self.conditions)}"


def select(db: Connection, names: Names, query: Query, columns: str) -> list[Any]:
    """Rows of `columns`, which may name the table `e`, in the query's order."""
    plans = list(_plans(names, query))
    if not plans:
        return []
    limit = -1 if query.filter.limit is None else query.filter.limit
    if len(plans) == 1:
        plan = plans[0]
        sql = f"SELECT {columns} {plan.sql()} ORDER BY {_order(query, plan.sorted_by)} LIMIT ? OFFSET ?"
        return db.execute(sql, (*plan.values, limit, query.offset)).fetchall()
    # Each scan gives its own best rows, and only those are merged.
    each = -1 if limit < 0 else limit + query.offset
    scans = " UNION ALL ".join(
        f"SELECT * FROM (SELECT e.seq {plan.sql()} ORDER BY {_order(query, plan.sorted_by)} LIMIT {each})"
        for plan in plans
    )
    order = _order(query, "e")
    sql = f"SELECT {columns} FROM events e WHERE seq IN ({scans}) ORDER BY {order} LIMIT ? OFFSET ?"
    return db.execute(sql, (*(v for plan in plans for v in plan.values), limit, query.offset)).fetchall()


def count(db: Connection, names: Names, queries: list[Query]) -> int:
    """How many events match at least one query, whatever their limits."""
    unlimited = (replace(query, filter=replace(query.filter, limit=None)) for query in queries)
    plans = [plan for query in unlimited for plan in _plans(names, query)]
    if not plans:
        return 0
    scans = " UNION ".join(f"SELECT e.seq {plan.sql()}" for plan in plans)
    total: int = db.execute(f"SELECT count(*) FROM ({scans})", [v for plan in plans for v in plan.values]).get
    return total


def _order(query: Query, table: str) -> str:
    is_search = query.filter.search is not None
    if query.order == "arrival":
        return f"{'found' if is_search else table}.seq DESC"
    if query.order == "oldest":
        return f"{table}.created_at, {table}.id DESC"
    if is_search and query.order == "default":
        return "found.score, found.seq DESC"
    return f"{table}.created_at DESC, {table}.id"


def _plans(names: Names, query: Query) -> Iterator[_Plan]:
    for plan, scanned_tag in _scans(names, query):
        _restrict(plan, names, query, scanned_tag)
        yield plan


def _scans(names: Names, query: Query) -> Iterator[tuple[_Plan, str | None]]:
    """Index scans that between them hold every match, each with the tag condition that it settles."""
    wanted = query.filter
    rare = wanted.kinds is not None and _BUSY_KINDS.isdisjoint(wanted.kinds)
    tag = min(wanted.tags, key=lambda name: name == "p", default=None)
    if wanted.search is not None:
        if expression := match_expression(wanted.search, prefix=query.prefix):
            source = (_RANKED if query.order == "default" else _MATCHES).format(_sieve(names, query))
            plan = _Plan(f"({source}) found CROSS JOIN events e ON e.seq = found.seq")
            plan.values.append(expression)
            yield plan, None
    elif wanted.ids is not None:
        yield _Plan("events e INDEXED BY by_id"), None
    elif wanted.authors is not None and wanted.kinds and all(map(_has_address, wanted.kinds)):
        plan = _Plan("events e INDEXED BY by_address")
        plan.where("e.address IS NOT NULL")
        yield plan, None
    elif tag is not None and not (rare and tag == "p"):
        for values in _shares(wanted, wanted.tags[tag]):
            yield _tag_scan(tag, values), tag
    elif query.after is not None:
        yield _Plan("events e NOT INDEXED"), None
    elif rare:
        yield from _column_scans(wanted, "kind", wanted.kinds or ())
    elif wanted.channels is not None:
        plan = _Plan("events e INDEXED BY by_channel")
        plan.where_in("e.channel", _channel_numbers(names, query, wanted.channels))
        yield plan, "h"
        if _may_be_global(wanted):
            plan = _tag_scan("h", wanted.channels)
            plan.where("e.channel = 0")
            yield plan, "h"
    elif wanted.authors is not None:
        yield from _column_scans(wanted, "author", {names.number(author) for author in wanted.authors})
    elif wanted.kinds:
        yield from _column_scans(wanted, "kind", wanted.kinds)
    else:
        yield _Plan("events e"), None


def _may_be_global(wanted: Filter) -> bool:
    return wanted.kinds is None or not _NEVER_GLOBAL_WITH_H.issuperset(wanted.kinds)


def _sieve(names: Names, query: Query) -> str:
    """Keeps a search of small channels from ranking and reading a common word's matches in all the others."""
    if query.filter.channels is None or _may_be_global(query.filter):
        return ""
    numbers = ",".join(map(str, _channel_numbers(names, query, query.filter.channels)))
    seqs = f"SELECT seq FROM events INDEXED BY by_channel WHERE state = 0 AND channel IN ({numbers})"
    return f" AND (({seqs} LIMIT 1 OFFSET {_SMALL_CHANNEL}) OR +rowid IN ({seqs}))"


def _shares(wanted: Filter, values: Collection[T]) -> list[Collection[T]]:
    """The values for each scan. One of a single value runs in time order, and so can stop at the limit."""
    if wanted.limit is not None and 1 < len(values) <= _MAX_MERGED_SCANS:
        return [[value] for value in values]
    return [values]


def _column_scans(wanted: Filter, column: str, values: Collection[int]) -> Iterator[tuple[_Plan, None]]:
    for share in _shares(wanted, values):
        plan = _Plan(f"events e INDEXED BY by_{column}")
        if len(share) < len(values):
            plan.where(f"e.{column} = ?", *share)
        yield plan, None


def _tag_scan(name: str, values: Collection[str]) -> _Plan:
    keys = [tag_key(name, value) for value in values]
    if len(keys) == 1:
        plan = _Plan("tags t CROSS JOIN events e ON e.seq = t.seq", sorted_by="t")
        plan.where("t.key = ?", *keys)
    else:
        # A join would repeat an event that has two of the values.
        plan = _Plan("events e NOT INDEXED")
        plan.where(f"e.seq IN (SELECT seq FROM tags WHERE key IN ({','.join('?' * len(keys))}))", *keys)
    return plan


def _restrict(plan: _Plan, names: Names, query: Query, scanned_tag: str | None) -> None:
    wanted, time = query.filter, plan.sorted_by
    if wanted.ids is not None:
        plan.where_in("e.id", [bytes.fromhex(value) for value in wanted.ids if is_hex32(value)] or [b""])
    if wanted.authors is not None:
        plan.where_in("e.author", [names.number(author) for author in wanted.authors] or [GLOBAL])
    if wanted.kinds is not None:
        plan.where_in("e.kind", list(wanted.kinds) or [-1])
    if wanted.channels is not None and scanned_tag != "h":
        numbers = ",".join(map(str, _channel_numbers(names, query, wanted.channels)))
        plan.where(
            f"(e.channel IN ({numbers}) OR e.channel = 0 AND {_tagged(len(wanted.channels))})",
            *(tag_key("h", channel) for channel in wanted.channels),
        )
    for name, values in wanted.tags.items():
        if name != scanned_tag:
            plan.where(_tagged(len(values)), *(tag_key(name, value) for value in values))
    if wanted.since is not None:
        plan.where(f"{time}.created_at >= ?", wanted.since)
    if wanted.until is not None:
        plan.where(f"{time}.created_at <= ?", wanted.until)
        if wanted.before_id:
            plan.where(
                f"({time}.created_at < ? OR lower(hex({time}.id)) > ?)", wanted.until, wanted.before_id
            )
    if query.top_level:
        plan.where("e.top_level")
    if query.upto is not None:
        plan.where("+e.seq <= ?", query.upto)
    if query.after is not None:
        plan.where(f"{time}.seq > ?", query.after)
    if scope := query.scope:
        if wanted.channels is None:  # else the channels asked for were already narrowed to the scope
            plan.where(f"+e.channel IN ({scope.channel_numbers})")
        plan.where(
            f"(e.audience = 0 OR e.audience & {FOR_AUTHOR} AND e.author = ?"
            f" OR e.audience & {FOR_TAGGED} AND {_tagged(1)})",
            names.number(scope.reader),
            tag_key("p", scope.reader),
        )


def _channel_numbers(names: Names, query: Query, channels: Collection[str]) -> list[int]:
    readable = query.scope.channels if query.scope else channels
    return [names.number(channel) for channel in channels if channel in readable] or [-1]


def _tagged(keys: int) -> str:
    marks = ",".join("?" * keys)
    return f"EXISTS (SELECT 1 FROM tags WHERE key IN ({marks}) AND created_at = e.created_at AND id = e.id)"


def _has_address(kind: int) -> bool:
    return kinds.is_replaceable(kind) or kinds.is_addressable(kind)
