"""An export as one SQLite file. It has only signed events and their media, and no indexes."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

import apsw
import msgspec

from buzznode.errors import BuzzError, Refused
from buzznode.nostr.event import Event, Hex32, encode, parse_event
from buzznode.store.database import Connection, fetch, insert_rows
from buzznode.store.formats import NODE, RELAY
from buzznode.sync.files.source import CHUNK_BYTES, Blob, Damaged, Source, batched, too_new

MAGIC = b"SQLite format 3\0"
APPLICATION_ID = 0x427A4578
VERSION = 1
_HEADER_BYTES = 100
_TABLES = [
    "CREATE TABLE about (community TEXT NOT NULL, written_at INTEGER NOT NULL, digest TEXT NOT NULL) STRICT",
    "CREATE TABLE events (json TEXT NOT NULL) STRICT",
    "CREATE TABLE media (sha256 TEXT NOT NULL, holders TEXT NOT NULL, chunks INTEGER NOT NULL) STRICT",
    "CREATE TABLE chunks (bytes BLOB NOT NULL) STRICT",
]
_EVENTS = "SELECT CAST(json AS BLOB) FROM events ORDER BY rowid"


def is_archive(head: bytes) -> bool:
    return head.startswith(MAGIC) and int.from_bytes(head[68:72]) == APPLICATION_ID


def write_archive(path: Path, community: str, pages: Iterable[list[bytes]], blobs: Iterable[Blob]) -> None:
    """The founding event comes first."""
    db = Connection(str(path))
    try:
        db.execute("PRAGMA journal_mode = off; PRAGMA synchronous = off").fetchall()
        db.pragma("application_id", APPLICATION_ID)
        db.pragma("user_version", VERSION)
        db.execute(";".join(["BEGIN", *_TABLES]))
        for page in pages:
            insert_rows(db, "INSERT INTO events", [(json.decode(),) for json in page])
        for blob in blobs:
            count = sum(len(fetch(db, "INSERT INTO chunks VALUES (?) RETURNING 1", c)) for c in blob.chunks)
            fetch(db, "INSERT INTO media VALUES (?, ?, ?)", blob.sha256, encode(blob.holders).decode(), count)
        fetch(db, "INSERT INTO about VALUES (?, ?, '')", community, int(time.time()))
        fetch(db, "UPDATE about SET digest = ?", _digest(db))
        db.execute("COMMIT")
    finally:
        db.close()


def _digest(db: Connection) -> str:
    """SQLite does not notice a changed byte inside a value. This is against accidents, and proves nothing."""
    digest = sha256()
    for sql in (
        "SELECT CAST(concat(community, written_at) AS BLOB) FROM about",
        _EVENTS,
        "SELECT CAST(concat(sha256, holders, chunks) AS BLOB) FROM media ORDER BY rowid",
        "SELECT bytes FROM chunks ORDER BY rowid",
    ):
        for (value,) in db.execute(sql):
            digest.update(value)
    return digest.hexdigest()


class Archive(Source):
    def __init__(self, path: Path, head: bytes) -> None:
        super().__init__(path)
        _check_header(path, head)
        # Immutable: nothing is written beside it, and no journal that lies there is played into it.
        flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
        self._db = Connection(f"{path.absolute().as_uri()}?immutable=1", flags=flags)
        try:
            with self._reading():
                self._check()
        except BaseException:
            self.close()
            raise

    def _check(self) -> None:
        db = self._db
        db.config(apsw.SQLITE_DBCONFIG_DEFENSIVE, 1)
        db.limit(apsw.SQLITE_LIMIT_LENGTH, 2 * CHUNK_BYTES)
        db.execute("PRAGMA trusted_schema = off; PRAGMA cell_size_check = on")
        # With exactly these tables, the file has no view or expression for a query to run.
        if [sql for (sql,) in fetch(db, "SELECT sql FROM sqlite_schema")] != _TABLES:
            raise Damaged(self.path, "its tables are not an export's")
        if db.execute("PRAGMA quick_check(1)").get != "ok":
            raise Damaged(self.path, "its pages do not fit together")
        [(self.community, self.written_at, digest)] = fetch(db, "SELECT * FROM about LIMIT 2")
        if digest != _digest(db):
            raise Damaged(self.path, "its content does not match its checksum")
        self.total = db.execute("SELECT count(*) FROM events").get
        self.founding = parse_event(db.execute(f"{_EVENTS} LIMIT 1").get)
        self._media = [
            (blob, msgspec.json.decode(holders, type=list[Hex32]), count)
            for blob, holders, count in db.execute("SELECT * FROM media ORDER BY rowid")
        ]

    def batches(self) -> Iterator[list[Event]]:
        return batched(self._events())

    def _events(self) -> Iterator[tuple[Event, int]]:
        with self._reading():
            for (json,) in self._db.execute(_EVENTS):
                try:
                    yield parse_event(json), len(json)
                except Refused:
                    self.unreadable += 1

    def blobs(self) -> Iterator[Blob]:
        first = 1
        for blob, holders, count in self._media:
            yield Blob(blob, holders, self._chunks(first, count))
            first += count

    def _chunks(self, first: int, count: int) -> Iterator[bytes]:
        with self._reading():
            sql = "SELECT bytes FROM chunks WHERE rowid >= ? ORDER BY rowid LIMIT max(?, 0)"
            for (chunk,) in self._db.execute(sql, (first, count)):
                yield chunk

    def close(self) -> None:
        self._db.close(True)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (apsw.Error, ValueError, TypeError, OverflowError, msgspec.MsgspecError, Refused) as error:
            raise Damaged(self.path, error) from None


def _check_header(path: Path, head: bytes) -> None:
    if len(head) < _HEADER_BYTES:
        raise Damaged(path, "it has no whole header")
    if int.from_bytes(head[68:72]) in (RELAY.application_id, NODE.application_id):
        raise BuzzError(
            f"{path} is part of a node's home, not an export: export from that node",
            in_terminal="run `buzznode db export` there",
        )
    if not is_archive(head):
        raise BuzzError(f"{path} is a SQLite database, but not a buzznode export")
    if (version := int.from_bytes(head[60:64])) > VERSION:
        raise too_new(path, version)
    expected, size = int.from_bytes(head[16:18]) * int.from_bytes(head[28:32]), path.stat().st_size
    if size < expected:
        raise Damaged(path, f"it has {size:,} of its {expected:,} bytes")
