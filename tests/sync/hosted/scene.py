"""A hosted community with Grace in its `general`, and Ada's node, which joins it."""

from contextlib import asynccontextmanager

import trio

from buzznode.community.check import check_community
from buzznode.custody.signer import Signer
from buzznode.sync.hosted.bridge import open_bridge
from buzznode.sync.hosted.delivery import Courier
from buzznode.sync.hosted.history import History
from buzznode.sync.hosted.session import Session
from tests.support.node import PATIENCE_SECONDS, LocalNode, running_node


class HostedNode(LocalNode):
    """Every call is in the hosted community."""

    def __init__(self, services, folder):
        super().__init__(services, folder)
        self.community = next(c for c in services.communities if c.replica)
        self.outbox = self.community.replica.outbox

    @property
    def link(self):
        return self.services.sync.links(self.community)[0]

    async def call(self, operation, /, **arguments):
        return await super().call(operation, community=self.community.id, **arguments)

    async def sync(self):
        with trio.fail_after(PATIENCE_SECONDS):
            assert await self.services.sync.once(self.link), self.link.peer.problem

    async def deliver_without_pulling(self):
        """As a link that is live does, when the relay's news has yet to come."""
        async with open_bridge(self.community.replica.url) as bridge:
            history = History(Session(self.community, self.services.keys, bridge), lambda count: None)
            await Courier(history, lambda: None).drain()

    def delivery(self, event):
        return tuple(self.outbox.deliveries([event])[event])

    async def unsent(self):
        return [(p["text"] or p["what"], p["state"], p["reason"]) for p in await self.call("outbox.list")]

    async def messages(self, channel="general", **arguments):
        pages = []
        await self.call("message.read", channel=channel, items=pages, limit=10_000, **arguments)
        return pages[0]["messages"]

    async def eventually(self, condition):
        """Wait for a change in the log, the state or the outbox that makes `condition()` true."""

        async def wake(wait):
            await wait()
            nursery.cancel_scope.cancel()

        with trio.fail_after(PATIENCE_SECONDS):
            while not (result := condition()):
                log, changes = self.community.log, (self.community.next_change(), self.outbox.next_change())
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(wake, lambda log=log, head=log.head: log.after(head))
                    for change in changes:
                        nursery.start_soon(wake, change.wait)
        return result


class Scene:
    def __init__(self, buzz, folder):
        self.buzz, self.folder = buzz, folder
        self.ada = Signer()
        self.grace = buzz.person("Grace", "owner")
        self.general = buzz.channel(self.grace, "general")

    @asynccontextmanager
    async def node(self, name="ada", *, serve=False):
        """It joins when it is first opened, and must pass `db check` each time that it closes."""
        async with running_node(self.folder / name, self.ada, serve=serve) as node:
            if not any(community.replica for community in node.services.communities):
                assert not (await node.call("hosted.join", url=self.buzz.invite()))["problem"]
                self.buzz.set_role(self.general, self.ada.pubkey, "member")
                await HostedNode(node.services, node.folder).sync()
            hosted = HostedNode(node.services, node.folder)
            yield hosted
            await check_community(hosted.community)
