"""One agent's conversation in one place: its process, started on demand and stopped when idle."""

import shutil
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from hashlib import sha256
from math import inf
from pathlib import Path
from typing import Any, cast

import msgspec
import trio
from msgspec.structs import replace

from buzznode.agents import prompts
from buzznode.agents.config import TypeDefaults
from buzznode.agents.grants import Grant
from buzznode.agents.memory import Memory
from buzznode.agents.places import Place
from buzznode.agents.registry import Agent
from buzznode.agents.runtime import Runtime
from buzznode.agents.shim import shim_environment
from buzznode.community.community import Community
from buzznode.harness.contract import Action, Listener, Session, SessionSpec
from buzznode.home import Home
from buzznode.nostr.event import encode
from buzznode.store.background import write_soon
from buzznode.tasks import contained

IDLE_SECONDS = 15 * 60
_TRACKED_THREADS = 200


class _Saved(msgspec.Struct):
    session: str | None = None
    persona: str = ""  # a digest: a harness keeps the system prompt that a session began with
    seen: dict[str, int] = {}  # thread root, or "" for the top level -> the last `seq` shown


def state_dir_of(home: Home, conversation: str) -> Path:
    return home.sessions / sha256(conversation.encode()).hexdigest()[:24]


class Conversation:
    def __init__(
        self, runtime: Runtime, agent: str, community: Community, key: str, nursery: trio.Nursery
    ) -> None:
        self.key = key
        self.agent = agent
        self.community = community
        self.listener: Listener | None = None  # the running turn
        self.session: Session | None = None
        self.grant: Grant | None = None
        self.idle_since = trio.current_time()
        self._runtime = runtime
        self._nursery = nursery
        stored = runtime.db.value("SELECT json FROM conversations WHERE key = ?", key)
        self._saved = msgspec.json.decode(stored, type=_Saved) if stored else _Saved()
        self._state_dir = state_dir_of(runtime.home, key)
        self._opened_with: object = None
        self._lifetime = trio.CancelScope()
        self._process = trio.Semaphore(1)  # held from a process's start until its whole tree is gone

    @property
    def has_process(self) -> bool:
        return not self._process.value

    @property
    def has_history(self) -> bool:
        return self._saved.session is not None

    async def open(self, agent: Agent, place: Place) -> tuple[Session, Grant]:
        """The session, as the agent's settings now want it. It stays open until `rest`."""
        self._lifetime.deadline = inf
        runtime = self._runtime
        root = place.root if place.scope == "thread" else None
        workspace = await runtime.folders.workspace(agent, self.community.id, place.channel, root)
        spec = self._spec(agent, workspace)
        opened_with = (spec, runtime.hooks.tools_version())
        if self.session is None or self._opened_with != opened_with or self._lifetime.cancel_called:
            self.close()
            self._lifetime = trio.CancelScope()  # from now, so that `close` also ends one that is starting
            grant = Grant(runtime.agents.member(agent, self.community), place, workspace, runtime.wakes)
            session = await self._nursery.start(self._host, spec, grant, self._lifetime)
            self._opened_with = opened_with
            return cast(Session, session), grant
        assert self.grant
        self.grant.place = place
        return self.session, self.grant

    def rest(self) -> None:
        self.idle_since = trio.current_time()
        self._lifetime.deadline = self.idle_since + IDLE_SECONDS

    def close(self) -> None:
        """End the process. The next turn reloads the conversation."""
        self._lifetime.cancel()

    async def forget(self) -> None:
        """End the process, and have the next turn begin afresh."""
        self.close()
        # With no wait before this, or the next turn's process could get in first and hold it while idle.
        with trio.CancelScope(shield=True):
            async with self._process:
                self._saved = _Saved()
                await self._runtime.db.execute("DELETE FROM conversations WHERE key = ?", self.key)
                await trio.to_thread.run_sync(shutil.rmtree, self._state_dir, True)
        self._runtime.changes.notify("conversation", self.key)

    def seen(self, place: Place) -> int | None:
        return self._saved.seen.get(place.root or "")

    def note_seen(self, place: Place, seq: int) -> None:
        seen = self._saved.seen
        seen[place.root or ""] = max(seq, seen.pop(place.root or "", 0))
        self._saved.seen = dict(list(seen.items())[-_TRACKED_THREADS:])
        self._save()

    def on_update(self, update: dict[str, Any]) -> None:
        if self.listener:
            self.listener.on_update(update)

    async def permit(self, action: Action) -> bool:
        return self.listener is not None and await self.listener.permit(action)

    def _spec(self, agent: Agent, workspace: Path) -> SessionSpec:
        """All that would call for a new process if it changed."""
        runtime, config = self._runtime, agent.config
        defaults = runtime.agents.device.defaults.get(config.type, TypeDefaults())
        extra = [section(agent, self.community) for section in runtime.hooks.system_sections]
        spec = SessionSpec(
            type=config.type,
            command=config.command,
            cwd=workspace,
            state_dir=self._state_dir,
            system_prompt=prompts.persona(agent, runtime.owner.pubkey, workspace, extra),
            mcp_url=runtime.mcp_url,
            mcp_token="",
            trusted=config.permissions == "trusted",
            model=config.model or defaults.model or None,
            thinking=config.thinking or defaults.thinking or None,
            options=config.options,
            api_key=runtime.agents.api_key(agent),
        )
        for adjust in runtime.hooks.sessions:
            spec = adjust(agent, spec)
        return spec

    async def _host(
        self,
        spec: SessionSpec,
        grant: Grant,
        lifetime: trio.CancelScope,
        task_status: trio.TaskStatus[Session],
    ) -> None:
        """A failure to start is the caller's. After that, nobody would catch one."""
        try:
            with ExitStack() as once_started:
                async with self._running(spec, grant) as session:
                    once_started.enter_context(contained("ending an agent's process"))
                    task_status.started(session)
                    with lifetime:
                        await session.wait_closed()
        finally:
            self._runtime.changes.notify("conversation", self.key)

    @asynccontextmanager
    async def _running(self, spec: SessionSpec, grant: Grant) -> AsyncIterator[Session]:
        runtime = self._runtime
        persona = sha256(encode([spec.type, spec.command, spec.system_prompt])).hexdigest()
        core = prompts.core_memory(Memory(grant.member, runtime.owner.pubkey))
        async with self._process:
            with runtime.grants.issue(grant) as token:
                spec = replace(
                    spec,
                    system_prompt=prompts.joined([spec.system_prompt, core]),
                    mcp_token=token,
                    env=spec.env | shim_environment(runtime.home, runtime.mcp_url, token, path=""),
                    resume_id=self._saved.session if self._saved.persona == persona else None,
                )
                async with runtime.launcher.open(spec, self) as session:
                    if not session.resumed:
                        self._saved = _Saved(session.id, persona)
                        self._save()
                    self.session, self.grant = session, grant
                    try:
                        yield session
                    finally:
                        self.session = self.grant = None

    def _save(self) -> None:
        sql = "INSERT OR REPLACE INTO conversations VALUES (?, ?, ?)"
        write_soon(self._runtime.db, sql, self.key, self.agent, encode(self._saved))
