"""Whom a message from the composer addresses."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

from buzznode.chat.directory import Directory, fold_name
from buzznode.chat.member import Member
from buzznode.chat.mentions import Mentions, find_mentions
from buzznode.chat.teams import shortcuts
from buzznode.community.state import Channel
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import Event
from buzznode.nostr.filter import Filter
from buzznode.nostr.threads import display_order, root_of

_REMEMBERED_MESSAGES = 200


class Audience(NamedTuple):
    members: list[str]  # who will be notified
    outsiders: list[str]  # named, and not in the channel
    unknown: list[str]


class Names(NamedTuple):
    """All folded."""

    label: str
    base: str
    aliases: set[str]


_indexes: WeakKeyDictionary[Directory, dict[str, Names]] = WeakKeyDictionary()


def audience_of(me: Member, channel: Channel, text: str) -> Audience:
    """Raises `BuzzError` for a name that several members share."""
    found = _named(me, channel, text)
    members = [key for key in found.pubkeys if key in channel.members]
    agents = [key for key in channel.members if key in me.community.state.owners]
    is_for_one = channel.is_solo or (channel.is_dm and len(channel.members) == 2)
    if is_for_one and len(agents) == 1 and not members:
        members = agents
    return Audience(members, [key for key in found.pubkeys if key not in channel.members], found.unknown)


def written_name(me: Member, pubkey: str) -> str:
    """The shortest thing to write after `@` that means this member alone."""
    label, index = me.directory.label(pubkey), names_in(me.directory)
    handle = me.directory.profile(pubkey).handle
    if not (handle and label == f"{handle} (scripted)"):
        return label
    folded = fold_name(handle)
    return label if any(folded in names.aliases for key, names in index.items() if key != pubkey) else handle


def prefill(me: Member, channel: Channel, thread: str | None) -> str:
    """Mentions of the agents that the owner's latest message in a conversation notified."""
    if audience_of(me, channel, "").members:
        return ""
    here = (event for event in own_messages(me, channel) if root_of(event) == (thread or event.id))
    latest, state = next(here, None), me.community.state
    agents = [key for key in latest.values("p") if key in state.owners] if latest else []
    present = me.directory.choosable(key for key in dict.fromkeys(agents) if key in channel.members)
    return "".join(f"@{written_name(me, key)} " for key in present)


def names_in(directory: Directory) -> dict[str, Names]:
    if directory not in _indexes:
        index = _indexes[directory] = {}
        for key in directory.everyone():
            label, base = fold_name(directory.label(key)), fold_name(directory.name(key))
            is_unnamed = base.startswith("npub1")  # a key is not a name
            index[key] = Names(label, base, set() if is_unnamed else directory.aliases(key))
    return _indexes[directory]


def _named(me: Member, channel: Channel, text: str) -> Mentions:
    if "@" not in text and "nostr:" not in text:
        return Mentions([], [])
    teams = shortcuts(me.community, me.pubkey, channel.members)
    try:
        return find_mentions(text, names_in(me.directory), (), me.directory, teams)
    except BuzzError:  # among the channel's members, the name may still mean only one
        return find_mentions(text, channel.members, (), me.directory, teams)


def own_messages(me: Member, channel: Channel) -> list[Event]:
    """Newest first. Asking by author alone is bounded even in a long channel where they never wrote."""
    wanted = Filter(authors=[me.pubkey], limit=_REMEMBERED_MESSAGES)
    found = (entry.event for entry in me.community.log.find(wanted) if entry.channel == channel.id)
    return sorted((event for event in found if event.kind in kinds.MESSAGES), key=display_order, reverse=True)
