"""Teams as the log holds them: an owner's named group of agents, which `@Name` mentions together."""

from collections.abc import Collection
from typing import NamedTuple

import msgspec

from buzznode.chat.directory import MAX_NAME_CHARACTERS, fold_name
from buzznode.community.community import Community
from buzznode.nostr import kinds
from buzznode.nostr.filter import Filter

TOPIC = "buzznode-team"


class TeamRecord(msgspec.Struct):
    """The content of a team's event."""

    name: str
    members: list[str]
    sealed_instructions: str = ""  # encrypted to the owner, like all else that goes into a system prompt


class Team(NamedTuple):
    id: str
    owner: str
    name: str
    members: list[str]
    sealed_instructions: str


def teams_of(community: Community) -> list[Team]:
    """Everyone's, by name. Only its owner's agents count as a team's members."""
    state, teams = community.state, []
    for entry in community.log.find(Filter(kinds=[kinds.APP_DATA], tags={"t": [TOPIC]})):
        try:
            record = msgspec.json.decode(entry.event.content, type=TeamRecord)
        except (msgspec.DecodeError, RecursionError):
            continue
        owner, name = entry.event.pubkey, " ".join(record.name.split())[:MAX_NAME_CHARACTERS]
        members = [key for key in dict.fromkeys(record.members) if state.owners.get(key) == owner]
        if name and owner in state.roster:
            teams.append(Team(entry.event.tag("d") or "", owner, name, members, record.sealed_instructions))
    return sorted(teams, key=lambda team: (fold_name(team.name), team.owner, team.id))


def shortcuts(community: Community, sender: str, members: Collection[str]) -> dict[str, list[str]]:
    """Whom each folded team name stands for, among a channel's `members`.

    The sender's own teams come first. A name that several other people use stands for nobody.
    """
    state, namesakes = community.state, dict[str, list[Team]]()
    for team in teams_of(community):
        namesakes.setdefault(fold_name(team.name), []).append(team)
    found = {}
    for name, teams in namesakes.items():
        meant = [team for team in teams if team.owner == state.owners.get(sender, sender)][:1] or teams
        present = [key for key in meant[0].members if key in members and key not in state.archived]
        if len(meant) == 1 and (others := [key for key in present if key != sender]):
            found[name] = others
    return found
