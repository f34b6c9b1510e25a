"""Verifying a relay database against its signed events. All of it blocks, so it runs in a thread."""

from array import array
from collections.abc import Callable
from hashlib import file_digest
from pathlib import Path

import apsw

from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.nostr.event import verify
from buzznode.store import rows, search
from buzznode.store.database import Connection, Damaged, fetch
from buzznode.store.entry import (
    MEDIA_TAG,
    PURGED,
    Entry,
    address_of,
    audience_of,
    chain_link,
    is_top_level,
    tag_key,
    tag_keys,
)
from buzznode.store.names import Names

_PAGE = 500


def check_pages(db: Connection) -> None:
    if (verdict := fetch(db, "PRAGMA integrity_check(1)")[0][0]) != "ok":
        raise Damaged(db.filename, f"SQLite reports {' '.join(verdict.split())}")


def check_events(db: Connection, inspect: Callable[[Entry], str | None]) -> tuple[int, int, str]:
    """The number of events and of signatures, and the chain's last link. `inspect` may name more faults."""
    names, last = Names(db), fetch(db, "SELECT coalesce(max(seq), 0) FROM events")[0][0]
    indexed_tags = _tag_sums(db, last)
    misindexed = _first_misindexed(db)
    chain, signatures = b"", 0
    for start in range(0, last, _PAGE):
        bounds = "seq > ? AND seq <= ?", start, min(start + _PAGE, last)
        sql = (
            "SELECT seq, id, author, kind, created_at, state, chain, audience, top_level, address FROM events"
        )
        page = {row[0]: row[1:] for row in fetch(db, f"{sql} WHERE {bounds[0]}", *bounds[1:])}
        for seq in range(start + 1, bounds[2] + 1):
            if seq not in page:
                raise Damaged(db.filename, f"row {seq} is missing from the log")
            event_id, author, kind, created_at, state, link, *derived = page[seq]
            header = event_id, names.values.get(author, ""), kind, created_at
            try:
                _require(min(kind, created_at) >= 0 and kind < 2**16, "its kind or date is out of range")
                chain = chain_link(chain, seq, *header)
                _require(link == chain, "the audit chain breaks here")
                tags = 0
                if state == PURGED:
                    _require(kind not in kinds.CONTROL, "a command has lost its body")
                else:
                    entry = _checked_body(db, names, seq, header, derived)
                    _require(not (problem := inspect(entry)), problem)
                    tags = sum(_tag_hash(key, created_at, event_id) for key in tag_keys(entry))
                    signatures += 1
                _require(tags == indexed_tags[seq], "the tag index disagrees with it")
                _require(seq != misindexed, "the search index disagrees with it")
            except Refused as fault:
                reason = str(fault).removeprefix("invalid: ")
                raise Damaged(db.filename, f"row {seq} (event {event_id.hex()}): {reason}") from None
    if misindexed is not None:
        raise Damaged(db.filename, f"the search index has row {misindexed}, which the log lacks")
    return last, signatures, chain.hex()


def _checked_body(
    db: Connection, names: Names, seq: int, header: tuple[bytes, str, int, int], derived: list[object]
) -> Entry:
    try:
        entry = rows.where(db, names, "seq = ?", seq)[0]
    except Damaged:
        raise Refused("its body is not an event") from None
    event = entry.event
    verify(rows.decode_stored(entry.json))
    _require(
        header == (bytes.fromhex(event.id), event.pubkey, event.kind, event.created_at),
        "its body is another event's",
    )
    _require(
        derived == [audience_of(event), is_top_level(event), address_of(event)],
        "its columns disagree with its body",
    )
    if event.kind == kinds.DELETION:
        sql = "SELECT 1 FROM deletions WHERE target = ? AND deleter = ?"
        target = event.tag("e") or event.tag("a")
        _require(fetch(db, sql, target, event.pubkey), "the table of deletions lacks it")
    return entry


def _tag_hash(key: bytes, created_at: int, event_id: bytes) -> int:
    return hash((key, created_at, event_id)) % 2**48  # leaves room to add up all of an event's tags


def _tag_sums(db: Connection, last: int) -> "array[int]":
    """What the tag index holds for each row, in eight bytes."""
    sums = array("Q", bytes(8 * (last + 1)))
    for key, created_at, event_id, seq in db.execute("SELECT key, created_at, id, seq FROM tags"):
        if not 0 < seq <= last:
            raise Damaged(db.filename, f"the tag index has row {seq}, which the log lacks")
        sums[seq] += _tag_hash(key, created_at, event_id)
    return sums


def _first_misindexed(db: Connection) -> int | None:
    should, does = "SELECT seq FROM searchable WHERE seq <= ?1", "SELECT id AS seq FROM search_docsize"
    differences = f"SELECT * FROM ({should} EXCEPT {does}) UNION SELECT * FROM ({does} EXCEPT {should})"
    first: int | None = fetch(db, f"SELECT min(seq) FROM ({differences})", search.indexed_upto(db))[0][0]
    return first


def check_search_words(db: Connection) -> None:
    """SQLite offers this comparison only as a write, so it runs in the writer's thread."""
    search.catch_up(db)
    try:
        db.execute("INSERT INTO search (search, rank) VALUES ('integrity-check', 1)")
    except apsw.CorruptError:
        raise Damaged(db.filename, "the words in the search index disagree with the log") from None


def check_media(db: Connection, folder: Path) -> int:
    """The number of files. One that nothing links to may be on its way out, so it need not be there."""
    blobs = fetch(db, "SELECT sha256, size FROM media ORDER BY sha256")
    for blob, size in blobs:
        try:
            with (folder / blob).open("rb") as file:
                if (file_digest(file, "sha256").hexdigest(), file.tell()) != (blob, size):
                    raise Damaged(db.filename, f"the file {folder / blob} has changed")
        except OSError as error:
            if fetch(db, "SELECT 1 FROM tags WHERE key = ? LIMIT 1", tag_key(MEDIA_TAG, blob)):
                raise Damaged(db.filename, f"cannot read {folder / blob}: {error.strerror}") from None
    return len(blobs)


def _require(condition: object, problem: str | None) -> None:
    if not condition:
        raise Refused(problem)
