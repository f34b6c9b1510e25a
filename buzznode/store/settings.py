"""Small typed values in the node's database, and followers' positions."""

from typing import TypeVar

import msgspec

from buzznode.store.database import Connection, Database

T = TypeVar("T")


def read_setting(db: Database, name: str, shape: type[T]) -> T | None:
    value = db.value("SELECT value FROM settings WHERE name = ?", name)
    return None if value is None else msgspec.json.decode(value, type=shape)


def put_setting(db: Connection, name: str, value: object) -> None:
    db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, msgspec.json.encode(value)))


def read_position(db: Database, follower: str, community: str) -> int:
    return (
        db.value("SELECT seq FROM positions WHERE follower = ? AND community = ?", follower, community) or 0
    )


def put_position(db: Connection, follower: str, community: str, seq: int) -> None:
    """Call in the same transaction as the follower's effect, so that it happens exactly once."""
    db.execute("INSERT OR REPLACE INTO positions VALUES (?, ?, ?)", (follower, community, seq))
