"""One connection to a hosted relay: learn its state, pull, deliver, then stay live."""

import trio

from buzznode.community.judgement import NOT_ADMITTED
from buzznode.errors import BuzzError, Refused
from buzznode.sync.hosted.bridge import MEMBERSHIP_REQUIRED, open_bridge
from buzznode.sync.hosted.delivery import Courier
from buzznode.sync.hosted.history import History
from buzznode.sync.hosted.listening import listen
from buzznode.sync.hosted.replicas import replica_of
from buzznode.sync.hosted.session import Session
from buzznode.sync.link import Link

_SHUT_OUT = (MEMBERSHIP_REQUIRED, NOT_ADMITTED)  # over HTTP, and on a socket


async def connect_once(link: Link) -> None:
    replica = replica_of(link.community)
    try:
        async with open_bridge(replica.url) as bridge:
            if (await bridge.information()).key != replica.relay_key:
                raise BuzzError(f"{replica.url} now signs with another key, so nothing is exchanged with it")
            await _exchange(link, Session(link.community, link.sync.keys, bridge))
    except* Refused as refusals:
        if refusals.subgroup(lambda error: str(error) in _SHUT_OUT):
            raise BuzzError(f"you are not a member of {replica.url}; add an invite to it as a peer") from None
        raise


async def _exchange(link: Link, session: Session) -> None:
    def count_new(events: int) -> None:
        link.received += events

    def count_sent() -> None:
        link.sent += 1

    history = History(session, count_new)
    courier = Courier(history, count_sent)
    link.connected()
    async with trio.open_nursery() as nursery:
        if link.sync.is_serving:
            await nursery.start(listen, history)
        else:
            await history.views.refresh()
            await history.pull_global()
        await history.pull_remaining()
        await courier.drain()
        await history.pull_remaining()  # channels that were joined just now
        nursery.start_soon(courier.follow)
        await history.downloads.fetch_missing()
        troubles = {
            "agents not admitted": session.barred,
            "attachments missing": history.downloads.unavailable,
        }
        link.detail = "; ".join(f"{what}: {len(found)}" for what, found in troubles.items() if found)
        await link.caught_up()
        await history.downloads.follow()
