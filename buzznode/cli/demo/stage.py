"""Throwaway nodes, set up for a story."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from buzznode.custody.signer import Signer
from buzznode.home import Home
from buzznode.node import Setup, Unlock, open_node, serving
from buzznode.web.api import Call, perform
from buzznode.web.server import listen
from buzznode.web.story import Story, add_player

CHANNEL = "general"


async def ask(call: Call, operation: str, /, **arguments: Any) -> Any:
    return await perform(call, operation, arguments)


@asynccontextmanager
async def demo_node(home: Home, unlock: Unlock, name: str, port: int = 0) -> AsyncIterator[Call]:
    async def ignore(item: object) -> None:
        pass

    async with open_node(home, unlock, Setup(name, Signer())) as node, serving(node, await listen(port)):
        yield Call(node, None, ignore)


async def cast(host: Call, story: Story, folder: Path) -> None:
    """Give the presenter's node the story's agents, at work in `folder`."""
    await ask(host, "member.rename", name="You")
    await ask(host, "folder.bind", channel=CHANNEL, folder=str(folder))
    for player in story.agents:
        await add_player(host, player)


async def pair_up(host: Call, guest: Call) -> None:
    """Make the second node's owner a member whom the agents answer, and link the two."""
    teammate = guest.node.owner.pubkey
    invite = await ask(host, "peer.invite", member=teammate)
    peer = await ask(guest, "peer.add", url=invite["link"])
    await ask(guest, "community.use", name=peer["community"])
    for agent in host.node.runner.agents:
        await ask(host, "agent.allow", agent=agent.pubkey, member=teammate)
    await ask(guest, "sync.once")
