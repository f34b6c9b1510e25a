"""Rows of the log, read back as entries."""

from typing import Any

import msgspec

from buzznode.nostr.event import Event, Tag
from buzznode.store.database import Connection, Damaged
from buzznode.store.entry import LOCAL_TAGS, Entry
from buzznode.store.names import Names
from buzznode.store.query import Query, select

COLUMNS = "e.json, e.channel, e.origin, e.state, e.received_at, e.seq"
decode_stored = msgspec.json.Decoder(Event).decode


def to_entries(names: Names, rows: list[Any]) -> list[Entry]:
    channels = names.values
    try:
        return [Entry(event_in(json), channels.get(channel), json, *rest) for json, channel, *rest in rows]
    except (ValueError, TypeError) as error:
        raise Damaged(names.file, f"a stored event cannot be read ({error})") from None


class _Localised(msgspec.Struct):
    local: list[Tag]


def event_in(json: bytes) -> Event:
    event = decode_stored(json)
    if json.startswith(LOCAL_TAGS):
        return msgspec.structs.replace(event, tags=msgspec.json.decode(json, type=_Localised).local)
    return event


def matching(db: Connection, names: Names, query: Query) -> list[Entry]:
    return to_entries(names, select(db, names, query, COLUMNS))


def where(db: Connection, names: Names, condition: str, *values: Any) -> list[Entry]:
    """Entries with a body, shown or hidden. The condition may go on to order and limit them."""
    sql = f"SELECT {COLUMNS} FROM events e WHERE state != 2 AND {condition}"
    return to_entries(names, db.execute(sql, values).fetchall())
