"""Agent files and cards: looking at one, making an agent from it, and making one from an agent."""

import re
from typing import Any, Literal

import trio

from buzznode.agents.config import config_from
from buzznode.agents.life.pictures import picture_of
from buzznode.agents.registry import Agent
from buzznode.agents.sharing.definition import Choices, Definition, Offer, settings_for, shareable
from buzznode.agents.sharing.files import given_file
from buzznode.agents.sharing.snapshot import MAX_CARD_BYTES, as_manifest, read_snapshot, with_manifest
from buzznode.chat import posting
from buzznode.chat.attachments import imeta_tag, store_media
from buzznode.chat.directory import fold_name
from buzznode.errors import BuzzError
from buzznode.nostr.event import Event
from buzznode.web.api import Call, operation
from buzznode.web.api import agent as agent_api

_NOT_IN_A_FILE_NAME = re.compile(r'[/\\:*?"<>|]|^\.')


def definition_of(call: Call, agent: Agent) -> Definition:
    return shareable(agent.config, call.me.directory.profile(agent.pubkey).picture)


@operation
async def preview(
    call: Call, path: str | None = None, data: bytes | None = None, message: str | None = None
) -> Offer:
    """Read a file on this machine, an upload, or a message's attachment. Nothing is created."""
    if message is not None:
        return _attached(call, call.me.event(message).event)
    with given_file(path, data, MAX_CARD_BYTES) as content:
        return read_snapshot(content)


def _attached(call: Call, message: Event) -> Offer:
    blobs = [item[2:] for tag in message.tags if tag[0] == "imeta" for item in tag if item.startswith("x ")]
    problem = BuzzError("that message has no attachment")
    for blob in blobs:
        try:
            if (media := call.community.readable_media(call.me.pubkey, blob)) is None:
                raise BuzzError("that message's attachment has not reached this node")
            with given_file(media.path, None, MAX_CARD_BYTES, "the attachment") as content:
                return read_snapshot(content)
        except BuzzError as error:
            problem = error
    raise problem


@operation
async def import_(
    call: Call,
    offers: list[Offer],
    choices: Choices | None = None,
    channels_to_join: list[str] | None = None,
    dry_run: bool = False,
) -> list[dict[str, Any]]:
    """Make a new agent, with a new key, from each previewed offer. If one cannot be made, none is."""
    agents = call.node.runner.agents
    planned = [settings_for(offer, choices or Choices()) for offer in offers]
    names = [fold_name(settings["name"]) for settings in planned]
    for settings, name in zip(planned, names, strict=True):
        if names.count(name) > 1 or any(fold_name(agent.config.name) == name for agent in agents):
            raise BuzzError(
                f"the name {settings['name']!r} is taken, so it needs another",
                in_terminal="import that one alone, with --name",
            )
        agents.check(config_from(settings))
    agent_api.channels_for(call, channels_to_join)
    if dry_run:
        return planned
    made = []
    for offer, settings in zip(offers, planned, strict=True):
        made.append(await agent_api.add(call, settings, channels_to_join))
        if picture := offer.definition.checked().picture:
            await agents.member(agents.find(made[-1]["pubkey"]), call.community).update_profile(
                picture=picture
            )
    return made


@operation
async def export(call: Call, agent: str, format: Literal["png", "json"] = "png") -> dict[str, Any]:
    """The file's suggested `name`, its `data`, and the `definition` in it."""
    runner = call.node.runner
    found = runner.agents.find(agent)
    definition = definition_of(call, found)
    if format == "json":
        data = as_manifest(definition)
    else:
        from buzznode.agents.sharing.card import draw_card

        kind, picture = (
            runner.launcher.types.get(definition.runtime),
            picture_of(call.community, found.pubkey),
        )
        drawn = await trio.to_thread.run_sync(
            draw_card, definition, kind.title if kind else "", picture.path if picture else None
        )
        data = with_manifest(drawn, definition)
    name = _NOT_IN_A_FILE_NAME.sub("_", definition.name[:50])
    return {"name": f"{name}.agent.{format}", "data": data, "definition": definition}


@operation
async def send(call: Call, agent: str, channel: str, text: str = "", reply_to: str | None = None) -> Event:
    """Post an agent's card."""
    me = call.me
    target = me.channel(channel)
    root = me.thread_in(target.id, reply_to) if reply_to else None
    card = await export(call, agent)
    tag = imeta_tag(await store_media(me.community, me.pubkey, card["data"]), card["name"])
    return (await posting.send(me, target, text, root=root, tags=[tag])).event
