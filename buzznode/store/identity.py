"""Whose node this is, and what opens its keys."""

import msgspec

from buzznode.store.database import Connection, Damaged, Database
from buzznode.store.settings import damaged_settings, put_setting, read_setting

_NAME = "identity"


class Identity(msgspec.Struct):
    vault: bytes  # its header
    owner: str
    relay: str


def read_identity(db: Database) -> Identity | None:
    """`None` only for a node that has never had one. Nothing stands in for one that is damaged."""
    identity = read_setting(db, _NAME, Identity)
    if _NAME in damaged_settings(db) or (identity is None and db.value("SELECT 1 FROM keys")):
        raise Damaged(db.path, "the record that opens your keys cannot be read")
    return identity


def put_identity(db: Connection, identity: Identity) -> None:
    put_setting(db, _NAME, identity)
