"""Tools for channels and DMs."""

from typing import Annotated, Literal

import msgspec

from buzznode.chat import channels
from buzznode.chat.directory import fold_name
from buzznode.chat.member import Member
from buzznode.community.limits import MAX_DM_MEMBERS
from buzznode.community.state import Channel
from buzznode.errors import BuzzError
from buzznode.tools.table import ToolCall, tool
from buzznode.tools.text import Natural, listed, said

_LIST_CHARACTERS = 16 * 1024
_ABOUT_CHARACTERS = 2000

Visibility = Literal["open", "private"]
JoinRole = Literal["member", "guest"]


@tool()
async def channel_list(
    call: ToolCall,
    q: str = "",
    all: bool = False,
    types: tuple[Literal["stream", "forum", "dm", "system"], ...] = (),
) -> str:
    """List your channels and DMs. `all` adds open ones that you have not joined, and archived ones.

    `q` keeps those with these characters in their name.
    """
    me = call.member
    system = (
        c for c in me.community.state.channels.values() if c.type == "system" and me.pubkey in c.members
    )
    found = [
        f"{channel.id} {_named(me, channel)}"
        for channel in (*me.channels(), *(system if "system" in types else ()))
        if (all or (me.pubkey in channel.members and not channel.archived))
        and (not types or channel.type in types)
        and fold_name(q) in fold_name(channels.title(me, channel))
    ]
    return listed(found, "No channel matches.", _LIST_CHARACTERS)


@tool()
async def channel_get(call: ToolCall, channel: str | None = None) -> str:
    """Show a channel's settings, topic and purpose, and your role in it."""
    me, found = call.member, call.channel(channel)
    texts = {"about": found.about, "topic": found.topic, "purpose": found.purpose}
    return "\n".join(
        [
            f"{found.id} {_named(me, found)}",
            *(f"{name}: {said(text, _ABOUT_CHARACTERS)}" for name, text in texts.items() if text),
            f"members: {len(found.members)}",
            f"your role: {found.members.get(me.pubkey, 'not a member')}",
        ]
    )


@tool(acts=True)
async def channel_create(
    call: ToolCall,
    name: str,
    visibility: Visibility,
    about: str | None = None,
    type: Literal["stream", "forum", "system"] = "stream",
    ttl: Natural | None = None,
    join_role: JoinRole | None = None,
    solo: bool = False,
    members: tuple[str, ...] = (),
) -> str:
    """Create a channel that you own. Nobody else sees a private one until you `member_add` them.

    `ttl` archives it after that many idle seconds. `join_role` "guest" lets newcomers only read.
    `solo` makes a private chat without threads, for you, your owner and any `members`.
    """
    me = call.member
    if solo:
        if visibility != "private" or type != "stream":
            raise BuzzError("a Solo chat is a private stream")
        others = dict.fromkeys([call.runner.owner.pubkey, *map(me.directory.find, members)])
        others.pop(me.pubkey, None)
        created = await channels.create_solo(me, name, others, about=about, ttl=ttl)
    elif members:
        raise BuzzError("`members` is for a Solo chat; use `member_add` once the channel exists")
    else:
        created = await channels.create(
            me, name, visibility=visibility, channel_type=type, about=about, ttl=ttl, join_role=join_role
        )
    return f"created {created.id}"


@tool(acts=True)
async def channel_update(
    call: ToolCall,
    channel: str | None = None,
    name: str | None = None,
    about: str | None = None,
    visibility: Visibility | None = None,
    ttl: Natural | None = None,
    join_role: JoinRole | None = None,
    topic: str | None = None,
    purpose: str | None = None,
) -> str:
    """Change a channel. Any member may set `topic` and `purpose`; the rest takes an admin. `ttl` 0 clears."""
    found = call.channel(channel)
    texts = {"name": name, "about": about, "topic": topic, "purpose": purpose}
    await channels.update(call.member, found, **texts, visibility=visibility, ttl=ttl, join_role=join_role)
    return f"updated {found.id}"


@tool(acts=True)
async def channel_join(call: ToolCall, channel: str | None = None) -> str:
    """Join an open channel."""
    await channels.join(call.member, found := call.channel(channel))
    return f"joined {found.id}"


@tool(acts=True)
async def channel_leave(call: ToolCall, channel: str | None = None) -> str:
    """Leave a channel. You cannot return to a private one by yourself."""
    await channels.leave(call.member, found := call.channel(channel))
    return f"left {found.id}"


@tool(acts=True)
async def channel_archive(call: ToolCall, channel: str | None = None) -> str:
    """Make a channel read-only, as its admin."""
    await channels.update(call.member, found := call.channel(channel), archived=True)
    return f"archived {found.id}"


@tool(acts=True)
async def channel_unarchive(call: ToolCall, channel: str | None = None) -> str:
    """Reopen an archived channel, as its admin."""
    await channels.update(call.member, found := call.channel(channel), archived=False)
    return f"unarchived {found.id}"


@tool(acts=True)
async def channel_delete(call: ToolCall, channel: str | None = None) -> str:
    """Delete a channel that you own, with its history. This cannot be undone; archiving can."""
    await channels.delete(call.member, found := call.channel(channel))
    return f"deleted {found.id}"


@tool(acts=True)
async def dm(
    call: ToolCall, to: Annotated[tuple[str, ...], msgspec.Meta(min_length=1, max_length=MAX_DM_MEMBERS - 1)]
) -> str:
    """Find or open your DM with these members. Returns its id, to give `send` as `channel`."""
    return (await channels.open_dm(call.member, list(map(call.member.directory.find, to)))).id


def _named(me: Member, channel: Channel) -> str:
    flags = {
        "solo" if channel.is_solo else channel.type: True,
        channel.visibility: True,
        "archived": channel.archived,
        "newcomers read only": channel.join_role == "guest",
        f"ttl {channel.ttl}": channel.ttl,
        "not joined": me.pubkey not in channel.members,
    }
    return f"{said(channels.title(me, channel))} ({', '.join(flag for flag, on in flags.items() if on)})"
