"""The owner's agents on this node: their keys, settings and communities."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import trio
from msgspec.structs import replace

from buzznode.agents.changes import Changes
from buzznode.agents.config import AgentConfig, DeviceSettings
from buzznode.chat.directory import fold_name, fold_reference
from buzznode.chat.member import Member
from buzznode.community.communities import Communities
from buzznode.community.community import Community
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.harness.launcher import Launcher
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, Tag, encode
from buzznode.nostr.nip19 import parse_pubkey
from buzznode.store.database import Connection, Database
from buzznode.store.keys import Keys
from buzznode.store.settings import put_setting, read_setting

PARALLEL_TURNS = 8  # for each agent, in the mention lane


class Agent(msgspec.Struct, frozen=True):
    pubkey: str
    config: AgentConfig
    attestation: Tag
    communities: dict[str, int] = {}  # id -> the `seq` after which its mentions count
    leaving: dict[str, int] = {}  # id -> the `seq` at which it began to leave. It no longer runs there.
    deleting: bool = False


class Agents:
    def __init__(
        self,
        db: Database,
        keys: Keys,
        owner: Signer,
        communities: Communities,
        launcher: Launcher,
        changes: Changes,
    ) -> None:
        self.device = read_setting(db, "agents", DeviceSettings) or DeviceSettings()
        self._db = db
        self._keys = keys
        self._owner = owner
        self._communities = communities
        self._launcher = launcher
        self._changes = changes
        self._editing = trio.Lock()
        stored = (msgspec.json.decode(json, type=Agent) for (json,) in db.rows("SELECT json FROM agents"))
        self._agents = {agent.pubkey: agent for agent in stored}

    def __iter__(self) -> Iterator[Agent]:
        return iter(list(self._agents.values()))

    def get(self, pubkey: str) -> Agent | None:
        return self._agents.get(pubkey)

    def find(self, reference: str) -> Agent:
        """By name, hex key or npub."""
        wanted, pubkey = fold_reference(reference), parse_pubkey(reference)
        for agent in self:
            if agent.pubkey == pubkey or wanted in map(
                fold_name, (agent.config.name, agent.config.display_name)
            ):
                return agent
        raise BuzzError(
            f"you have no agent called {reference!r}", in_terminal="`buzznode agent list` shows them"
        )

    def communities_of(self, agent: Agent) -> list[Community]:
        """Those that are open on this node."""
        return list(filter(None, map(self._communities.get, agent.communities)))

    def member(self, agent: Agent, community: Community) -> Member:
        return Member(community, self._keys.signer(agent.pubkey), agent.attestation)

    def api_key(self, agent: Agent) -> str | None:
        return self._keys.secret(f"api-key:{agent.pubkey}")

    def record(self, agent: Agent, community: Community) -> Event | None:
        """The owner's public record of the agent, which names its home."""
        stored = community.log.current(self._owner.pubkey, kinds.AGENT_RECORD, agent.pubkey)
        return stored.event if stored else None

    def runs_here(self, agent: Agent, community: Community) -> bool:
        """Only the node that the owner's record names may run an agent. A node goes by its relay key."""
        if community.id in agent.leaving:
            return False
        record = self.record(agent, community)
        return record is not None and record.tag("home") == community.relay.pubkey

    async def create(
        self, community: Community, config: AgentConfig, *, api_key: str = "", signer: Signer | None = None
    ) -> Agent:
        """`signer` is an identity that the agent already has. Otherwise it gets a new one."""
        agent = await self.add(community, config, signer or Signer(), api_key)
        async with self._editing:
            await self.announce(self.find(agent.pubkey), community, claim=True)
        return agent

    async def add(
        self, community: Community, config: AgentConfig, signer: Signer, api_key: str = ""
    ) -> Agent:
        """Save an agent without making this node its home."""
        self.check_may_join(community)
        async with self._editing:
            attestation = self._owner.attest(signer.pubkey)
            agent = Agent(signer.pubkey, config, attestation, {community.id: community.log.head})
            self.check(config, agent.pubkey)
            await self._save(agent, api_key, signer)
        return agent

    async def edit(self, pubkey: str, settings: Mapping[str, Any], *, api_key: str | None = None) -> Agent:
        """Change these fields of its `AgentConfig`. An empty `api_key` removes the saved one."""
        async with self._editing:
            agent = self.find(pubkey)
            config = agent.config.changed(settings)
            if agent.deleting and config != agent.config:
                raise BuzzError(
                    f"{agent.config.name} is being deleted", in_terminal="`buzznode agent delete` finishes it"
                )
            if replace(config, stopped=agent.config.stopped) != agent.config:  # stopping must always work
                self.check(config, agent.pubkey)
            agent = replace(agent, config=config)
            await self._save(agent, api_key)
            for community in self.communities_of(agent):
                await self.announce(agent, community)
        return agent

    async def set_membership(self, pubkey: str, community: Community, since_seq: int | None) -> Agent:
        """Start following a community's log from `since_seq`, or with `None`, stop."""
        async with self._editing:
            agent = self.find(pubkey)
            others = {key: seq for key, seq in agent.communities.items() if key != community.id}
            joined = {} if since_seq is None else {community.id: since_seq}
            leaving = {key: seq for key, seq in agent.leaving.items() if key != community.id}
            agent = replace(agent, communities=others | joined, leaving=leaving)
            await self._save(agent)
        return agent

    async def mark_leaving(self, pubkey: str, community: Community | None) -> Agent:
        """Stop it in one community, or with `None`, everywhere and for good. It keeps its key."""
        async with self._editing:
            agent = self.find(pubkey)
            left = [community] if community else self.communities_of(agent)
            agent = replace(agent, leaving={each.id: each.log.head for each in left} | agent.leaving)
            if community is None:
                agent = replace(agent, config=replace(agent.config, stopped=True), deleting=True)
            await self._save(agent)
        return agent

    async def erase(self, pubkey: str) -> None:
        """Forget an agent, and its key for good."""

        def erase(db: Connection) -> None:
            db.execute("DELETE FROM agents WHERE pubkey = ?", (pubkey,))
            db.execute("DELETE FROM conversations WHERE agent = ?", (pubkey,))
            db.execute("DELETE FROM approval_rules WHERE agent = ?", (pubkey,))
            self._keys.put_secret(db, f"api-key:{pubkey}", "")
            self._keys.erase(db, pubkey)

        async with self._editing:
            await self._db.write(erase)
            self._agents.pop(pubkey, None)
        self._changes.notify("agent", pubkey)

    async def set_device(self, settings: DeviceSettings) -> None:
        await self._db.write(lambda db: put_setting(db, "agents", settings))
        self.device = settings
        self._changes.notify("agent", "")

    async def announce(self, agent: Agent, community: Community, *, claim: bool = False) -> None:
        """Bring its profile and the owner's record of it up to date. `claim` makes this node its home."""
        config, stored = agent.config, self.record(agent, community)
        if not (claim or self.runs_here(agent, community)) or not community.state.admits(self._owner.pubkey):
            return
        profile = {"name": config.name, "display_name": config.display_name, "about": config.about or None}
        await self.member(agent, community).update_profile(**profile, bot=True)
        record = {"name": config.display_name, "parallelism": PARALLEL_TURNS, "respond_to": config.respond_to}
        if config.respond_to == "allowlist":
            record["respond_to_allowlist"] = config.allowlist
        content, home = encode(record).decode(), community.relay.pubkey
        if stored is None or (stored.content, stored.tag("home")) != (content, home):
            owner = Member(community, self._owner)
            await owner.replace(kinds.AGENT_RECORD, agent.pubkey, [["home", home]], content)

    async def finish_announcing(self) -> None:
        """Publish what a node that was killed had saved and not yet said."""
        for agent in self:
            for community in self.communities_of(agent):
                never_said = not community.log.db.rows(
                    "SELECT 1 FROM events WHERE author = ? AND kind = ? AND address = ?",
                    *(community.log.names.number(self._owner.pubkey), kinds.AGENT_RECORD, agent.pubkey),
                )
                if never_said and community.id not in agent.leaving:
                    await self.announce(agent, community, claim=True)

    def check_may_join(self, community: Community) -> None:
        if self._owner.pubkey not in community.state.roster:
            raise BuzzError(f"you are not a member of {community.name}, so your agents cannot be")

    def check(self, config: AgentConfig, pubkey: str = "") -> None:
        """Raise `BuzzError` unless these settings could be saved for this agent, or for a new one."""
        config.check()
        kind = self._launcher.types.get(config.type)
        if kind is None:
            raise BuzzError(f"there is no agent type {config.type!r}; use {', '.join(self._launcher.types)}")
        if kind.asks is False and config.permissions != "trusted":
            raise BuzzError(
                f"{kind.title} never asks before it acts, so it has to be trusted",
                in_terminal="pass --permissions trusted",
            )
        if config.workspace and not (
            Path(config.workspace).is_absolute() and Path(config.workspace).is_dir()
        ):
            raise BuzzError(f"the workspace {config.workspace} is not the full path of a folder")
        if any(a.pubkey != pubkey and fold_name(a.config.name) == fold_name(config.name) for a in self):
            raise BuzzError(f"you already have an agent called {config.name!r}")

    async def _save(self, agent: Agent, api_key: str | None = None, signer: Signer | None = None) -> None:
        def save(db: Connection) -> None:
            db.execute(
                "INSERT INTO agents VALUES (?, ?) ON CONFLICT DO UPDATE SET json = excluded.json",
                (agent.pubkey, encode(agent)),
            )
            if signer:
                self._keys.put(db, signer)
            if api_key is not None:
                self._keys.put_secret(db, f"api-key:{agent.pubkey}", api_key)

        await self._db.write(save)
        self._agents[agent.pubkey] = agent
        self._changes.notify("agent", agent.pubkey)
