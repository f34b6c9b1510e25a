"""Files that the user names: errors that say which, and writes that land whole or not at all."""

import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Literal

import apsw
import trio

from buzznode.errors import DISK_FULL, BuzzError, cause_of
from buzznode.store.database import Connection, Database
from buzznode.store.folders import sync_folder

_HEAD_BYTES = 100


@contextmanager
def file_errors(verb: Literal["read", "write"], path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BuzzError(f"cannot {verb} {path}: {cause_of(error)}") from None
    except apsw.FullError:
        raise BuzzError(f"cannot {verb} {path}: {DISK_FULL}") from None
    except (apsw.IOError, apsw.CantOpenError) as error:
        raise BuzzError(f"cannot {verb} {path}: {error}") from None


def head_of(path: Path) -> bytes:
    """The first bytes, which say what kind of file it is."""
    with file_errors("read", path):
        if path.exists() and not path.is_file():
            raise BuzzError(f"{path} is {'a folder' if path.is_dir() else 'not an ordinary file'}")
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES)


@asynccontextmanager
async def replacing(
    path: Path, is_same_kind: Callable[[bytes], bool], *, mode: int = 0o666
) -> AsyncIterator[Path]:
    """An empty file to fill, which then takes the place of `path`. A mistyped name destroys nothing else."""
    if path.exists() and (head := head_of(path)) and not is_same_kind(head):
        raise BuzzError(f"{path} already exists, and is another kind of file; choose another name")
    draft = path.with_name(f".{os.urandom(6).hex()}.part")

    def finish() -> None:
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
        with suppress(OSError):  # some sticks' and shares' file systems cannot be asked
            sync_folder(path.parent)

    with file_errors("write", path):
        draft.touch(mode, exist_ok=False)
        try:
            yield draft
            await trio.to_thread.run_sync(finish)
        finally:
            draft.unlink(missing_ok=True)


async def copy_database(db: Database, path: Path) -> None:
    """As of one moment, while it stays in use."""

    def copy(source: Connection) -> None:
        target = Connection(str(path))
        try:
            target.pragma("synchronous", "off")
            source.execute("SELECT count(*) FROM sqlite_schema").fetchall()  # fixes the snapshot
            with target.backup("main", source, "main") as backup:
                while not backup.step(4096):
                    trio.from_thread.check_cancelled()
        finally:
            target.close()

    with file_errors("write", path):
        await db.read_in_thread(copy)
