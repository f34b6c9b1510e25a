"""A new log from what is left of a damaged one, and of its backup.

Every event keeps its `seq`, and a blank row stands in for each that is lost. So all that `node.db` knows of
the log, from wakes to what each peer has been sent, stays true.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import apsw
import msgspec
import trio

from buzznode.community.check import should_show
from buzznode.community.closures import Closures
from buzznode.community.community import Community
from buzznode.community.replication import replicate
from buzznode.community.shape import tagged_channel
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, is_hex32, verify
from buzznode.store import rows
from buzznode.store.database import Connection, fetch
from buzznode.store.entry import HIDDEN, PURGED, SHOWN, Entry, Origin, entry_for
from buzznode.store.formats import RELAY
from buzznode.store.names import GLOBAL, Names
from buzznode.store.salvage import Remains
from buzznode.store.transaction import Transaction

_PAGE = 1024
_COLUMNS = "id, author, kind, created_at, address, channel, json, origin, state, received_at"
#: Not `hosted_cursors`, so that a replica pulls its history again.
_SMALL_TABLES = ("introductions", "media", "media_holders", "hosted_views", "hosted_ids", "outbox")


class Rebuilt(msgspec.Struct):
    kept: int = 0
    from_backup: int = 0  # of those
    lost: int = 0
    unseen: int = 0  # until what they rest on comes back
    reopens: bool = False  # whether someone can read what they had been shut out of


class Rebuilder:
    def __init__(self, sources: Sequence[Remains], founding: Event, relay: str, at_least: int) -> None:
        """The damaged file comes first. `at_least` is the highest `seq` that anything refers to."""
        self.outcome = Rebuilt()
        self._sources = sources
        self._founding = founding
        self._relay = relay
        self._at_least = at_least
        self._names: dict[int, str] = {}
        self._unplaced: list[Event] = []
        self._closures = Closures()

    def write(self, path: Path) -> None:
        """Blocks, in one of trio's threads."""
        for source in reversed(self._sources):
            self._names.update(
                source.numbered("names", "value", 1, source.last_row("names", "sqlite_autoindex_names_1"))
            )
        last = max(1, self._at_least, *(source.last_row("events", "by_id") for source in self._sources))
        ordered = self._ordered(last)
        with closing(Connection(str(path))) as db:
            RELAY.create(db)
            with db:
                names = Names(db)
                self._copy_deletions(db)
                for start in range(1, last + 1, _PAGE):
                    trio.from_thread.check_cancelled()
                    self._write_page(Transaction(db, names, {}), start, min(start + _PAGE - 1, last), ordered)
                self._copy_small_tables(db)

    async def settle(self, community: Community, exported: Sequence[Event]) -> None:
        """Make the new log agree with the state that it now gives, with these commands and order records."""
        log, state = community.log, community.state
        applied = None if community.replica else community.control.fold.applied

        def show_what_counts(transaction: Transaction) -> None:
            for start in range(0, log.head, _PAGE):
                for entry in rows.where(
                    transaction.db, log.names, f"seq > ? AND seq <= ? + {_PAGE}", start, start
                ):
                    if should_show(entry, state, applied) != (entry.state == SHOWN):
                        self.outcome.unseen += entry.state == SHOWN
                        transaction.set_state(entry, HIDDEN if entry.state == SHOWN else SHOWN)
            for owner in set(state.owners.values()):
                transaction.honour_deletions_by(owner)

        await log.change(show_what_counts)
        await community.control.refresh(list(state.channels))
        if not community.replica:
            await replicate(community, exported, Origin.IMPORTED)
            self.outcome.unseen += (await replicate(community, self._unplaced, Origin.IMPORTED)).waiting
            self.outcome.reopens = not self._closures.hold_in(community)

    def _ordered(self, last: int) -> set[str]:
        """The order records that still connect, and their commands. The others must wait, as if just come."""
        connected, commands = {self._founding.id}, set[str]()
        for start in range(1, last + 1, _PAGE):
            found = self._read(start, min(start + _PAGE - 1, last), f"kind = {kinds.ORDER_RECORD}")
            for _, (entry, _) in sorted(found.items()):
                if entry.state == SHOWN and connected.issuperset(entry.event.values("prev")):
                    connected.add(entry.event.id)
                    commands.add(entry.event.tag("command") or "")
        return connected | commands

    def _write_page(self, transaction: Transaction, start: int, end: int, ordered: set[str]) -> None:
        found, outcome = self._read(start, end), self.outcome
        if start == 1:
            found[1] = entry_for(self._founding, None), 0
        for seq in range(start, end + 1):
            entry, source = found.get(seq, (None, 0))
            outcome.lost += entry is None
            if entry and entry.event.created_at:
                outcome.kept += 1
                outcome.from_backup += source > 0
                if entry.state != PURGED:
                    self._closures.note(entry, is_current=not source)
                if entry.event.kind not in kinds.CONTROL or entry.event.id in ordered or self._is_replica:
                    received_at = entry.received_at
                    transaction.append([entry])
                    if entry.seq:
                        fetch(
                            transaction.db,
                            "UPDATE events SET received_at = ? WHERE seq = ?",
                            received_at,
                            seq,
                        )
                        continue
                else:
                    self._unplaced.append(entry.event)
            transaction.append([_bodiless(os.urandom(32), self._relay, kinds.SYSTEM_MESSAGE, 0, None)])

    @property
    def _is_replica(self) -> bool:
        return self._founding.has("hosted")

    def _read(self, start: int, end: int, condition: str = "1") -> dict[int, tuple[Entry, int]]:
        """By `seq`, each with the number of the first source that has it whole."""
        found: dict[int, tuple[Entry, int]] = {}
        for number, source in enumerate(self._sources):
            for seq, *row in source.numbered("events", _COLUMNS, start, end, condition):
                if seq not in found:
                    with suppress(Refused, ValueError, TypeError, LookupError):
                        found[seq] = self._entry(*row), number
        return found

    def _entry(self, *row: Any) -> Entry:
        """Raises, in one of many ways, unless the row makes sense."""
        *header, address, channel, json, origin, state, received_at = row
        event_id, author, kind, created_at = msgspec.convert(header, tuple[bytes, int, int, int])
        if state == PURGED:
            if kind in kinds.CONTROL or not (0 <= kind < 2**16 and created_at >= 0 and len(event_id) == 32):
                raise ValueError("this row cannot have been purged")
            entry = _bodiless(event_id, self._names[author], kind, created_at, address)
            entry.channel = self._names.get(channel)
        else:
            verify(rows.decode_stored(json))
            entry = entry_for(event := rows.event_in(json), None)
            entry.json, entry.state = json, HIDDEN if state == HIDDEN else SHOWN
            if channel != GLOBAL:
                entry.channel = _tagged_or(event, self._names.get(channel))
        entry.origin, entry.received_at = Origin(origin), int(received_at)
        return entry

    def _copy_deletions(self, db: Connection) -> None:
        """They outlast a lost deletion. Not those by address, where a changed date purges too much."""
        for source in self._sources:
            _copy(db, "deletions", (row for row in source.rows("deletions") if is_hex32(str(row[0]))))

    def _copy_small_tables(self, db: Connection) -> None:
        for source in self._sources:
            for table in _SMALL_TABLES:
                _copy(db, table, source.rows(table))
        db.execute("DELETE FROM outbox WHERE seq NOT IN (SELECT seq FROM events WHERE created_at)")
        self._unplaced += _events_in(self._sources[0].rows("waiting"))


def _copy(db: Connection, table: str, found: Iterator[Any]) -> None:
    for row in found:
        with suppress(apsw.ConstraintError, apsw.MismatchError):
            fetch(db, f"INSERT OR IGNORE INTO {table} VALUES ({','.join('?' * len(row))})", *row)


def _bodiless(event_id: bytes, author: str, kind: int, created_at: int, address: str | None) -> Entry:
    # One that was replaced has given up its address, and must not take another's.
    tags = [["d", event_id.hex() if address is None else str(address)]]
    return Entry(Event(event_id.hex(), author, created_at, kind, tags, "", ""), None, b"", state=PURGED)


def _tagged_or(event: Event, stored: str | None) -> str:
    """Its signed tag comes first, since one flipped bit could move it to a channel that others read."""
    if channel := (event.kind not in kinds.LOCAL_ONLY and tagged_channel(event)) or stored:
        return channel
    raise ValueError("its channel is not known")


def _events_in(waiting_rows: Iterator[Any]) -> Iterator[Event]:
    for row in waiting_rows:
        with suppress(ValueError, TypeError):
            yield rows.decode_stored(row[-1])
