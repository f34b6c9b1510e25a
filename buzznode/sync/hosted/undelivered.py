"""What the owner can do about an event that has not reached the relay: try it again, or take it back."""

from collections.abc import Collection

from buzznode.community.replica.control import ReplicaControl
from buzznode.community.replica.outbox import DROPPED, REFUSED, WAITING, Parcel
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.store.entry import PURGED, address_of
from buzznode.store.transaction import Transaction


async def retry(replica: ReplicaControl, parcels: Collection[Parcel]) -> None:
    async with replica.lock:
        await replica.outbox.move([parcel.seq for parcel in parcels if parcel.state == REFUSED], WAITING)
        await replica.refresh([])  # a command among them is in force again


async def discard(replica: ReplicaControl, event_id: str) -> None:
    async with replica.outbox.delivering:
        (parcel,) = replica.outbox.of([event_id])
        if parcel.state not in (WAITING, REFUSED):
            raise BuzzError(f"{event_id[:8]} has left the outbox; delete the message instead")
        if parcel.state == WAITING and parcel.remote and not parcel.reason:
            raise BuzzError(f"{event_id[:8]} may have reached the relay already; sync first, or delete it")
        await withdraw(replica, parcel)


async def withdraw(replica: ReplicaControl, parcel: Parcel) -> None:
    """Never send it, and purge it here too, unless the log would then lack something that it needs."""

    def work(transaction: Transaction) -> None:
        transaction.db.execute(
            "UPDATE outbox SET state = ?, reason = '' WHERE seq = ?", (DROPPED, parcel.seq)
        )
        if entry and entry.event.kind not in kinds.UNDELETABLE and address_of(entry.event) is None:
            transaction.set_state(entry, PURGED)

    async with replica.lock:
        entry = replica.outbox.entry(parcel)
        await replica.adopt({}, work)
    replica.outbox.announce()
