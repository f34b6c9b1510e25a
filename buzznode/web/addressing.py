"""Whom a message from the composer addresses, and whom its mention chooser offers."""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple
from weakref import WeakKeyDictionary

from buzznode.chat.directory import Directory, fold_name
from buzznode.chat.member import Member
from buzznode.chat.mentions import Mentions, find_mentions
from buzznode.chat.teams import shortcuts, teams_of
from buzznode.community.state import Channel
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import Event
from buzznode.nostr.filter import Filter
from buzznode.nostr.threads import display_order, root_of

MAX_CHOICES = 50
_MAX_TEAMS = 20
_REMEMBERED_MESSAGES = 200
_NO_MATCH = 4
_ABSENCE = {"working": 0, "idle": 0, "online": 0, "away": 1}


class Audience(NamedTuple):
    members: list[str]  # who will be notified
    outsiders: list[str]  # named, and not in the channel
    unknown: list[str]


class Choices(NamedTuple):
    pubkeys: list[str]  # best first
    teams: dict[str, list[str]]  # by name
    exact: str | None  # the one that Space picks


class _Names(NamedTuple):
    """All folded."""

    label: str
    base: str
    aliases: set[str]


_indexes: WeakKeyDictionary[Directory, dict[str, _Names]] = WeakKeyDictionary()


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
    label, index = me.directory.label(pubkey), _index(me.directory)
    handle = me.directory.profile(pubkey).handle
    if not (handle and label == f"{handle} (scripted)"):
        return label
    folded = fold_name(handle)
    return label if any(folded in names.aliases for key, names in index.items() if key != pubkey) else handle


def prefill(me: Member, channel: Channel, thread: str | None) -> str:
    """Mentions of the agents that the owner's latest message in a conversation notified."""
    if audience_of(me, channel, "").members:
        return ""
    here = (event for event in _own_messages(me, channel) if root_of(event) == (thread or event.id))
    latest, state = next(here, None), me.community.state
    agents = [key for key in latest.values("p") if key in state.owners] if latest else []
    present = me.directory.choosable(key for key in dict.fromkeys(agents) if key in channel.members)
    return "".join(f"@{written_name(me, key)} " for key in present)


def choices(
    me: Member, channel: Channel, typed: str, managed: Collection[str], status: Callable[[str], str]
) -> Choices:
    """Only names match, and only from the start of a word.

    `managed` are this node's agents, and `status` gives a member's as `views.people.Person` has it.
    """
    query, state = fold_name(typed).lstrip(), me.community.state
    index, quality = _index(me.directory), _Matcher(query).quality
    matches = {}
    for key, names in index.items():
        if key in state.archived and key != me.pubkey:
            continue
        match = (quality(names.label), min(map(quality, names.aliases), default=_NO_MATCH))
        if match[1] < _NO_MATCH or not query:
            matches[key] = match

    recent = [key for event in _own_messages(me, channel) for key in event.values("p")]
    recency = {key: position for position, key in enumerate(dict.fromkeys(recent))}
    blocks: dict[str, str] = {}  # agents that share a name stand together, at the first of their labels
    for key in filter(state.owners.__contains__, matches):
        names = index[key]
        blocks[names.base] = min(blocks.get(names.base, names.label), names.label)

    def standing_in_block(key: str) -> tuple[int, ...]:
        return recency.get(key, len(recency)), key not in managed, _ABSENCE.get(status(key), 2)

    def rank(key: str) -> tuple[object, ...]:
        names, is_agent = index[key], key in state.owners
        standing = (key not in channel.members, matches[key], state.owners.get(key) != me.pubkey)
        within = standing_in_block(key) if is_agent else ()
        return *standing, blocks[names.base] if is_agent else names.label, within, names.label, key

    ranked = sorted(matches, key=rank)[:MAX_CHOICES]
    teams = {name: keys for name, keys in _teams(me, channel).items() if quality(fold_name(name)) < _NO_MATCH}
    claimants = [key for key in matches if _claims(index[key].aliases, query)]
    is_unique = len(claimants) == 1 and not _claims(set(map(fold_name, teams)), query)
    exact = claimants[0] if is_unique and query in index[claimants[0]].aliases else None
    return Choices(ranked, dict(list(teams.items())[:_MAX_TEAMS]), exact)


class _Matcher:
    def __init__(self, query: str) -> None:
        self._query = query
        self._word = re.compile(rf"(?<!\w){re.escape(query)}(?!\w)")
        self._word_start = re.compile(rf"(?<!\w){re.escape(query)}")

    def quality(self, name: str) -> int:
        """Lower is better: the whole name, its start, a whole word, a word's start."""
        if self._query not in name:
            return _NO_MATCH
        if name.startswith(self._query):
            return int(name != self._query and bool(self._query))
        return 2 if self._word.search(name) else 3 if self._word_start.search(name) else _NO_MATCH


def _claims(names: set[str], query: str) -> bool:
    """Whether what was typed is one of these names, or a space could continue it into one."""
    return any(name == query or name.startswith(f"{query} ") for name in names)


def _index(directory: Directory) -> dict[str, _Names]:
    if directory not in _indexes:
        index = _indexes[directory] = {}
        for key in directory.everyone():
            label, base = fold_name(directory.label(key)), fold_name(directory.name(key))
            is_unnamed = base.startswith("npub1")  # a key is not a name
            index[key] = _Names(label, base, set() if is_unnamed else directory.aliases(key))
    return _indexes[directory]


def _named(me: Member, channel: Channel, text: str) -> Mentions:
    if "@" not in text and "nostr:" not in text:
        return Mentions([], [])
    teams = shortcuts(me.community, me.pubkey, channel.members)
    try:
        return find_mentions(text, _index(me.directory), (), me.directory, teams)
    except BuzzError:  # among the channel's members, the name may still mean only one
        return find_mentions(text, channel.members, (), me.directory, teams)


def _teams(me: Member, channel: Channel) -> dict[str, list[str]]:
    spelled = {fold_name(team.name): team.name for team in teams_of(me.community)}
    return {spelled[name]: keys for name, keys in shortcuts(me.community, me.pubkey, channel.members).items()}


def _own_messages(me: Member, channel: Channel) -> list[Event]:
    """Newest first. Asking by author alone is bounded even in a long channel where they never wrote."""
    wanted = Filter(authors=[me.pubkey], limit=_REMEMBERED_MESSAGES)
    found = (entry.event for entry in me.community.log.find(wanted) if entry.channel == channel.id)
    return sorted((event for event in found if event.kind in kinds.MESSAGES), key=display_order, reverse=True)
