"""The log as a set of ids, for comparing with a peer's."""

from collections.abc import Iterable
from functools import partial
from itertools import islice

from buzznode.community import waiting
from buzznode.nostr.event import encode
from buzznode.nostr.itemset import ItemSet
from buzznode.store.database import Database, fetch
from buzznode.store.transaction import known_ids

ITEM_COLUMNS = "e.created_at, lower(hex(e.id))"


async def stored_items(db: Database, condition: str) -> ItemSet:
    """For a condition on the table `events e`."""
    sql = f"SELECT {ITEM_COLUMNS} FROM events e NOT INDEXED WHERE {condition} ORDER BY e.created_at, e.id"
    return await db.read_in_thread(lambda connection: ItemSet(connection.execute(sql)))


async def seqs_of(db: Database, ids: Iterable[str]) -> list[int]:
    """The places in the log of those that are in it."""
    sql = "SELECT e.seq FROM json_each(?) j CROSS JOIN events e ON e.id = unhex(j.value)"
    listed = encode(list(ids)).decode()
    return [row[0] for row in await db.read(lambda connection: fetch(connection, sql, listed))]


async def unknown_ids(db: Database, ids: set[str]) -> set[str]:
    """A deleted event is known, and so is never fetched again. Nor is a deletion that lacks its target."""
    listed, unknown = iter(ids), set(ids)
    while page := list(islice(listed, 4096)):
        unknown -= await db.read(partial(known_ids, ids=page))
        unknown -= await db.read(partial(waiting.deletions_among, ids=page))
    return unknown
