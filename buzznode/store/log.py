"""A community's event log: append to it, query it, follow it."""

import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import trio

from buzznode.nostr.event import is_hex32
from buzznode.nostr.filter import Filter
from buzznode.store import query as sql
from buzznode.store import rows, search
from buzznode.store.database import Connection, Database, Outcome, open_database
from buzznode.store.entry import SHOWN, Entry
from buzznode.store.formats import RELAY
from buzznode.store.names import Names
from buzznode.store.query import Query
from buzznode.store.transaction import Transaction

Done = Callable[[Entry, Exception | None], None]
RECENT_ENTRIES = 4096
RECENT_ENTRY_BYTES = 4096
UNINDEXED_ENTRIES = 1024  # a search first indexes what is outstanding, so this bounds its wait
FOLLOW_PAGE = 1024

logger = logging.getLogger(__name__)


class Batch(NamedTuple):
    entries: list[Entry]
    upto: int  # the position to save, and to ask from next


class Trace(NamedTuple):
    author: str
    channel: str | None


class _Change(NamedTuple):
    work: Callable[[Transaction], None]
    outcome: Outcome[None]


class EventLog:
    def __init__(self, db: Database) -> None:
        self.db = db
        self.names = db.read_nowait(Names)
        self.head: int = db.value("SELECT coalesce(max(seq), 0) FROM events")  # as announced to listeners
        self.owners: Mapping[str, str] = {}  # set by the community: an owner may delete an agent's events
        db.on_rollback = self.names.reload
        db.on_reported = self._announce
        self._indexed = db.read_nowait(search.indexed_upto)
        self._indexing = False
        self._bulk_loads = 0
        self._queue: deque[tuple[Entry, Done] | _Change] = deque()
        self._drain_submitted = False
        self._recent: dict[str, Entry] = {}  # spares a reply the read of its parent, and sees queued ones
        self._last_batch: list[Entry] = []  # what followers that keep up are about to ask for
        self._last_start = self._last_end = self.head
        self._unannounced: list[Entry] = []
        self._grown = trio.Event()
        self._listeners: list[Callable[[list[Entry]], None]] = []
        self._withdrawal_listeners: list[Callable[[list[Entry]], None]] = []

    # Writing

    def append_nowait(self, entry: Entry, done: Done) -> None:
        """Queue an entry. `done` gets it once it is on disk, or known not to be new, or lost."""
        self._recent[entry.event.id] = entry
        self._enqueue((entry, done))

    async def change(self, work: Callable[[Transaction], None]) -> None:
        """Run `work` atomically, after everything queued so far, and return once it is on disk."""
        outcome = Outcome[None]()
        self._enqueue(_Change(work, outcome))
        await outcome.wait()

    def _enqueue(self, item: tuple[Entry, Done] | _Change) -> None:
        self._queue.append(item)
        if not self._drain_submitted:
            self._drain_submitted = True
            taken: list[tuple[Entry, Done] | _Change] = []
            self.db.submit(
                lambda db: self._drain(db, taken),
                lambda transaction, error: self._committed(taken, transaction, error),
            )

    def _drain(self, db: Connection, taken: list[tuple[Entry, Done] | _Change]) -> Transaction:
        # In the writer's thread, so that one commit takes all that queued during the last.
        self._take(taken)
        transaction = Transaction(db, self.names, self.owners)
        entries: list[Entry] = []
        for item in taken:
            if isinstance(item, _Change):
                transaction.append(entries)
                entries = []
                item.work(transaction)
            else:
                entries.append(item[0])
        transaction.append(entries)
        return transaction

    def _take(self, taken: list[tuple[Entry, Done] | _Change]) -> None:
        self._drain_submitted = False
        taken += [self._queue.popleft() for _ in range(len(self._queue))]

    def _committed(
        self, taken: list[tuple[Entry, Done] | _Change], transaction: Transaction, error: Exception | None
    ) -> None:
        if error:
            logger.error("could not write to the log: %s", error)
            self._recent.clear()
            if not taken and self._drain_submitted:  # the transaction never began
                self._take(taken)
        else:
            self._advance(transaction)
        for item in taken:
            if isinstance(item, _Change):
                item.outcome.settle(None, error)
            else:
                entry, done = item
                if not entry.seq or entry.state != SHOWN or len(entry.json) > RECENT_ENTRY_BYTES:
                    self._recent.pop(entry.event.id, None)
                done(entry, error)
        if len(self._recent) > RECENT_ENTRIES * 1.5:
            self._recent = dict(list(self._recent.items())[-RECENT_ENTRIES:])

    def _advance(self, transaction: Transaction) -> None:
        gone = {entry.seq for entry in transaction.withdrawn}
        for entry in transaction.withdrawn:
            self._recent.pop(entry.event.id, None)
        if transaction.appended:
            self._unannounced += [
                entry for entry in transaction.appended if entry.state == SHOWN and entry.seq not in gone
            ]
            self.head = transaction.appended[-1].seq
        if transaction.withdrawn:
            self._announce()
            _notify(self._withdrawal_listeners, transaction.withdrawn)

    def _announce(self) -> None:
        """Commits that ended while the event loop was busy reach the listeners as one batch."""
        if self._last_end == self.head:
            return
        self._last_batch, self._unannounced = self._unannounced, []
        self._last_start, self._last_end = self._last_end, self.head
        self.broadcast(self._last_batch)
        self._grown.set()
        self._grown = trio.Event()
        self._index_soon()

    @contextmanager
    def indexing_later(self) -> Iterator[None]:
        """Leave the writer to a bulk load. A search still indexes all that is outstanding first."""
        self._bulk_loads += 1
        try:
            yield
        finally:
            self._bulk_loads -= 1
            self._index_soon()

    def _index_soon(self) -> None:
        """A slice at a time, so that a backlog holds up no write for long."""
        if self.head - self._indexed > UNINDEXED_ENTRIES and not (self._indexing or self._bulk_loads):
            self._indexing = True
            with suppress(trio.ClosedResourceError):
                self.db.submit(partial(search.catch_up, most=2 * UNINDEXED_ENTRIES), self._note_indexed)

    def _note_indexed(self, position: int, error: Exception | None) -> None:
        self._indexing = False
        if not error:
            self._indexed = position
            self._index_soon()

    # Listening and following

    def broadcast(self, entries: list[Entry]) -> None:
        """Hand entries to the listeners. Ephemeral events come this way without being stored."""
        _notify(self._listeners, entries)

    @contextmanager
    def listening(
        self,
        listener: Callable[[list[Entry]], None],
        on_withdrawal: Callable[[list[Entry]], None] = lambda entries: None,
    ) -> Iterator[None]:
        """Have entries handed over as they are committed, in `seq` order. Listeners must not block."""
        self._listeners.append(listener)
        self._withdrawal_listeners.append(on_withdrawal)
        try:
            yield
        finally:
            self._listeners.remove(listener)
            self._withdrawal_listeners.remove(on_withdrawal)

    async def after(self, seq: int) -> Batch:
        """The next shown entries after a position, waiting if there are none."""
        await trio.lowlevel.checkpoint()
        while self.head <= seq:
            await self._grown.wait()
        if self._last_batch and self._last_start == seq:
            return Batch(self._last_batch, self.head)
        upto = min(self.head, seq + FOLLOW_PAGE)
        return Batch(self.where("seq > ? AND seq <= ? AND +state = 0 ORDER BY seq", seq, upto), upto)

    # Reading

    def get(self, event_id: str) -> Entry | None:
        """A shown event, or one queued to be."""
        if entry := self._recent.get(event_id):
            return entry
        found = self.where("id = ? AND +state = 0", bytes.fromhex(event_id)) if is_hex32(event_id) else []
        return found[0] if found else None

    def trace(self, event_id: str) -> Trace | None:
        """What is known of an event that was ever stored, even if it has since been purged."""
        for author, channel in self.db.rows(
            "SELECT author, channel FROM events WHERE id = unhex(?)", event_id
        ):
            return Trace(self.names.values[author], self.names.values.get(channel))
        return None

    def current(self, author: str, kind: int, address: str = "") -> Entry | None:
        """The shown version of a replaceable or addressable event."""
        at = (self.names.number(author), kind, address)
        found = self.where("author = ? AND kind = ? AND address = ? AND +state = 0", *at)
        return found[0] if found else None

    def next_version_time(self, author: str, kind: int, address: str = "") -> int:
        """The `created_at` with which a replacement wins, over a deleted version too."""
        sql = "SELECT created_at FROM events WHERE author = ? AND kind = ? AND address = ?"
        previous = self.db.value(sql, self.names.number(author), kind, address)
        return max(int(time.time()), (previous or 0) + 1)

    def where(self, condition: str, *values: Any) -> list[Entry]:
        return self.db.read_nowait(lambda db: rows.where(db, self.names, condition, *values))

    def scan(self, seqs: str) -> Iterator[Entry]:
        """The entries whose `seq` a statement selects, in order, with no more than one in memory."""
        for row in self.db.scan(f"SELECT {rows.COLUMNS} FROM events e WHERE seq IN ({seqs}) ORDER BY seq"):
            yield from rows.to_entries(self.names, [row])

    def find(self, wanted: Filter) -> list[Entry]:
        """The node's own short look-ups, newest first, with no read gate."""
        return self.db.read_nowait(lambda db: rows.matching(db, self.names, Query(wanted)))

    def newest(self, wanted: Filter) -> Entry | None:
        found = self.find(msgspec.structs.replace(wanted, limit=1))
        return found[0] if found else None

    async def entries(self, query: Query) -> list[Entry]:
        return rows.to_entries(self.names, await self.select(query, rows.COLUMNS))

    async def select(self, query: Query, columns: str = "e.json") -> list[Any]:
        """Rows for a query. By default each holds one event's JSON, ready to serve."""
        if query.filter.search is not None:
            await self.index()
        return await self.db.read(lambda db: sql.select(db, self.names, query, columns))

    async def count(self, queries: list[Query]) -> int:
        if any(query.filter.search is not None for query in queries):
            await self.index()
        return await self.db.read(lambda db: sql.count(db, self.names, queries))

    async def index(self) -> None:
        """Bring the search index up to date."""
        if self._indexed < self.head:
            self._indexed = await self.db.write(search.catch_up)


def _notify(listeners: list[Callable[[list[Entry]], None]], entries: list[Entry]) -> None:
    for listener in tuple(listeners):
        try:
            listener(entries)
        except Exception:
            logger.exception("a listener to the log failed")


@asynccontextmanager
async def open_log(path: Path) -> AsyncIterator[EventLog]:
    async with open_database(path, RELAY) as db:
        yield EventLog(db)
