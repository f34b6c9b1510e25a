"""The first run: a team in a channel of its own, and its first request."""

from typing import Any, Literal

from buzznode.chat.directory import fold_name
from buzznode.errors import BuzzError
from buzznode.store.settings import put_setting, read_setting
from buzznode.web.api import Call, operation, perform
from buzznode.web.story import add_player, default_story
from buzznode.web.succession import is_unused

CHANNEL = "first-handoff"
_WELCOMED = "welcomed"


def is_due(call: Call) -> bool:
    """Only on a node where nothing has happened yet."""
    return not read_setting(call.node.db, _WELCOMED, bool) and is_unused(call.node)


@operation
async def finish(call: Call) -> None:
    await call.node.db.write(lambda db: put_setting(db, _WELCOMED, True))


@operation
async def play(call: Call) -> dict[str, str]:
    """Add the scripted pair, and give it the story's first request. Returns where that is."""
    story = default_story(pauses=True)
    present = {agent.config.name for agent in call.node.runner.agents if agent.config.type == "scripted"}
    channel = await _channel(call, None)
    for player in story.agents:
        if player.name not in present:
            await add_player(call, player, [channel])
    return await _ask(call, channel, story.scenes[0].you)


@operation
async def start(
    call: Call,
    type: str,
    request: str,
    folder: str | None = None,
    model: str | None = None,
    permissions: Literal["ask", "trusted"] = "ask",
) -> dict[str, str]:
    """Add the ready-made team, all of one type, and ask its first member. Returns where that is."""
    if not request.strip():
        raise BuzzError("say what the team should do")
    pack = await perform(call, "pack.inspect", {})
    taken = {fold_name(agent.config.name) for agent in call.node.runner.agents}
    names = {persona.name: persona.definition.name for persona in pack.personas}
    # The scripted pair has two of these names.
    prefix = f"{type.capitalize()} " if taken & set(map(fold_name, names.values())) else ""
    common = {"type": type, "model": model, "permissions": permissions}
    choices = {persona: common | {"name": prefix + name} for persona, name in names.items()}
    installing: dict[str, Any] = {"digest": pack.digest, "choices": choices}
    outline = await perform(call, "pack.install", installing | {"dry_run": True})
    channel = await _channel(call, folder)
    await perform(call, "pack.install", installing | {"channels_to_join": [channel]})
    return await _ask(call, channel, f"@{outline['agents'][0]['name']} {request.strip()}")


async def _channel(call: Call, folder: str | None) -> str:
    """Bound to one folder, so that each agent sees what the others wrote."""
    found = next((channel.id for channel in call.me.channels() if channel.name == CHANNEL), None)
    channel: str = found or (await perform(call, "channel.create", {"name": CHANNEL}))["id"]
    if folder is None:
        scratch = call.node.home.workspaces / CHANNEL
        scratch.mkdir(parents=True, exist_ok=True)
        folder = str(scratch)
    await perform(call, "folder.bind", {"channel": channel, "folder": folder})
    return channel


async def _ask(call: Call, channel: str, text: str) -> dict[str, str]:
    await finish(call)
    sent = await perform(call, "message.send", {"channel": channel, "text": text})
    return {"channel": channel, "message": sent["event"].id}
