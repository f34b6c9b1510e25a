"""What the readers share. They block, and raise `Unreadable` when there is no history to read."""

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, TypeVar

import apsw
import msgspec

T = TypeVar("T")
Count = Annotated[int, msgspec.Meta(ge=0)]
_BUSY_MS = 2000


class Unreadable(Exception):
    pass


class Request(msgspec.Struct, frozen=True, kw_only=True):
    """One call to a model. `input` leaves out cached tokens."""

    id: str
    at: float
    model: str | None
    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0  # the part of `cache_write` that is kept, and priced, for an hour
    cost_usd: float | None = None  # if the agent recorded one


class History:
    def __init__(self) -> None:
        self.requests: dict[str, Request] = {}  # by id, since a streamed reply is written several times
        self.has_gaps = False

    def add(self, request: Request) -> None:
        self.requests[request.id] = request

    def lines(self, file: Path, marker: bytes, shape: type[T]) -> Iterator[T]:
        """Those that hold `marker`. A last line with no end is still being written, and is no gap."""
        try:
            with file.open("rb") as lines:
                for line in lines:
                    if marker in line and line.endswith(b"\n"):
                        try:
                            yield msgspec.json.decode(line, type=shape)
                        except (ValueError, RecursionError):
                            self.has_gaps = True
        except OSError:
            self.has_gaps = True


def folder_from(variable: str, *default: str) -> Path:
    """An agent has the node's environment, so both find the same folder."""
    return Path(os.environ.get(variable) or Path.home().joinpath(*default))


def query(database: Path, sql: str, *values: Any) -> list[Any]:
    try:
        with closing(apsw.Connection(str(database), flags=apsw.SQLITE_OPEN_READONLY)) as db:
            db.set_busy_timeout(_BUSY_MS)
            return db.execute(sql, values).fetchall()
    except apsw.Error:
        raise Unreadable from None
