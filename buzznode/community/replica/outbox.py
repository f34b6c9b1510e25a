"""What was written in a replica, and how far each event has got towards the hosted relay."""

from collections.abc import Collection
from typing import Any, NamedTuple

import trio

from buzznode.nostr import kinds
from buzznode.nostr.event import encode
from buzznode.store.database import Connection
from buzznode.store.entry import PURGED, Entry, Origin
from buzznode.store.log import EventLog

WAITING, SENT, REFUSED = "waiting", "sent", "refused"
ACCEPTED = "accepted"  # a command that the relay has taken, and that its views here may not show yet
DROPPED = "dropped"  # deleted, replaced or discarded before the relay had it

#: A DM goes out as its declaration. An agent could never learn whether one of its metrics had arrived.
_STAY_HERE = kinds.LOCAL_ONLY | {kinds.FOUNDING, kinds.GIFT_WRAP, kinds.TURN_METRIC}
_RESTORED = "It was written before this node was restored from a backup, so the original may have sent it."
_IN_LIST = "IN (SELECT value FROM json_each(?))"


class Parcel(NamedTuple):
    seq: int
    id: str
    author: str
    state: str
    reason: str
    remote: str | None
    dated_ms: int | None


class Delivery(NamedTuple):
    state: str  # waiting, sent or refused
    reason: str


class Outbox:
    def __init__(self, log: EventLog, node: str) -> None:
        self.log = log
        self.node = node
        self.delivering = trio.Lock()  # held while a parcel is on its way, or being taken back
        self._changed = trio.Event()

    async def open(self) -> None:
        def work(db: Connection) -> None:
            # A trigger, so that an event and its row are one transaction by whichever path it is written.
            db.execute(
                "CREATE TEMP TRIGGER fill_outbox AFTER INSERT ON main.events"
                f" WHEN new.origin = {Origin.LIVE:d} AND new.kind NOT IN ({','.join(map(str, _STAY_HERE))})"
                f" BEGIN INSERT INTO outbox (seq, node) VALUES (new.seq, '{self.node}'); END"
            )
            sql = "UPDATE outbox SET state = ?, reason = ? WHERE state = ? AND node != ?"
            db.execute(sql, (REFUSED, _RESTORED, WAITING, self.node))

        await self.log.db.write(work)

    def next_change(self) -> trio.Event:
        """Set when a parcel next changes its state. A new one shows as a new event in the log."""
        return self._changed

    def announce(self) -> None:
        self._changed.set()
        self._changed = trio.Event()

    def count(self, state: str) -> int:
        """Of those that have not been deleted or replaced since."""
        sql = (
            "SELECT count(*) FROM outbox o JOIN events e ON e.seq = o.seq WHERE o.state = ? AND e.state != ?"
        )
        total: int = self.log.db.value(sql, state, PURGED)
        return total

    def next_waiting(self) -> Parcel | None:
        return next(iter(self._where("o.state = ? ORDER BY o.seq LIMIT 1", WAITING)), None)

    def in_state(self, *states: str) -> list[Parcel]:
        return self._where(f"o.state {_IN_LIST} ORDER BY o.seq", encode(states).decode())

    def of(self, ids: Collection[str]) -> list[Parcel]:
        return self._where("e.id IN (SELECT unhex(value) FROM json_each(?))", encode(list(ids)).decode())

    def deliveries(self, ids: Collection[str]) -> dict[str, Delivery]:
        """For those of these events that were written here."""
        return {
            parcel.id: Delivery(SENT if parcel.state == ACCEPTED else parcel.state, parcel.reason)
            for parcel in self.of(ids)
            if parcel.state != DROPPED
        }

    def entry(self, parcel: Parcel) -> Entry | None:
        """`None` once its body has been purged."""
        return next(iter(self.log.where("seq = ?", parcel.seq)), None)

    def commands_in_flight(self) -> list[Entry]:
        """In the order in which they were given."""
        rows = f"SELECT seq FROM outbox WHERE state IN ('{WAITING}', '{ACCEPTED}')"
        among = ",".join(map(str, kinds.CHANNEL_COMMANDS))
        return self.log.where(f"seq IN ({rows}) AND +kind IN ({among}) ORDER BY seq")

    async def move(self, seqs: Collection[int], state: str, reason: str = "") -> None:
        sql = f"UPDATE outbox SET state = ?, reason = ?, node = ? WHERE seq {_IN_LIST}"
        await self.log.db.execute(sql, state, reason, self.node, encode(list(seqs)).decode())
        self.announce()

    async def explain(self, seq: int, reason: str) -> None:
        """Say why it still waits."""
        await self.log.db.execute(
            "UPDATE outbox SET reason = ? WHERE seq = ? AND state = ?", reason, seq, WAITING
        )
        self.announce()

    def _where(self, condition: str, *values: Any) -> list[Parcel]:
        sql = (
            "SELECT o.seq, lower(hex(e.id)), n.value, o.state, reason, remote, dated_ms FROM outbox o"
            " JOIN events e ON e.seq = o.seq JOIN names n ON n.n = e.author"
        )
        return list(map(Parcel._make, self.log.db.rows(f"{sql} WHERE {condition}", *values)))
