"""Writing in a channel: messages, edits, deletions and reactions."""

import time
from collections.abc import Collection, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from buzznode.chat.member import Member
from buzznode.chat.mentions import Mentions, find_mentions
from buzznode.chat.reading import after_their_parents
from buzznode.chat.teams import shortcuts
from buzznode.community.community import Community
from buzznode.community.live_content import reaction_key
from buzznode.community.state import Channel
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, Tag
from buzznode.nostr.filter import Filter
from buzznode.nostr.threads import AFTER_TAG, display_order, reply_tags, time_ms
from buzznode.store.entry import Entry

MAX_MESSAGE_BYTES = 64 * 1024
_MAX_LEAD_SECONDS = 5
#: By channel. The log cannot tell which of a busy second's events is last, or know of one being written.
_last_stamps: WeakKeyDictionary[Community, dict[str, int]] = WeakKeyDictionary()


class Sent(NamedTuple):
    event: Event
    unknown_names: list[str]

    @property
    def warning(self) -> str:
        names = ", ".join(f"@{name}" for name in self.unknown_names)
        return names and f"{names} names no member of this channel, so it stays text and notifies nobody"


async def send(
    member: Member,
    channel: Channel,
    text: str,
    *,
    root: str | None = None,
    parent: str | None = None,
    mentions: Collection[str] = (),
    tags: Sequence[Tag] = (),
    kind: int | None = None,
    resolve_names: bool = True,
) -> Sent:
    """Post at the top level, or in the thread `root`. `parent` nests it under one of its replies."""
    _check_text(text, may_be_blank=any(tag[0] == "imeta" for tag in tags))
    for pubkey in mentions:
        if pubkey not in channel.members and not (channel.is_open and member.community.state.admits(pubkey)):
            raise BuzzError(
                f"{member.directory.label(pubkey)} is not a member of this channel; add them first"
            )
    found = _mentions(member, channel, text if resolve_names else "", mentions)
    if kind is None:
        forum_kind = kinds.FORUM_COMMENT if root else kinds.FORUM_POST
        kind = forum_kind if channel.type == "forum" else kinds.MESSAGE
    all_tags = [["h", channel.id], *(reply_tags(root, parent) if root else ())]
    all_tags += [["p", pubkey] for pubkey in found.pubkeys]
    if root and (ahead := _dated_ahead(member, channel, root)):
        all_tags.append([AFTER_TAG, ahead[-1].event.id])
    event = await publish_in_order(member, channel.id, kind, [*all_tags, *tags], text)
    return Sent(event, found.unknown)


async def edit(member: Member, message: Entry, text: str, tags: Sequence[Tag] = ()) -> Sent:
    """Replace a message's text. Its attachments stay, and someone newly named is notified."""
    _check_text(text)
    channel = member.channel(message.channel or "")
    prose = "" if message.event.kind == kinds.DIFF else text
    found = _mentions(member, channel, prose, message.event.values("p"))
    kept = [tag for tag in message.event.tags if tag[0] == "imeta"]
    all_tags = [
        ["h", channel.id],
        ["e", message.event.id],
        *(["p", key] for key in found.pubkeys),
        *kept,
        *tags,
    ]
    earlier = member.community.log.find(Filter(kinds=[kinds.EDIT], tags={"e": [message.event.id]}, limit=32))
    after = max((time_ms(entry.event) for entry in earlier), default=0)  # the clock may have gone back since
    return Sent(await publish_in_order(member, channel.id, kinds.EDIT, all_tags, text, after), found.unknown)


async def delete(member: Member, message: Entry) -> Event:
    """Purge what the member or their agent wrote; as an admin, hide someone else's."""
    event, owners = message.event, member.community.state.owners
    tags = [["h", message.channel], ["e", event.id]] if message.channel else [["e", event.id]]
    if member.pubkey in (event.pubkey, owners.get(event.pubkey)):
        return await member.publish(kinds.DELETION, [*tags, ["k", str(event.kind)]])
    return await member.publish(kinds.MODERATE, tags)


async def react(member: Member, message: Entry, emoji: str, tags: Sequence[Tag] = ()) -> bool:
    """False if the member had already reacted so."""
    if _own_reactions(member, message, emoji):
        return False
    channel = message.channel or ""
    await publish_in_order(
        member, channel, kinds.REACTION, [["h", channel], ["e", message.event.id], *tags], emoji
    )
    return True


async def unreact(member: Member, message: Entry, emoji: str) -> None:
    for reaction in _own_reactions(member, message, emoji):
        await delete(member, reaction)


async def vote(member: Member, post: Entry, direction: int) -> None:
    """On a forum post or comment: up for 1, down for -1, and 0 takes it back."""
    wanted = Filter(kinds=[kinds.FORUM_VOTE], authors=[member.pubkey], tags={"e": [post.event.id]})
    earlier = member.community.log.find(wanted)
    if direction:
        channel = post.channel or ""
        tags = [["h", channel], ["e", post.event.id]]
        await publish_in_order(member, channel, kinds.FORUM_VOTE, tags, "+" if direction > 0 else "-")
    for old in earlier:
        await delete(member, old)


async def publish_in_order(
    member: Member, channel: str, kind: int, tags: Sequence[Tag], text: str, after_ms: int = 0
) -> Event:
    """Date an event to the millisecond, just after the channel's newest if that is a little ahead."""
    now_ms = time.time_ns() // 1_000_000
    second = now_ms // 1000
    recent = Filter(channels=[channel], since=second, until=second + _MAX_LEAD_SECONDS, limit=32)
    stamps = _last_stamps.setdefault(member.community, {})
    taken = [stamps.get(channel, 0), *(time_ms(entry.event) for entry in member.community.log.find(recent))]
    at = stamps[channel] = max(
        [now_ms, after_ms + 1, *(ms + 1 for ms in taken if ms // 1000 <= second + _MAX_LEAD_SECONDS)]
    )
    return await member.publish(kind, [*tags, ["ms", str(at % 1000)]], text, at // 1000)


def _dated_ahead(member: Member, channel: Channel, root: str) -> list[Entry]:
    """The thread's replies that no date of ours can follow, since their writer's clock is ahead."""
    since = int(time.time()) + _MAX_LEAD_SECONDS
    wanted = Filter(kinds=kinds.MESSAGES, channels=[channel.id], tags={"e": [root]}, since=since, limit=256)
    return after_their_parents(
        sorted(member.community.log.find(wanted), key=lambda e: display_order(e.event))
    )


def _mentions(member: Member, channel: Channel, text: str, chosen: Collection[str]) -> Mentions:
    teams = shortcuts(member.community, member.pubkey, channel.members) if "@" in text else {}
    return find_mentions(text, channel.members, chosen, member.directory, teams)


def _own_reactions(member: Member, message: Entry, emoji: str) -> list[Entry]:
    wanted = Filter(kinds=[kinds.REACTION], authors=[member.pubkey], tags={"e": [message.event.id]})
    key = (member.pubkey, message.event.id, emoji or "+")
    return [entry for entry in member.community.log.find(wanted) if reaction_key(entry.event) == key]


def _check_text(text: str, *, may_be_blank: bool = False) -> None:
    if not text.strip() and not may_be_blank:
        raise BuzzError("the message is empty")
    if len(text.encode(errors="replace")) > MAX_MESSAGE_BYTES:
        raise BuzzError(
            f"a message holds at most {MAX_MESSAGE_BYTES // 1024} KiB; attach longer text as a file"
        )
