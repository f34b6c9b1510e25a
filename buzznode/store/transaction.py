"""Changes to the log, made in the writer's thread: appending, replacing, purging and hiding."""

import time
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from buzznode.nostr import kinds
from buzznode.nostr.event import Event, encode, is_hex32
from buzznode.nostr.filter import Filter
from buzznode.store import rows, search
from buzznode.store.database import Connection, fetch, insert_rows
from buzznode.store.entry import (
    PURGED,
    Entry,
    address_of,
    audience_of,
    chain_link,
    is_top_level,
    tag_key,
    tag_keys,
)
from buzznode.store.names import GLOBAL, Names
from buzznode.store.query import Query

_DELETING = (kinds.DELETION, kinds.MODERATE)


def known_ids(db: Connection, ids: Sequence[str]) -> set[str]:
    """Those that the log has, purged ones included."""
    sql = "SELECT json_group_array(value) FROM json_each(?) JOIN events ON events.id = unhex(value)"
    return set(_decode_strings(db.execute(sql, (encode(ids).decode(),)).get))


class Transaction:
    def __init__(self, db: Connection, names: Names, owners: Mapping[str, str]) -> None:
        self.db = db
        self.names = names
        self.owners = owners  # an owner may delete what their agent wrote
        self.appended: list[Entry] = []
        self.withdrawn: list[Entry] = []  # purged or hidden, after having been shown

    def matching(self, wanted: Filter) -> list[Entry]:
        return rows.matching(self.db, self.names, Query(wanted))

    def append(self, entries: Sequence[Entry]) -> None:
        """Give a `seq` to each entry that is neither known nor superseded."""
        ids = [entry.event.id for entry in entries]
        known = known_ids(self.db, ids)
        deleters = self._deleters(ids)
        plain: list[Entry] = []
        for entry in entries:
            event = entry.event
            if event.id in known:
                continue
            known.add(event.id)
            if event.id in deleters and self._is_deleted_by(event, deleters[event.id]):
                entry.state = PURGED
                self._purge_edits(event)
            if event.kind in _DELETING or event.kind == kinds.EDIT or address_of(event) is not None:
                # These depend on what is stored, so what came before them goes in first.
                self._insert(plain)
                plain = []
                self._append_dependent(entry)
                if event.kind in _DELETING:
                    deleters = self._deleters(ids)
            else:
                plain.append(entry)
        self._insert(plain)

    def set_state(self, entry: Entry, state: int) -> None:
        """Show, hide or purge a stored entry."""
        if state == PURGED:
            search.forget(self.db, entry.seq)
            event_id = bytes.fromhex(entry.event.id)
            self.db.executemany(
                "DELETE FROM tags WHERE key = ? AND created_at = ? AND id = ?",
                [(key, entry.event.created_at, event_id) for key in tag_keys(entry)],
            )
            self.db.execute("UPDATE events SET json = NULL WHERE seq = ?", (entry.seq,))
        self.db.execute("UPDATE events SET state = ? WHERE seq = ?", (state, entry.seq))
        entry.state = state
        if state:
            self.withdrawn.append(entry)

    def honour(self, deletion: Event) -> None:
        """Purge what it names, now or as that arrives. The deletion itself is not stored by this."""
        for target in deletion.values("e") + deletion.values("a"):
            row = (target, deletion.pubkey, deletion.created_at)
            self.db.execute("INSERT OR IGNORE INTO deletions VALUES (?, ?, ?)", row)
            self._delete(*row)

    def honour_deletions_by(self, deleter: str) -> None:
        """For when someone turns out to own an agent whose events they had already deleted."""
        sql = "SELECT target, max(created_at) FROM deletions WHERE deleter = ? GROUP BY target"
        for target, created_at in fetch(self.db, sql, deleter):
            self._delete(target, deleter, created_at)

    def _append_dependent(self, entry: Entry) -> None:
        event = entry.event
        if (address := address_of(event)) is not None:
            if not self._replace(event, address):
                return
            sql = "SELECT deleter FROM deletions WHERE target = ? AND created_at >= ?"
            found = self.db.execute(sql, (f"{event.kind}:{event.pubkey}:{address}", event.created_at))
            if self._is_deleted_by(event, [row[0] for row in found]):
                entry.state = PURGED
        elif event.kind == kinds.EDIT:
            target = event.tag("e") or ""
            sql = "SELECT kind FROM events WHERE id = unhex(?) AND state = 2"
            if self.db.execute(sql, (target,)).get in kinds.MESSAGES or self._is_deleted_by(
                event, self._deleters([target]).get(target, ())
            ):
                entry.state = PURGED
        else:
            self.honour(event)
        self._insert([entry])

    def _replace(self, event: Event, address: str) -> bool:
        """Purge the version that this one replaces. False if a stored one, purged or not, wins."""
        at = (self.names.number(event.pubkey), event.kind, address)
        if self.db.execute(
            "SELECT 1 FROM events INDEXED BY by_address WHERE author = ? AND kind = ? AND address = ?"
            " AND (created_at > ? OR created_at = ? AND id < ?)",
            (*at, event.created_at, event.created_at, bytes.fromhex(event.id)),
        ).fetchall():
            return False
        for old in self._at_address(*at):
            self.set_state(old, PURGED)
        # Only the newest version needs to be found again, however many there have been.
        self.db.execute(
            "UPDATE events INDEXED BY by_address SET address = NULL"
            " WHERE author = ? AND kind = ? AND address = ?",
            at,
        )
        return True

    def _at_address(self, author: int, kind: int, address: str) -> list[Entry]:
        return rows.where(
            self.db, self.names, "author = ? AND kind = ? AND address = ?", author, kind, address
        )

    def _delete(self, target: str, deleter: str, created_at: int) -> None:
        if is_hex32(target):
            # The deleter's edits go even if the message itself has not arrived.
            found = self._edits_of(target) + rows.where(self.db, self.names, "id = ?", bytes.fromhex(target))
        else:
            kind, author, address = parse_coordinate(target) or (0, "", "")
            found = self._at_address(self.names.number(author), kind, address)
            found = [entry for entry in found if entry.event.created_at <= created_at]
        for entry in found:
            if self._is_deleted_by(entry.event, [deleter]):
                self.set_state(entry, PURGED)
                self._purge_edits(entry.event)

    def _purge_edits(self, message: Event) -> None:
        """They hold a deleted message's text too, whoever wrote them."""
        if message.kind in kinds.MESSAGES:
            for edit in self._edits_of(message.id):
                self.set_state(edit, PURGED)

    def _edits_of(self, target: str) -> list[Entry]:
        tagged = "seq IN (SELECT seq FROM tags WHERE key = ?) AND +kind = ?"
        return rows.where(self.db, self.names, tagged, tag_key("e", target), kinds.EDIT)

    def _deleters(self, ids: Sequence[str]) -> dict[str, list[str]]:
        deleters: dict[str, list[str]] = {}
        sql = "SELECT target, deleter FROM json_each(?) JOIN deletions ON target = value"
        for target, deleter in self.db.execute(sql, (encode(ids).decode(),)):
            deleters.setdefault(target, []).append(deleter)
        return deleters

    def _is_deleted_by(self, event: Event, deleters: Iterable[str]) -> bool:
        entitled = (event.pubkey, self.owners.get(event.pubkey))
        return event.kind not in kinds.UNDELETABLE and any(deleter in entitled for deleter in deleters)

    def _insert(self, entries: list[Entry]) -> None:
        if not entries:
            return
        db, intern, now = self.db, self.names.intern, int(time.time())
        seq, chain = db.execute("SELECT seq, chain FROM events ORDER BY seq DESC LIMIT 1").get or (0, b"")
        event_rows, tag_rows = [], []
        for entry in entries:
            event = entry.event
            event_id = bytes.fromhex(event.id)
            entry.seq = seq = seq + 1
            entry.received_at = now
            chain = chain_link(chain, seq, event_id, event.pubkey, event.kind, event.created_at)
            has_body = entry.state != PURGED
            event_rows.append(
                (
                    seq,
                    event_id,
                    intern(db, event.pubkey),
                    event.kind,
                    event.created_at,
                    intern(db, entry.channel) if entry.channel else GLOBAL,
                    audience_of(event),
                    is_top_level(event),
                    address_of(event),
                    entry.state,
                    entry.origin,
                    now,
                    chain,
                    entry.json if has_body else None,
                )
            )
            if has_body:
                tag_rows += [(key, event.created_at, event_id, seq) for key in tag_keys(entry)]
        # A failure undoes the whole job anyway. OR FAIL spares each statement a journal of its own.
        insert_rows(db, "INSERT OR FAIL INTO events", event_rows)
        insert_rows(db, "INSERT OR FAIL INTO tags", tag_rows)
        self.appended += entries


def parse_coordinate(text: str) -> tuple[int, str, str] | None:
    """The kind, author and `d` of an `a` tag's value."""
    parts = text.split(":", 2)
    if len(parts) == 3 and parts[0].isascii() and parts[0].isdigit() and len(parts[0]) <= 5:
        return int(parts[0]), parts[1], parts[2]
    return None


_decode_strings = msgspec.json.Decoder(list[str]).decode
