"""Setting a story up on a throwaway node."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from buzznode.cli.local_node import as_json_data
from buzznode.cli.messages import show_messages
from buzznode.custody.signer import Signer
from buzznode.custody.vault import Vault
from buzznode.home import Home
from buzznode.node import Setup, open_node, serving
from buzznode.web.api import Call, perform
from buzznode.web.server import listen
from buzznode.web.story import Story, add_player

CHANNEL = "general"


@asynccontextmanager
async def staged(home: Home, story: Story, folder: Path, port: int) -> AsyncIterator[Call]:
    """A serving node whose keys live only in memory, with the story's agents at work in `folder`."""

    async def unlock(header: bytes | None) -> Vault:
        return Vault.in_memory()

    async def print_messages(item: object) -> None:
        show_messages(as_json_data(item).get("messages", []))

    async with open_node(home, unlock, Setup("You", Signer())) as node, serving(node, await listen(port)):
        call = Call(node, None, print_messages)
        await perform(call, "folder.bind", {"channel": CHANNEL, "folder": str(folder)})
        for player in story.agents:
            await add_player(call, player)
        yield call
