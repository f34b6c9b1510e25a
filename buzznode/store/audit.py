"""What one key did, read from the log. Purged events are there too, without their bodies."""

from collections.abc import AsyncGenerator
from typing import NamedTuple

import trio

from buzznode.nostr import kinds
from buzznode.nostr.event import Event
from buzznode.store import rows
from buzznode.store.database import Connection, fetch
from buzznode.store.entry import SHOWN
from buzznode.store.log import EventLog
from buzznode.store.query import Scope

_PAGE = 200
_STATES = ("shown", "hidden", "deleted")
_ORIGINS = ("live", "synced", "imported")


class Act(NamedTuple):
    seq: int
    id: str
    kind: int
    created_at: int  # as its author dated it
    received_at: int
    channel: str | None
    state: str
    origin: str
    event: Event | None


#: An act's `created_at` and `seq`, which order them.
Place = tuple[int, int]


async def acts_of(
    log: EventLog, author: str, scope: Scope, start: Place, end: int, *, own: bool
) -> AsyncGenerator[list[Act], None]:
    """From just past `start` to the second `end`, forwards or backwards, in pages. Only what is in scope.

    A purged event of a private kind no longer says whom it was for, so it is listed only if the author is
    the reader's `own`: themselves or their agent.
    """
    beyond, order = (">", "ASC") if start <= (end, 0) else ("<", "DESC")
    sql = f"""SELECT seq, id, kind, created_at, received_at, channel, state, origin, audience FROM events
        WHERE author = ? AND created_at BETWEEN ? AND ? AND (created_at, seq) {beyond} (?, ?)
        ORDER BY created_at {order}, seq {order} LIMIT {_PAGE}"""

    def read_page(db: Connection) -> tuple[list[Act], Place | None]:
        found = fetch(db, sql, log.names.number(author), *sorted((start[0], end)), *start)
        stored = rows.where(db, log.names, f"seq IN ({','.join(str(row[0]) for row in found)})")
        events = {entry.seq: entry.event for entry in stored}
        acts = []
        for seq, event_id, kind, created_at, received_at, number, state, origin, audience in found:
            if kind == kinds.ORDER_RECORD:
                continue  # it would show when its signer acted in a channel that the reader cannot see
            channel, event = log.names.values.get(number), events.get(seq)
            in_scope = channel is None or channel in scope.channels
            if scope.admits(event, channel) if event else in_scope and (own or not audience):
                body = event if state == SHOWN or kind in kinds.COMMANDS else None
                where = channel, _STATES[state], _ORIGINS[origin]
                acts.append(Act(seq, event_id.hex(), kind, created_at, received_at, *where, body))
        return acts, (found[-1][3], found[-1][0]) if len(found) == _PAGE else None

    while True:
        await trio.lowlevel.checkpoint()
        acts, last = await log.db.read(read_page)
        yield acts
        if last is None:
            return
        start = last
