"""Making a pack's agents, channels and team. Installing it again updates them, or finishes the job."""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from buzznode.agents.config import config_from
from buzznode.agents.life.pictures import set_square_picture
from buzznode.agents.registry import Agent
from buzznode.agents.rules import Rule
from buzznode.agents.runtime import Runtime
from buzznode.agents.sharing.definition import Choices, Offer, settings_for
from buzznode.agents.sharing.packs.contents import Contents
from buzznode.agents.sharing.packs.resolution import Pack, Persona
from buzznode.agents.sharing.packs.shelf import Installed, Shelf
from buzznode.agents.sharing.text_rules import tidy
from buzznode.agents.teams import Teams
from buzznode.chat import channels
from buzznode.chat.directory import fold_name
from buzznode.chat.member import Member
from buzznode.community.state import Channel
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.nostr import kinds

STARTER = Path(__file__).with_name("starter")
#: What a later version of a pack may change. The rest has become the owner's.
_UPDATED = ("instructions", "about")


class Step(NamedTuple):
    persona: Persona
    settings: dict[str, Any]
    existing: Agent | None


class Installation:
    """Making one checks it, and raises `BuzzError` before anything is created."""

    def __init__(
        self,
        runtime: Runtime,
        shelf: Shelf,
        teams: Teams,
        owner: Member,
        pack: Pack,
        choices: dict[str, Choices],
    ) -> None:
        """`choices` are by persona. Those under `*` are for the rest."""
        self._agents, self._shelf, self._teams = runtime.agents, shelf, teams
        self._owner, self._pack = owner, pack
        if pack.errors:
            raise BuzzError("the pack cannot be installed:\n" + "\n".join(pack.errors))
        if unknown := choices.keys() - {"*", *(persona.name for persona in pack.personas)}:
            raise BuzzError(f"the pack has no persona named {min(unknown)!r}")
        self._before = shelf.installed.get(pack.id) or Installed(pack, {})
        self.steps = [
            self._step(persona, choices.get(persona.name) or choices.get("*", Choices()))
            for persona in pack.personas
            if not self._lives_elsewhere(persona)
        ]
        names = [fold_name(name) for name in (pack.name, *(step.settings["name"] for step in self.steps))]
        if len(set(names[1:])) < len(self.steps):
            raise BuzzError("two of the pack's agents would have the same name")
        # A pack of one agent often has that agent's name, which `@` must keep meaning.
        self._team = teams.named(owner.community, self._before.team) if self._before.team else None
        self.team_name = self._team.name if self._team else pack.name + " team" * (names[0] in names[1:])
        teams.check(owner.community, self.team_name, pack.instructions, self._team)
        wanted = {fold_name(name): name for persona in pack.personas for name in persona.channels}
        self.new_channels = [name for name in wanted.values() if self._channel(name) is None]

    async def run(self, contents: Contents, also_join: list[Channel], *, accept: bool) -> list[Agent]:
        owner, pack, before = self._owner, self._pack, self._before
        signers = {step.persona.name: Signer() for step in self.steps if step.existing is None}
        keys = before.agents | {name: signer.pubkey for name, signer in signers.items()}
        accepted = accept or (before.accepted and before.pack.digest == pack.digest)
        # First, so that after a crash the same command knows which agents are this pack's.
        installed = Installed(pack, keys, self._team.id if self._team else self._teams.new_id(), accepted)
        await self._shelf.put(installed, contents)
        for name in self.new_channels:
            await channels.create(owner, name)
        agents = [await self._make(step, signers, contents, also_join) for step in self.steps]
        members = [agent.pubkey for agent in agents]
        if self._team:
            await self._teams.edit(
                owner.community, self._team.id, instructions=pack.instructions, add=members
            )
        else:
            await self._teams.create(
                owner.community, self.team_name, pack.instructions, members, installed.team
            )
        return agents

    def _lives_elsewhere(self, persona: Persona) -> bool:
        """Whether its agent stayed behind when another brought the pack to this node."""
        key, owner = self._before.agents.get(persona.name), self._owner
        if key is None or self._agents.get(key):
            return False
        return owner.community.log.current(owner.pubkey, kinds.AGENT_RECORD, key) is not None

    def _step(self, persona: Persona, choices: Choices) -> Step:
        existing = self._agents.get(self._before.agents.get(persona.name, ""))
        if existing:
            if self._owner.community.id not in existing.communities.keys() - existing.leaving:
                raise BuzzError(
                    f"{existing.config.name} is from this pack",
                    in_terminal="`buzznode agent join` brings it here",
                )
            choices = replace(choices, type=existing.config.type)
        settings = settings_for(Offer(definition=persona.definition, about=persona.about), choices)
        if existing:
            settings = msgspec.to_builtins(existing.config) | {name: settings[name] for name in _UPDATED}
        elif settings["type"] == "local":
            settings["options"] |= persona.local_options
        self._agents.check(config_from(settings), existing.pubkey if existing else "")
        return Step(persona, settings, existing)

    async def _make(
        self, step: Step, signers: dict[str, Signer], contents: Contents, also_join: list[Channel]
    ) -> Agent:
        persona, owner = step.persona, self._owner
        subscribed = list(filter(None, map(self._channel, persona.channels)))
        settings = step.settings | {"rules": msgspec.to_builtins(_rules(persona, subscribed))}
        if step.existing:
            agent = await self._agents.edit(step.existing.pubkey, settings)
        else:
            agent = await self._agents.create(
                owner.community, config_from(settings), signer=signers[persona.name]
            )
        for channel in {each.id: each for each in (*subscribed, *also_join)}.values():
            if agent.pubkey not in channel.members:
                await channels.add_member(owner, channel, agent.pubkey)
        member = self._agents.member(agent, owner.community)
        if not member.directory.profile(agent.pubkey).picture:
            if persona.avatar:
                await set_square_picture(member, contents.read(persona.avatar))
            elif persona.definition.picture:
                await member.update_profile(picture=persona.definition.picture)
        return agent

    def _channel(self, name: str) -> Channel | None:
        """A pack must not be a way into a private channel that happens to have the right name."""
        for channel in self._owner.channels():
            if fold_name(channel.name) == fold_name(name) and channel.is_open:
                if channel.archived:
                    raise BuzzError(f"the pack subscribes to {channel.name}, which is archived")
                return channel
        return None


def _rules(persona: Persona, subscribed: list[Channel]) -> list[Rule]:
    """Mentions count anywhere, and the other triggers in the channels that it subscribes to."""
    triggers, within = persona.triggers, tuple(channel.id for channel in subscribed)
    rules = []
    if within and triggers.all_messages:
        rules.append(Rule("every message", within))
    elif within:
        for keyword in dict.fromkeys(filter(None, (tidy(word).lower() for word in triggers.keywords))):
            literal = keyword.replace("\\", "\\\\").replace('"', '\\"')
            test = f'str_contains(str_to_lowercase(content), "{literal}")'
            rules.append(Rule(f"keyword {keyword}", within, filter=test))
    if triggers.mentions:
        return [Rule("mention", require_mention=True), *rules] if rules else []
    return rules or [Rule("nothing", filter="false")]  # with no rules at all, it would follow mentions
