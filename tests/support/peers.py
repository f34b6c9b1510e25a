"""Several nodes in one community, and a link between them that can be cut."""

import random
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

import trio

from buzznode.nostr import kinds
from buzznode.nostr.filter import Filter
from buzznode.sync.invites import Invite
from buzznode.tasks import background
from tests.support.node import PATIENCE_SECONDS, running_node


class Team:
    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack

    async def node(self, name, owner=None, serve=True):
        return await self._stack.enter_async_context(
            running_node(self.folder / name, owner, name=name, serve=serve)
        )

    async def member(self, host, name, *, url=None, serve=True):
        """A new node that has taken an invite from `host`. With `url`, it dials that instead."""
        node = await self.node(name, serve=serve)
        link = (await host.call("peer.invite", member=node.owner.pubkey))["link"]
        if url:
            link = Invite(
                "node", f"{url}/c/{host.community.id}", host.owner.pubkey, host.community.founding
            ).link
        await accept(node, link)
        return node

    async def proxy(self, port, **options):
        nursery = await self._stack.enter_async_context(background())
        proxy = Proxy(port, **options)
        listeners = await nursery.start(partial(trio.serve_tcp, proxy.carry, 0, host="127.0.0.1"))
        proxy.url = f"ws://127.0.0.1:{listeners[0].socket.getsockname()[1]}"
        return proxy

    async def enter(self, context):
        return await self._stack.enter_async_context(context)


@asynccontextmanager
async def team_in(folder):
    async with AsyncExitStack() as stack:
        yield Team(folder, stack)


async def accept(node, link):
    """Take an invite, and make its community the node's default."""
    peer = await node.call("peer.add", url=link)
    await node.call("community.use", name=peer["community"])
    node.community = node.services.communities.find()


async def sync(*nodes):
    """`sync --once` on each in turn. Returns the last one's first result."""
    for node in nodes:
        results = await node.call("sync.once")
        assert results and all(result["in_step"] for result in results), results
    return results[0]


async def sync_through_cuts(node, tries=200):
    """Returns how many tries failed."""
    for failures in range(tries):
        if all(result["in_step"] for result in await node.call("sync.once")):
            return failures
    raise AssertionError(await node.call("peer.list"))


def link_of(node):
    return node.services.sync.links(node.community)[0]


async def until_state(link, state):
    with trio.fail_after(PATIENCE_SECONDS):
        while link.state != state:
            await link.changed.wait()


async def until_has(node, event_id):
    log = node.community.log
    with trio.fail_after(PATIENCE_SECONDS):
        while not log.where("id = unhex(?)", event_id):
            await log.after(log.head)


def history(node):
    """The ids of all that is shown and may travel."""
    return {e.event.id for e in node.community.log.find(Filter()) if e.event.kind not in kinds.LOCAL_ONLY}


async def chatter(node, count, channel=None, *, size=40, seed=0, at=None):
    """Messages that do not compress, written straight to the log's pipeline. Returns their ids."""
    noise, tags = random.Random(seed), [["h", channel or node.general]]
    events = [
        node.owner.sign(kinds.MESSAGE, tags, noise.randbytes(size // 2).hex(), at) for _ in range(count)
    ]
    async with trio.open_nursery() as nursery:
        for event in events:
            nursery.start_soon(node.community.publish, event)
    return {event.id for event in events}


class Proxy:
    """Carries TCP to a port on loopback. `budget()` gives the bytes after which each connection is cut."""

    def __init__(self, port, budget=lambda: float("inf")):
        self.port, self.budget = port, budget
        self.cuts = self.carried = 0
        self._open = []

    def freeze(self):
        """The connections that are open now stay open, and carry nothing more."""
        for connection in self._open:
            connection["frozen"] = True

    async def carry(self, client):
        connection = {"left": self.budget(), "frozen": False}
        self._open.append(connection)

        async def pump(source, target):
            with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                async for data in source:
                    if connection["frozen"]:
                        continue
                    data = data[: int(min(connection["left"], len(data)))]
                    connection["left"] -= len(data)
                    self.carried += len(data)
                    await target.send_all(data)
                    if not connection["left"]:
                        self.cuts += 1
                        break
            nursery.cancel_scope.cancel()

        with suppress(OSError):
            async with (
                await trio.open_tcp_stream("127.0.0.1", self.port) as server,
                trio.open_nursery() as nursery,
            ):
                nursery.start_soon(pump, client, server)
                nursery.start_soon(pump, server, client)
