"""Verified events that cannot be shown yet, each filed under what it lacks.

A row is read again only when that thing comes, so the work stays linear however many wait.
"""

from array import array
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from buzznode.community.shape import checked_entry
from buzznode.community.state import State
from buzznode.nostr import kinds
from buzznode.nostr.attestation import owner_of_event
from buzznode.nostr.event import MAX_TIMESTAMP, encode
from buzznode.store.database import Connection, fetch, insert_rows
from buzznode.store.entry import Entry, address_of, linked_media
from buzznode.store.rows import decode_stored

# What an event lacks is one of these two, a channel's id for a right in it, or another event's id or address.
# A command is filed under its own id, which is how its order record will name it.
ADMISSION = ""
OWNERSHIP = "ownership"

_IN_LIST = "IN (SELECT value FROM json_each(?))"
_KIND = "CAST(w.json AS TEXT) ->> 'kind'"


def is_empty(db: Connection) -> bool:
    return not db.execute("SELECT 1 FROM waiting LIMIT 1").get


def keep(db: Connection, lacking: Sequence[tuple[Entry, str]]) -> None:
    found = []
    for entry, need in lacking:
        event = entry.event
        # Both columns are as `State.shows` reads them: with the owner proved, and no date on what purges.
        author = f"{event.pubkey} {owner_of_event(event) or ''}"
        dated = 0 if event.kind == kinds.DELETION or address_of(event) is not None else event.created_at
        found.append((bytes.fromhex(event.id), author, need, dated, entry.origin, entry.json))
    insert_rows(db, "INSERT OR REPLACE INTO waiting", found)
    drop_deleted(db, [key for entry, need in lacking for key in (entry.event.id, need)])


def drop(db: Connection, entries: Sequence[Entry]) -> None:
    if not is_empty(db):
        ids = _listed([entry.event.id for entry in entries])
        db.execute("DELETE FROM waiting WHERE id IN (SELECT unhex(value) FROM json_each(?))", (ids,))


def drop_deleted(db: Connection, targets: list[str]) -> None:
    """What its author has deleted must not linger here, nor their edits of it."""
    deletable = f"instr(author, ?2) AND {_KIND} NOT IN ({','.join(map(str, kinds.UNDELETABLE))})"
    deleted = fetch(db, f"SELECT target, deleter FROM deletions WHERE target {_IN_LIST}", _listed(targets))
    sql = f"DELETE FROM waiting AS w WHERE (id = unhex(?1) OR need = ?1) AND {deletable}"
    db.executemany(sql, deleted)


def load(db: Connection, row_ids: Sequence[int]) -> list[Entry]:
    sql = "SELECT w.json, origin FROM json_each(?) j JOIN waiting w ON w.rowid = value ORDER BY j.key"
    return [checked_entry(decode_stored(json), origin) for json, origin in fetch(db, sql, _listed(row_ids))]


def needing(db: Connection, needs: Collection[str]) -> Sequence[int]:
    return _row_ids(db.execute(f"SELECT rowid FROM waiting WHERE need {_IN_LIST}", (_listed(needs),)))


def with_targets_present(db: Connection) -> Sequence[int]:
    """Those whose event has come by another way, or came just before the node was killed."""
    return _row_ids(db.execute("SELECT w.rowid FROM waiting w JOIN events e ON e.id = unhex(w.need)"))


def deletions_among(db: Connection, ids: Collection[str]) -> set[str]:
    """Those that wait for their targets, perhaps for good."""
    sql = (
        "SELECT value FROM json_each(?) CROSS JOIN waiting w ON w.id = unhex(value)"
        f" WHERE length(need) >= 64 AND {_KIND} = {kinds.DELETION}"
    )
    return {row[0] for row in fetch(db, sql, _listed(ids))}


def permitted(db: Connection, state: State) -> Sequence[int]:
    """Those whose authors now have the right that they lacked, oldest first."""
    groups = []
    for need in (ADMISSION, *state.channels):
        for authors, oldest in _authors(db, need):
            author, _, owner = authors.partition(" ")
            deadline = min(state.admission_deadline(author, owner), MAX_TIMESTAMP)
            if need != ADMISSION:
                deadline = min(deadline, state.channels[need].post_deadline(author))
            if oldest <= deadline:
                groups.append((need, authors, deadline))
    sql = (
        "SELECT w.rowid FROM json_each(?) CROSS JOIN waiting w"
        " ON need = value ->> 0 AND author = value ->> 1 AND created_at <= value ->> 2"
        " ORDER BY created_at, w.rowid"
    )
    return _row_ids(db.execute(sql, (_listed(groups),)))


def reasons(db: Connection, state: State, ids: Sequence[str]) -> Counter[str]:
    """Why those of these events that still wait do so."""
    sql = (
        f"SELECT need, need = value, {_KIND} = {kinds.DELETION}, count(*)"
        " FROM json_each(?) j JOIN waiting w ON w.id = unhex(value) GROUP BY 1, 2, 3"
    )
    found = Counter[str]()
    for need, is_command, is_deletion, count in fetch(db, sql, _listed(ids)):
        if is_command:
            reason = "its order record has not arrived"
        elif need == OWNERSHIP:
            reason = "it changes a message that is not its author's"
        elif len(need) >= 64 and is_deletion:
            reason = "it deletes an event that is not here, and will if that arrives"
        elif len(need) >= 64:
            reason = "an event that it refers to has not arrived"
        elif need == ADMISSION or need in state.channels:
            reason = "its author had no right to post it, or an admin has deleted it"
        else:
            reason = "its channel is not here"
        found[reason] += count
    return found


def awaited_media(db: Connection) -> set[str]:
    linking = db.execute("SELECT json FROM waiting WHERE instr(json, CAST('/media/' AS BLOB))")
    return {blob for (json,) in linking for blob in linked_media(json)}


def _authors(db: Connection, need: str) -> Iterator[tuple[str, int]]:
    """Each with the date of their oldest event, by one step of the index for each."""
    sql = "SELECT author, created_at FROM waiting WHERE need = ? AND author > ? ORDER BY 1, 2 LIMIT 1"
    author = ""
    while found := fetch(db, sql, need, author):
        author = found[0][0]
        yield found[0]


def _row_ids(cursor: Iterator[Any]) -> Sequence[int]:
    return array("q", (row[0] for row in cursor))


def _listed(values: Collection[object]) -> str:
    return encode(list(values)).decode()
