"""Whom the mention chooser offers, and in what order."""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from buzznode.chat.directory import fold_name
from buzznode.chat.member import Member
from buzznode.chat.teams import shortcuts, teams_of
from buzznode.community.state import Channel
from buzznode.web.addressing import names_in, own_messages

MAX_CHOICES = 50
_MAX_TEAMS = 20
_NO_MATCH = 4
_ABSENCE = {"working": 0, "idle": 0, "online": 0, "away": 1}


class Choices(NamedTuple):
    pubkeys: list[str]  # best first
    teams: dict[str, list[str]]  # by name
    exact: str | None  # the one that Space picks


def choices(
    me: Member, channel: Channel, typed: str, managed: Collection[str], status: Callable[[str], str]
) -> Choices:
    """Only names match, and only from the start of a word.

    `managed` are this node's agents, and `status` gives a member's as `views.people.Person` has it.
    """
    query, state = fold_name(typed).lstrip(), me.community.state
    index, quality = names_in(me.directory), _Matcher(query).quality
    matches = {}
    for key, names in index.items():
        if key in state.archived and key != me.pubkey:
            continue
        match = (quality(names.label), min(map(quality, names.aliases), default=_NO_MATCH))
        if match[1] < _NO_MATCH or not query:
            matches[key] = match

    recent = [key for event in own_messages(me, channel) for key in event.values("p")]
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


def _teams(me: Member, channel: Channel) -> dict[str, list[str]]:
    spelled = {fold_name(team.name): team.name for team in teams_of(me.community)}
    return {spelled[name]: keys for name, keys in shortcuts(me.community, me.pubkey, channel.members).items()}
