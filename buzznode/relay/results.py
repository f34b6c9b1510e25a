"""Stored events on their way to a client, in bounded memory however large they are."""

from collections.abc import Iterator
from typing import cast

from buzznode.nostr.filter import Filter
from buzznode.relay.limits import MAX_LIMIT
from buzznode.store.log import EventLog

_SMALL_EVENT_BYTES = 8192
#: Selects the JSON of a small event, and the `seq` of a large one, which is read when its turn comes.
BODY = f"iif(length(e.json) <= {_SMALL_EVENT_BYTES}, e.json, e.seq)"
Body = bytes | int


def cap_limit(wanted: Filter, default: int = MAX_LIMIT, most: int = MAX_LIMIT) -> int:
    wanted.limit = default if wanted.limit is None else min(wanted.limit, most)
    return wanted.limit


def runs(log: EventLog, bodies: list[Body]) -> Iterator[list[bytes]]:
    """The JSON of each event, in runs that end at a large one. One that has since gone is left out."""
    if int not in map(type, bodies):
        yield cast(list[bytes], bodies)
        return
    run: list[bytes] = []
    for body in bodies:
        if isinstance(body, bytes):
            run.append(body)
        elif json := log.db.value("SELECT json FROM events WHERE seq = ? AND state = 0", body):
            yield [*run, json]
            run = []
    if run:
        yield run
