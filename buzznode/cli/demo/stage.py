"""Setting a story up on a throwaway node."""

import tomllib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import msgspec

from buzznode.cli.local_node import as_json_data
from buzznode.cli.messages import show_messages
from buzznode.custody.signer import Signer
from buzznode.custody.vault import Vault
from buzznode.home import Home
from buzznode.node import Setup, open_node, serving
from buzznode.web.api import Call, perform
from buzznode.web.server import listen

CHANNEL = "general"


class Player(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    rules: list[dict[str, Any]]
    about: str = ""


class Story(msgspec.Struct, forbid_unknown_fields=True):
    requests: list[str]
    agents: list[Player]


def default_story(*, pauses: bool) -> Story:
    text = Path(__file__).with_name("story.toml").read_text(encoding="utf-8")
    story = msgspec.convert(tomllib.loads(text), Story)
    for rule in () if pauses else (rule for player in story.agents for rule in player.rules):
        rule["steps"] = [step for step in rule["steps"] if "pause" not in step]
    return story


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


async def add_player(call: Call, player: Player) -> None:
    script = call.node.home.path / f"script-{len(list(call.node.runner.agents))}.json"
    script.write_bytes(msgspec.json.encode(player.rules))
    settings = {
        "name": player.name,
        "type": "scripted",
        "about": player.about,
        "options": {"script": str(script)},
    }
    await perform(call, "agent.add", {"settings": settings})
