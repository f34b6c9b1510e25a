"""One connection to a hosted relay: learn its state, pull, deliver, then stay live."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import trio

from buzznode.community.community import Community
from buzznode.community.replica.outbox import REFUSED, WAITING
from buzznode.errors import BuzzError
from buzznode.store.keys import Keys
from buzznode.sync.hosted.replicas import replica_of
from buzznode.sync.link import Link

if TYPE_CHECKING:
    from buzznode.sync.hosted.session import Session


class HostedLink(Link):
    async def backlog(self) -> int:
        replica = replica_of(self.community)
        refused = replica.outbox.count(REFUSED)
        self.detail = f"{refused} refused (buzznode outbox)" if refused else ""
        return replica.outbox.count(WAITING)

    async def run(self) -> None:
        # `status` makes a link too, and should not pay for httpx.
        from buzznode.sync.hosted.delivery import Courier
        from buzznode.sync.hosted.history import History
        from buzznode.sync.hosted.listening import listen

        def count_new(events: int) -> None:
            self.received += events

        def count_sent() -> None:
            self.sent += 1

        async with _session(self.community, self.sync.keys) as session, trio.open_nursery() as nursery:
            history = History(session, count_new)
            courier = Courier(history, count_sent)
            self.connected()
            if self.sync.is_serving:
                await nursery.start(listen, history)
            else:
                await history.views.refresh()
                await history.pull_global()
            await history.pull_remaining()
            await courier.drain()
            await history.pull_remaining()  # channels that were joined just now
            nursery.start_soon(courier.follow)
            await history.downloads.fetch_missing()
            await self.caught_up()
            await history.downloads.follow()


async def confirm(community: Community, keys: Keys, since_seq: int) -> None:
    """Return once a hosted relay has everything written after `since_seq`, or at once if there is none."""
    if (replica := community.replica) is None:
        return
    from buzznode.sync.hosted.delivery import Courier
    from buzznode.sync.hosted.history import History

    if replica.outbox.next_waiting():
        async with _session(community, keys) as session:
            await Courier(History(session, lambda events: None), lambda: None).drain()
    if refused := [parcel for parcel in replica.outbox.in_state(REFUSED) if parcel.seq > since_seq]:
        raise BuzzError(f"{replica.url} refused a change: {refused[0].reason}")


@asynccontextmanager
async def _session(community: Community, keys: Keys) -> AsyncIterator["Session"]:
    from buzznode.sync.hosted.bridge import NOT_A_MEMBER, open_bridge
    from buzznode.sync.hosted.session import Session

    replica = replica_of(community)
    failure: BaseException
    try:
        async with open_bridge(replica.url) as bridge:
            if (await bridge.information()).key != replica.relay_key:
                raise BuzzError(f"{replica.url} now signs with another key, so nothing is exchanged with it")
            yield Session(community, keys, bridge)
        return
    except* BuzzError as failures:  # a cut fails several tasks at once, and any one of them says why
        failure = failures
        while isinstance(failure, BaseExceptionGroup):
            failure = failure.exceptions[0]
    if str(failure) in (NOT_A_MEMBER, "restricted: not a relay member"):
        raise BuzzError(f"you are not a member of {replica.url}; ask for an invite, and add it as a peer")
    raise failure
