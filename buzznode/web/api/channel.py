"""Channels and their members."""

from typing import Any, Literal

from buzznode.chat import canvas, channels
from buzznode.chat.member import Member
from buzznode.community.state import Channel
from buzznode.web.api import Call, operation

Role = Literal["owner", "admin", "member", "bot", "guest"]
_LISTED_FIELDS = ("id", "type", "visibility", "about", "topic", "purpose", "archived", "ttl", "join_role")


def describe(me: Member, channel: Channel) -> dict[str, Any]:
    return {field: getattr(channel, field) for field in _LISTED_FIELDS} | {
        "name": channels.title(me, channel),
        "hidden": channel.is_dm and channel.id in channels.hidden(me),
        "solo": channel.is_solo,
        "role": channel.members.get(me.pubkey),
        "members": len(channel.members),
    }


@operation
async def list_(call: Call) -> list[dict[str, Any]]:
    return [describe(call.me, channel) for channel in call.me.channels()]


@operation
async def show(call: Call, channel: str) -> dict[str, Any]:
    me = call.me
    found = me.channel(channel)
    members = [
        {"pubkey": key, "name": me.directory.label(key), "role": role} for key, role in found.members.items()
    ]
    return describe(me, found) | {"members": members}


@operation
async def create(
    call: Call,
    name: str,
    private: bool = False,
    type: Literal["stream", "forum"] = "stream",
    solo: bool = False,
    about: str | None = None,
    ttl: int | None = None,
    members: tuple[str, ...] = (),
) -> dict[str, Any]:
    me = call.me
    others = list(map(me.directory.find, members))
    if solo:
        return describe(me, await channels.create_solo(me, name, others, about=about, ttl=ttl))
    visibility = "private" if private else "open"
    channel = await channels.create(me, name, visibility=visibility, channel_type=type, about=about, ttl=ttl)
    for pubkey in others:
        await channels.add_member(me, channel, pubkey)
    return describe(me, me.channel(channel.id))


@operation
async def edit(
    call: Call,
    channel: str,
    name: str | None = None,
    about: str | None = None,
    topic: str | None = None,
    purpose: str | None = None,
    visibility: Literal["open", "private"] | None = None,
    join_role: Literal["member", "guest"] | None = None,
    ttl: int | None = None,
    archived: bool | None = None,
) -> None:
    texts = {"name": name, "about": about, "topic": topic, "purpose": purpose}
    access = {"visibility": visibility, "join_role": join_role}
    await channels.update(call.me, call.me.channel(channel), **texts, **access, ttl=ttl, archived=archived)


@operation
async def add(call: Call, channel: str, member: str, role: Role | None = None) -> None:
    await channels.add_member(call.me, call.me.channel(channel), call.me.directory.find(member), role)


@operation
async def remove(call: Call, channel: str, member: str) -> None:
    await channels.remove_member(call.me, call.me.channel(channel), call.me.directory.find(member))


@operation
async def join(call: Call, channel: str) -> None:
    await channels.join(call.me, call.me.channel(channel))


@operation
async def leave(call: Call, channel: str) -> None:
    await channels.leave(call.me, call.me.channel(channel))


@operation
async def delete(call: Call, channel: str) -> None:
    await channels.delete(call.me, call.me.channel(channel))


@operation
async def dm(call: Call, members: list[str]) -> dict[str, Any]:
    return describe(call.me, await channels.open_dm(call.me, list(map(call.me.directory.find, members))))


@operation
async def dm_add(call: Call, channel: str, members: list[str], history: bool = False) -> dict[str, Any]:
    """Returns the DM that now holds them all: this one for agents or with `history`, else another."""
    me = call.me
    newcomers = list(map(me.directory.find, members))
    return describe(me, await channels.add_to_dm(me, me.channel(channel), newcomers, history=history))


@operation
async def dm_hide(call: Call, channel: str) -> None:
    await channels.hide_dm(call.me, call.me.channel(channel))


@operation
async def canvas_set(call: Call, channel: str, text: str, expected: str | None = None) -> str:
    """`expected` is the id of the revision that was edited, or `none`. Returns the new revision's."""
    return (await canvas.save(call.me, call.me.channel(channel), text, expected)).id
