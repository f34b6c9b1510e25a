"""Creating and changing channels, their members, and DMs."""

import os
from collections.abc import Collection, Mapping

import msgspec

from buzznode.chat.member import Member
from buzznode.community.channel_ids import mint_channel_id
from buzznode.community.channel_settings import settings_in
from buzznode.community.dms import hidden_dms
from buzznode.community.roles import BOT
from buzznode.community.state import SOLO_LABEL, Channel
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import Tag

Setting = str | int | bool | None
MAX_SOLO_MEMBERS = 32


async def create(member: Member, name: str, **settings: Setting) -> Channel:
    """`settings` are tags of a kind 9007, such as `visibility`, `channel_type`, `about` and `ttl`."""
    return await _create(member, settings | {"name": name})


async def update(member: Member, channel: Channel, **settings: Setting) -> None:
    """`settings` are tags of a kind 9002. `None` changes nothing, and a `ttl` of 0 clears it."""
    if not (tags := _setting_tags(settings)):
        raise BuzzError("name at least one setting to change")
    if len(tags) > 1 and (closing := ["visibility", "private"]) in tags:
        # Those who are shut out are sent the command that does it, so it must say nothing else.
        settings_in(member.sign(kinds.CHANNEL_EDIT, tags))  # a bad setting changes nothing
        await member.publish(kinds.CHANNEL_EDIT, [["h", channel.id], closing])
        tags.remove(closing)
    await member.publish(kinds.CHANNEL_EDIT, [["h", channel.id], *tags])


async def add_member(member: Member, channel: Channel, pubkey: str, role: str | None = None) -> None:
    _check_admitted(member, pubkey)
    if role is None and pubkey not in channel.members and pubkey in member.community.state.owners:
        role = BOT
    await member.publish(
        kinds.CHANNEL_ADD, [["h", channel.id], ["p", pubkey], *_setting_tags({"role": role})]
    )


async def remove_member(member: Member, channel: Channel, pubkey: str) -> None:
    if pubkey not in channel.members:
        raise BuzzError(f"{member.directory.label(pubkey)} is not a member of this channel")
    await member.publish(kinds.CHANNEL_REMOVE, [["h", channel.id], ["p", pubkey]])


async def join(member: Member, channel: Channel) -> None:
    await member.publish(kinds.CHANNEL_JOIN, [["h", channel.id]])


async def leave(member: Member, channel: Channel) -> None:
    await member.publish(kinds.CHANNEL_LEAVE, [["h", channel.id]])


async def delete(member: Member, channel: Channel) -> None:
    await member.publish(kinds.CHANNEL_DELETE, [["h", channel.id]])


async def open_dm(member: Member, others: Collection[str]) -> Channel:
    """The DM of exactly these participants, created if need be."""
    for pubkey in others:
        _check_admitted(member, pubkey)
    return await _requested_dm(member, kinds.DM_OPEN, [*(["p", other] for other in others), _nonce()])


async def add_to_dm(member: Member, dm: Channel, newcomers: Collection[str], *, history: bool) -> Channel:
    """Agents join in place, as do people if `history` is to be shared. Otherwise another DM opens."""
    tags = [["h", dm.id], *(["p", key] for key in newcomers), *([["history", "include"]] if history else [])]
    return await _requested_dm(member, kinds.DM_ADD, tags)


async def hide_dm(member: Member, dm: Channel) -> None:
    """Until it is opened again."""
    await member.publish(kinds.DM_HIDE, [["h", dm.id], _nonce()])


def hidden(member: Member) -> set[str]:
    """The ids of the DMs that this member has hidden."""
    return hidden_dms(member.community.log, member.community.relay.pubkey, member.pubkey)


async def create_solo(member: Member, name: str, others: Collection[str], **settings: Setting) -> Channel:
    """A private chat in which agents answer at the top level."""
    if len(others) > MAX_SOLO_MEMBERS:
        raise BuzzError(f"a Solo chat starts with at most {MAX_SOLO_MEMBERS} members")
    for pubkey in others:
        _check_admitted(member, pubkey)
    channel = await _create(member, settings | {"name": name, "visibility": "private", "t": SOLO_LABEL})
    for pubkey in others:
        await add_member(member, channel, pubkey)
    return member.channel(channel.id)


def title(member: Member, channel: Channel) -> str:
    """A DM goes by its other participants."""
    if not channel.is_dm:
        return channel.name
    return ", ".join(sorted(member.directory.label(key) for key in channel.members if key != member.pubkey))


async def _create(member: Member, settings: Mapping[str, Setting]) -> Channel:
    channel = mint_channel_id(member.community.id, member.pubkey)
    await member.publish(kinds.CHANNEL_CREATE, [["h", channel], *_setting_tags(settings)])
    return member.channel(channel)


async def _requested_dm(member: Member, kind: int, tags: list[Tag]) -> Channel:
    response = await member.community.publish(member.sign(kind, tags))
    return member.channel(msgspec.json.decode(response.removeprefix("response:"))["channel_id"])


def _nonce() -> Tag:
    """A relay ignores a request that it has seen, so one repeated within a second must differ."""
    return ["d", os.urandom(8).hex()]


def _check_admitted(member: Member, pubkey: str) -> None:
    if not member.community.state.admits(pubkey):
        raise BuzzError(f"{member.directory.label(pubkey)} is not in this community; add them to it first")


def _setting_tags(settings: Mapping[str, Setting]) -> list[Tag]:
    return [
        [name, str(value).lower() if isinstance(value, bool) else str(value or "")]
        for name, value in settings.items()
        if value is not None
    ]
