"""Starting agents: the harness's front door."""

import os
import shlex
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import trio

from buzznode.harness.adapter import AgentType, Launch
from buzznode.harness.choices import MODEL, THINKING
from buzznode.harness.connection import Connection
from buzznode.harness.contract import (
    Action,
    AgentError,
    Listener,
    Missing,
    Readiness,
    Session,
    SessionSpec,
    SignedOut,
)
from buzznode.harness.discovery import Finder
from buzznode.harness.install import install
from buzznode.harness.session import AcpSession
from buzznode.harness.supervisor import CannotStart, Supervisor
from buzznode.harness.types import bundled_types
from buzznode.harness.wire import Json
from buzznode.home import Home

_PUT_RIGHT = "Correct the agent's command or options, and check again."


class _Unattended:
    def on_update(self, update: Json) -> None:
        pass

    async def permit(self, action: Action) -> bool:
        return False


class Launcher:
    def __init__(self, home: Home) -> None:
        self.types: dict[str, AgentType] = {kind.key: kind for kind in bundled_types()}
        self.supervisor = Supervisor(home)
        self._finder = Finder(home, self.supervisor)

    @asynccontextmanager
    async def open(self, spec: SessionSpec, listener: Listener) -> AsyncIterator[Session]:
        """One conversation in a process of its own. Leaving the block ends the whole process tree.

        Raises `AgentError`.
        """
        kind = self._type(spec.type)
        if kind.asks is False and not spec.trusted:
            raise AgentError(
                f"{kind.title} never asks before it acts, so it runs only with permissions `trusted`."
            )
        found = await self._finder.find(kind, spec.command)
        async with self._session(kind, found, spec, listener) as session:
            yield session

    async def check(
        self,
        type_key: str,
        *,
        command: tuple[str, ...] = (),
        options: dict[str, str] | None = None,
        api_key: str | None = None,
    ) -> Readiness:
        """Start the agent in an empty folder and open a session, which calls no model."""
        kind = self._type(type_key)
        try:
            found = await self._finder.find(kind, command)
            with tempfile.TemporaryDirectory(prefix="buzznode-check-") as folder:
                spec = SessionSpec(
                    type=type_key,
                    cwd=Path(folder),
                    state_dir=Path(folder, "state"),
                    system_prompt="",
                    mcp_url="",
                    mcp_token="",
                    options=options or {},
                    api_key=api_key,
                )
                async with self._session(kind, found, spec, _Unattended()) as session:
                    await session.check_sign_in()
        except Missing as error:
            return Readiness(state="missing", found=error.cause, fix=error.fix)
        except SignedOut as error:
            return Readiness(state="signed_out", found=error.cause, fix=error.fix)
        except AgentError as error:
            setup = f"Run `buzznode agent setup {kind.key}` to install the tested version."
            return Readiness(state="broken", found=str(error), fix=setup if kind.packages else _PUT_RIGHT)
        return Readiness(
            state="ready",
            found=f"{kind.title} runs as {shlex.join(found.command)}.",
            models=session.choices.values(MODEL),
            thinking=session.choices.values(THINKING),
        )

    async def is_installed(self, kind: AgentType) -> bool:
        try:
            await self._finder.find(kind)
        except Missing:
            return False
        return True

    async def setup(self, type_key: str, archive: Path | None = None) -> Path:
        """Install the type's tested adapter in the home, from npm or `archive`, and return its program."""
        return await install(self._type(type_key), archive, self._finder, self.supervisor)

    async def sign_in_launch(self, type_key: str) -> Launch:
        """The type's own sign-in, by the full path of its program, which may not be on the owner's PATH."""
        kind = self._type(type_key)
        if not kind.sign_in_arguments:
            raise AgentError(f"{kind.title} has no sign-in that buzznode knows. {kind.sign_in}")
        found = await self._finder.find(kind)
        return Launch((found.command[0], *kind.sign_in_arguments), found.env)

    def _type(self, key: str) -> AgentType:
        if key not in self.types:
            raise AgentError(f"There is no agent type {key!r}. The types are: {', '.join(self.types)}.")
        return self.types[key]

    @asynccontextmanager
    async def _session(
        self, kind: AgentType, found: Launch, spec: SessionSpec, listener: Listener
    ) -> AsyncIterator[AcpSession]:
        if not spec.cwd.is_dir():
            raise AgentError(f"The workspace {spec.cwd} is not a folder. Create it, or choose another.")
        adapter = kind.adapter(spec)
        async with AsyncExitStack() as stack:
            try:
                spec.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
                launch = adapter.launch(Launch(found.command, _merged(found.env, spec.env)))
                spawning = self.supervisor.spawn(launch.command, cwd=spec.cwd, env=launch.env)
                connection = Connection(await stack.enter_async_context(spawning))
            except (OSError, CannotStart) as error:
                raise AgentError(f"{kind.title} could not start. {error}") from None
            nursery = await stack.enter_async_context(_shielded_background())
            try:
                session = AcpSession(kind, adapter, connection, listener, nursery)
                await session.start()
                yield session
            finally:
                await connection.close("was stopped.")


@asynccontextmanager
async def _shielded_background() -> AsyncIterator[trio.Nursery]:
    """A nursery that wraps no error of the block's in a group, and whose tasks run until the block ends.

    They outlast a cancellation, so that a caller that shields its cleanup still has a working session.
    """

    async def host(task_status: trio.TaskStatus[trio.Nursery]) -> None:
        async with trio.open_nursery() as inner:
            inner.cancel_scope.shield = True
            task_status.started(inner)
            await trio.sleep_forever()

    failure = None
    async with trio.open_nursery() as outer:
        with trio.CancelScope(shield=True):
            nursery = await outer.start(host)
        assert isinstance(nursery, trio.Nursery)
        try:
            yield nursery
        except BaseException as error:
            failure = error
        nursery.cancel_scope.cancel()
        outer.cancel_scope.shield = True
    if failure:
        raise failure


def _merged(found: Mapping[str, str], wanted: Mapping[str, str]) -> dict[str, str]:
    """A session's PATH goes ahead of the one that found the agent, which it still needs."""
    return {**found, **wanted, "PATH": os.pathsep.join(filter(None, (wanted.get("PATH"), found["PATH"])))}
