"""Creating and changing channels, their members, and DMs."""

import os
from collections.abc import Collection, Mapping

import msgspec

from buzznode.chat.member import Member
from buzznode.community.channel_ids import mint_channel_id
from buzznode.community.roles import BOT
from buzznode.community.state import SOLO_LABEL, Channel
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import Tag

Setting = str | int | bool | None


async def create(member: Member, name: str, *, solo: bool = False, **settings: Setting) -> Channel:
    """`settings` are tags of a kind 9007, such as `visibility`, `channel_type`, `about` and `ttl`."""
    channel = mint_channel_id(member.community.id, member.pubkey)
    tags = _setting_tags(
        settings | {"name": name} | ({"visibility": "private", "t": SOLO_LABEL} if solo else {})
    )
    await member.publish(kinds.CHANNEL_CREATE, [["h", channel], *tags])
    return member.channel(channel)


async def update(member: Member, channel: Channel, **settings: Setting) -> None:
    """`settings` are tags of a kind 9002. `None` changes nothing, and a `ttl` of 0 clears it."""
    if not (tags := _setting_tags(settings)):
        raise BuzzError("name at least one setting to change")
    await member.publish(kinds.CHANNEL_EDIT, [["h", channel.id], *tags])


async def add_member(member: Member, channel: Channel, pubkey: str, role: str | None = None) -> None:
    if not member.community.state.admits(pubkey):
        raise BuzzError(f"{member.directory.label(pubkey)} is not in this community; add them to it first")
    if role is None and pubkey not in channel.members and pubkey in member.community.state.owners:
        role = BOT
    await member.publish(
        kinds.CHANNEL_ADD, [["h", channel.id], ["p", pubkey], *_setting_tags({"role": role})]
    )


async def remove_member(member: Member, channel: Channel, pubkey: str) -> None:
    if pubkey not in channel.members:
        raise BuzzError(f"{member.directory.label(pubkey)} is not a member of {channel.name}")
    await member.publish(kinds.CHANNEL_REMOVE, [["h", channel.id], ["p", pubkey]])


async def join(member: Member, channel: Channel) -> None:
    await member.publish(kinds.CHANNEL_JOIN, [["h", channel.id]])


async def leave(member: Member, channel: Channel) -> None:
    await member.publish(kinds.CHANNEL_LEAVE, [["h", channel.id]])


async def delete(member: Member, channel: Channel) -> None:
    await member.publish(kinds.CHANNEL_DELETE, [["h", channel.id]])


async def open_dm(member: Member, others: Collection[str]) -> Channel:
    """The DM of exactly these participants, created if need be."""
    request = member.sign(kinds.DM_OPEN, [*(["p", other] for other in others), ["d", os.urandom(8).hex()]])
    response = await member.community.publish(request)
    return member.channel(msgspec.json.decode(response.removeprefix("response:"))["channel_id"])


def title(member: Member, channel: Channel) -> str:
    """A DM goes by its other participants."""
    if not channel.is_dm:
        return channel.name
    return ", ".join(sorted(member.directory.label(key) for key in channel.members if key != member.pubkey))


def _setting_tags(settings: Mapping[str, Setting]) -> list[Tag]:
    return [
        [name, str(value).lower() if isinstance(value, bool) else str(value or "")]
        for name, value in settings.items()
        if value is not None
    ]
