"""Tools with which an agent passes work to itself, and proposes agents to its owner."""

import trio

from buzznode.agents.drafts import Draft, Drafts
from buzznode.agents.places import place_of
from buzznode.agents.prompts import quoted
from buzznode.agents.sharing.text_rules import tidy
from buzznode.chat.presence import check_picture
from buzznode.errors import BuzzError
from buzznode.tools.files import read_bytes
from buzznode.tools.table import ToolCall, tool

MAX_PICTURE_BYTES = 2 << 20


@tool(always=True, acts=True)
async def self_handoff(call: ToolCall, channel: str, text: str, thread: str | None = None) -> str:
    """Pass `text` to your own session in another conversation, which then takes a turn. Nothing is posted.

    `thread` is any message of the thread; a DM or a Solo chat needs none. That session knows nothing of this
    one, so say all that it needs, and nothing that its channel should not hear.
    """
    me, agent, here = call.member, call.agent, call.grant.place
    found = me.channel(channel)
    if found.archived or not found.may_post(me.pubkey):
        raise BuzzError("you cannot post in that channel")
    if not (thread or found.is_dm or found.is_solo or agent.config.scope == "channel"):
        raise BuzzError("name a `thread` of that channel")
    root = me.thread_in(found.id, thread) if thread else None
    there = place_of(agent, me.community, found.id, root, "")
    if there.conversation == here.conversation:
        raise BuzzError("that is this conversation; just carry on")
    await call.runner.wake(
        agent,
        me.community,
        source="handoff",
        text=text,
        channel=found.id,
        root=root,
        label=_described(here.channel, here.root),
        hops=call.grant.hops + 1,
    )
    return f"handed off to {_described(there.channel, there.root)}"


@tool()
async def agent_types(call: ToolCall) -> str:
    """List the types that `agent_create` and `agent_update` take, and whether each is installed here."""
    launcher = call.runner.launcher
    types = [
        {"type": kind.key, "title": kind.title, "installed": await launcher.is_installed(kind)}
        for kind in list(launcher.types.values())
    ]
    return quoted(types)


@tool(acts=True)
async def agent_create(
    call: ToolCall, type: str, name: str, instructions: str | None = None, picture: str | None = None
) -> str:
    """Propose a new agent. It does not exist until your owner accepts the draft, so tell them of it.

    `type` is one of `agent_types`, and `picture` the path of an image in your workspace.
    """
    return await _submit(call, None, name, type, instructions, picture)


@tool(acts=True)
async def agent_update(
    call: ToolCall,
    agent: str,
    name: str | None = None,
    type: str | None = None,
    instructions: str | None = None,
    picture: str | None = None,
) -> str:
    """Propose changes to one of your owner's agents, or to yourself. Your owner must accept the draft.

    What you leave out stays. `instructions` replaces them whole, and empty ones clear them.
    """
    me = call.member
    target = call.runner.agents.get(me.directory.find(agent))
    if target is None or me.community.id not in target.communities:
        raise BuzzError(f"{agent} is not one of your owner's agents on this node")
    return await _submit(call, target.pubkey, name or None, type or None, instructions, picture)


async def _submit(
    call: ToolCall,
    agent: str | None,
    name: str | None,
    type: str | None,
    instructions: str | None,
    picture: str | None,
) -> str:
    draft = Draft(
        by=call.member.pubkey,
        community=call.member.community.id,
        agent=agent,
        name=name and tidy(name),
        type=type,
        instructions=instructions and tidy(instructions),
        picture=await _picture(call, picture) if picture else None,
    )
    return quoted({"requestId": str(await Drafts(call.runner).submit(draft)), "saved": False})


async def _picture(call: ToolCall, path: str) -> bytes:
    from buzznode.store.images import without_metadata

    check_picture(image := await read_bytes(call, path, MAX_PICTURE_BYTES))
    return await trio.to_thread.run_sync(without_metadata, image)


def _described(channel: str | None, root: str | None) -> str:
    """By ids alone: this goes into a prompt, and others choose names."""
    if channel is None:
        return "a turn outside any channel"
    return f"channel {channel}{f', thread {root}' if root else ''}"
