"""Damage that SQLite does not notice. It keeps no checksums, so a changed byte shows only as nonsense."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from buzznode.store.database import NONSENSE, Damaged


@contextmanager
def naming_nonsense(path: Path) -> Iterator[None]:
    """For a block that only reads what is stored in that file, and acts on it."""
    try:
        yield
    except NONSENSE as error:
        raise Damaged(path, f"what it holds makes no sense ({repr(error)[:200]})") from error
