"""The owner's teams: shared instructions, and a roster in each member's prompt."""

from collections.abc import Sequence
from uuid import uuid4

import trio

from buzznode.agents import prompts
from buzznode.agents.registry import Agent
from buzznode.agents.runner import Runner
from buzznode.chat.directory import MAX_NAME_CHARACTERS, directory_of, fold_name, fold_reference
from buzznode.chat.member import Member
from buzznode.chat.teams import TOPIC, Team, TeamRecord, teams_of
from buzznode.community.community import Community
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import encode

MAX_INSTRUCTION_BYTES = 60 * 1024  # NIP-44 seals just under 64 KiB
MAX_MEMBERS = 32
_ABOUT_CHARACTERS = 200


class Teams:
    def __init__(self, runner: Runner) -> None:
        self._owner = runner.owner
        self._changes = runner.changes
        self._editing = trio.Lock()
        runner.hooks.system_sections.append(self._sections)

    def own(self, community: Community) -> list[Team]:
        return [team for team in teams_of(community) if team.owner == self._owner.pubkey]

    def named(self, community: Community, reference: str) -> Team | None:
        """One of the owner's, by name or id."""
        wanted = fold_reference(reference)
        return next((team for team in self.own(community) if wanted in (team.id, fold_name(team.name))), None)

    def find(self, community: Community, reference: str) -> Team:
        if team := self.named(community, reference):
            return team
        raise BuzzError(
            f"you have no team called {reference!r}", in_terminal="`buzznode team list` shows them"
        )

    def instructions(self, team: Team) -> str:
        """Empty for someone else's team."""
        if team.owner != self._owner.pubkey or not team.sealed_instructions:
            return ""
        return self._owner.decrypt(team.owner, team.sealed_instructions)

    def check(self, community: Community, name: str, instructions: str, team: Team | None = None) -> None:
        """Raise `BuzzError` unless a new team, or else `team`, could have this name and text."""
        if not 0 < len(name) <= MAX_NAME_CHARACTERS or name != " ".join(name.split()):
            raise BuzzError(f"a team's name has 1 to {MAX_NAME_CHARACTERS} characters, with single spaces")
        if name[0] == "@" or not name.isprintable():
            raise BuzzError("a team's name cannot begin with @ or hold invisible characters")
        if len(instructions.encode(errors="replace")) > MAX_INSTRUCTION_BYTES:
            raise BuzzError(f"a team's instructions hold at most {MAX_INSTRUCTION_BYTES // 1024} KiB")
        if team and fold_name(team.name) == fold_name(name):
            return
        if self.named(community, name):
            raise BuzzError(f"you already have a team called {name!r}")
        directory = directory_of(community)
        if any(fold_name(name) in directory.aliases(key) for key in directory.choosable()):
            raise BuzzError(f"a member is called {name!r}, so @{name} could not reach the team")

    def new_id(self) -> str:
        return f"{TOPIC}/{uuid4()}"

    async def create(
        self, community: Community, name: str, instructions: str, members: Sequence[str], team_id: str = ""
    ) -> Team:
        async with self._editing:
            self.check(community, name, instructions)
            return await self._publish(community, team_id or self.new_id(), name, instructions, members)

    async def edit(
        self,
        community: Community,
        reference: str,
        *,
        name: str | None = None,
        instructions: str | None = None,
        add: Sequence[str] = (),
        remove: Sequence[str] = (),
    ) -> Team:
        async with self._editing:
            team = self.find(community, reference)
            name = team.name if name is None else name
            instructions = self.instructions(team) if instructions is None else instructions
            self.check(community, name, instructions, team)
            members = [key for key in (*team.members, *add) if key not in remove]
            return await self._publish(community, team.id, name, instructions, members)

    async def delete(self, community: Community, reference: str) -> None:
        async with self._editing:
            await Member(community, self._owner).retract(kinds.APP_DATA, self.find(community, reference).id)
        self._changes.notify("team", community.id)

    async def _publish(
        self, community: Community, team_id: str, name: str, instructions: str, members: Sequence[str]
    ) -> Team:
        owner, members = self._owner, list(dict.fromkeys(members))
        if len(members) > MAX_MEMBERS:
            raise BuzzError(f"a team has at most {MAX_MEMBERS} members")
        for key in members:
            if community.state.owners.get(key) != owner.pubkey:
                label = directory_of(community).label(key)
                raise BuzzError(f"{label} is not one of your agents in {community.name}")
        sealed = owner.encrypt(owner.pubkey, instructions) if instructions else ""
        content = encode(TeamRecord(name, members, sealed)).decode()
        await Member(community, owner).replace(kinds.APP_DATA, team_id, [["t", TOPIC]], content)
        self._changes.notify("team", community.id)
        return self.find(community, team_id)

    def _sections(self, agent: Agent, community: Community) -> str:
        teams = (team for team in self.own(community) if agent.pubkey in team.members)
        return prompts.joined(self._section(team, agent, community) for team in teams)

    def _section(self, team: Team, agent: Agent, community: Community) -> str:
        directory = directory_of(community)
        # Agents write their own profiles, so these are quoted. The instructions are the owner's.
        roster = [
            prompts.quoted({"name": directory.label(key), "about": about[:_ABOUT_CHARACTERS]})
            for key in directory.choosable(team.members)
            if key != agent.pubkey
            for about in [directory.profile(key).about]
        ]
        lines = [f"You are in the team {prompts.quoted(team.name)}."]
        if roster:
            lines += ["Your teammates, whom you hand work to by writing @ and their name:", *roster]
        return prompts.section("team", prompts.joined(["\n".join(lines), self.instructions(team)]))
