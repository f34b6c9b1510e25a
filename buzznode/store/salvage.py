"""Reading what is left of a damaged relay database. All of it blocks."""

import shutil
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import apsw

from buzznode.store.database import Connection, fetch
from buzznode.store.formats import RELAY

_UNREADABLE = (apsw.CorruptError, apsw.NotADBError, apsw.SQLError, apsw.TooBigError, UnicodeDecodeError)
_PAGE_ROWS = 256
_PAGE_COUNT = slice(28, 32)  # in SQLite's header. With none stated, it goes by the file's size.


class Remains:
    """Works on a copy, in a scratch folder."""

    def __init__(self, path: Path, copy: Path) -> None:
        copy.touch()
        for suffix in ("", "-wal"):
            with suppress(FileNotFoundError):
                shutil.copyfile(f"{path}{suffix}", f"{copy}{suffix}")
        self._db = _connect(copy)
        if self._try("SELECT count(*) FROM sqlite_schema") in (None, [(0,)]):
            self._db.close()
            _graft_schema(copy)
            self._db = _connect(copy)
        # A damaged rowid may be any number, and no row is this small.
        self._most = sum(file.stat().st_size for file in copy.parent.glob(f"{copy.name}*")) // 16

    def close(self) -> None:
        self._db.close()

    def last_row(self, table: str, index: str) -> int:
        """The highest rowid that can be found, from either end of the table or in an index of it."""
        found = {0}
        for source in ("NOT INDEXED", "NOT INDEXED ORDER BY rowid DESC", f"INDEXED BY {index}"):
            sql = f"SELECT rowid FROM {table} {source}"
            found.add(max((row[0] for row in self._until_damage(sql) if row[0] <= self._most), default=0))
        return int(max(found))

    def numbered(self, table: str, columns: str, start: int, end: int, condition: str = "1") -> Iterator[Any]:
        """Each row that can be read, with its rowid first, from `start` up to `end`."""
        sql = f"SELECT rowid, {columns} FROM {table} NOT INDEXED WHERE rowid BETWEEN ? AND ? AND {condition}"
        for first in range(start, end + 1, _PAGE_ROWS):
            last = min(first + _PAGE_ROWS - 1, end)
            if (found := self._try(sql, first, last)) is None:
                found = [row for each in range(first, last + 1) for row in self._try(sql, each, each) or ()]
            yield from found

    def rows(self, table: str) -> Iterator[Any]:
        """Those of a small table, as far as its first damaged page."""
        return self._until_damage(f"SELECT * FROM {table}")

    def _until_damage(self, sql: str) -> Iterator[Any]:
        with suppress(*_UNREADABLE):
            yield from self._db.execute(sql)

    def _try(self, sql: str, *values: Any) -> list[Any] | None:
        try:
            return fetch(self._db, sql, *values)
        except _UNREADABLE:
            return None


def _connect(path: Path) -> Connection:
    db = Connection(str(path))
    db.config(apsw.SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1)  # so that a file that was cut short is still read
    db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
    return db


def _graft_schema(copy: Path) -> None:
    """Every file begins alike, so a new one's header and schema say where this one's tables are."""
    with closing(Connection(":memory:")) as new:
        RELAY.create(new)
        size, data = new.pragma("page_size"), bytearray(new.serialize("main"))
        pages = fetch(new, "SELECT pageno FROM dbstat WHERE name = 'sqlite_schema'")
    data[_PAGE_COUNT] = bytes(4)
    with copy.open("r+b") as file:
        for (page,) in pages:
            file.seek(start := (page - 1) * size)
            file.write(data[start : start + size])
