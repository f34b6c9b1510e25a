"""Small typed values in the node's database, and followers' positions."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar
from weakref import WeakKeyDictionary

import msgspec

from buzznode.store.database import Connection, Database

T = TypeVar("T")

#: By name: the bytes that could not be read, and what is used in their place.
_unreadable: WeakKeyDictionary[Database, dict[str, tuple[object, object]]] = WeakKeyDictionary()
_VALUE = "SELECT value FROM settings WHERE name = ?"


def read_setting(
    db: Database, name: str, shape: type[T], if_damaged: Callable[[], T | None] = lambda: None
) -> T | None:
    """A damaged row is left as it is, until the setting is saved again or reset."""
    value = db.value(_VALUE, name)
    try:
        return None if value is None else msgspec.json.decode(value, type=shape)
    except (ValueError, TypeError):
        stand_in = if_damaged()
        _unreadable.setdefault(db, {})[name] = (value, stand_in)
        return stand_in


def damaged_settings(db: Database) -> list[str]:
    """Among those that have been read."""
    return [name for name, (value, _) in _unreadable.get(db, {}).items() if db.value(_VALUE, name) == value]


async def reset_damaged_settings(db: Database) -> list[str]:
    """Save what has been used in their place."""
    for name in (names := damaged_settings(db)):
        if (stand_in := _unreadable[db][name][1]) is None:
            await db.execute("DELETE FROM settings WHERE name = ?", name)
        else:
            await db.write(partial(put_setting, name=name, value=stand_in))
    return names


def put_setting(db: Connection, name: str, value: object) -> None:
    db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, msgspec.json.encode(value)))


def read_position(db: Database, follower: str, community: str) -> int:
    return (
        db.value("SELECT seq FROM positions WHERE follower = ? AND community = ?", follower, community) or 0
    )


def put_position(db: Connection, follower: str, community: str, seq: int) -> None:
    """Call in the same transaction as the follower's effect, so that it happens exactly once."""
    db.execute("INSERT OR REPLACE INTO positions VALUES (?, ?, ?)", (follower, community, seq))
