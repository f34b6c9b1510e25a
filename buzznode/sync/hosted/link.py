"""The hosted relay as a peer. `status` makes one of these too, so what needs httpx is imported late."""

from typing import TYPE_CHECKING

from buzznode.community.community import Community
from buzznode.community.replica.outbox import REFUSED, WAITING
from buzznode.errors import BuzzError
from buzznode.sync.hosted.replicas import replica_of
from buzznode.sync.link import Link

if TYPE_CHECKING:
    from buzznode.sync.service import Sync


class HostedLink(Link):
    async def run(self) -> None:
        from buzznode.sync.hosted.connection import connect_once

        await connect_once(self)

    async def backlog(self) -> int:
        return replica_of(self.community).outbox.count(WAITING)

    async def remarks(self) -> str:
        refused = replica_of(self.community).outbox.count(REFUSED)
        remarks = [f"{refused} refused, in the outbox" if refused else "", self.detail]
        return "; ".join(filter(None, remarks))


async def confirm(sync: "Sync", community: Community, since_seq: int) -> None:
    """Return once a hosted relay has everything written after `since_seq`, or at once if there is none."""
    if (replica := community.replica) is None:
        return
    if replica.outbox.next_waiting():
        link = next((link for link in sync.links(community) if not link.peer.paused), None)
        if link is None:
            raise BuzzError(f"syncing with {replica.url} is off; resume it, or add it as a peer again")
        if not await sync.once(link):
            raise BuzzError(link.peer.problem)
    if refused := [parcel for parcel in replica.outbox.in_state(REFUSED) if parcel.seq > since_seq]:
        raise BuzzError(f"{replica.url} refused a change: {refused[0].reason}")
