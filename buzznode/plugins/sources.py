"""Attention sources, as a plugin writes them."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from buzznode.agents.grants import Grant
from buzznode.agents.places import place_of
from buzznode.agents.shim import shim_environment
from buzznode.attention.sources import Provider, SourceDuty
from buzznode.errors import BuzzError
from buzznode.harness.contract import Action
from buzznode.harness.supervisor import Child
from buzznode.plugins.containment import Containment
from buzznode.plugins.processes import Processes

C = TypeVar("C", bound=msgspec.Struct)
T = TypeVar("T")


class SourceRun(Generic[C]):
    """One run of one watch's source. It is of no use once `Source.run` has ended."""

    def __init__(self, duty: SourceDuty, config: C, processes: Processes) -> None:
        self.id = duty.watch.id
        self.agent = duty.agent
        self.community = duty.community.id
        self.config = config
        self.workspace = duty.workspace
        self._duty: SourceDuty | None = duty
        self._processes = processes

    def state(self, shape: type[T]) -> T | None:
        """As last saved. It outlasts restarts, and any edit that leaves the config as it is."""
        return self._live().watch.progress.state_as(shape)

    async def save(self, state: object) -> None:
        await self._live().emit("", state)

    async def emit(self, text: str, *, state: object = None) -> None:
        """Wake the agent with this text, unless it is blank or the classifier turns it down.

        It waits while earlier output is still queued, and returns once the wake is on disk. `state` is
        saved in the same transaction, so that a crash neither loses the wake nor repeats it.
        """
        await self._live().emit(text, state)

    @asynccontextmanager
    async def spawn(
        self, command: Sequence[str], *, cwd: Path | None = None, env: Mapping[str, str] | None = None
    ) -> AsyncIterator[Child]:
        """Start a declared program, whose `buzz` command acts as the agent until the block ends."""
        duty = self._live()
        runner, community = duty.runner, duty.community
        place = place_of(self.agent, community, duty.spec.channel, duty.thread, f"watch {self.id}")
        member = runner.agents.member(self.agent, community)
        grant = Grant(member, place, self.workspace, runner.wakes, hops=duty.hops)
        with runner.grants.issue(grant) as token:
            env = {
                **(env or {}),
                **shim_environment(runner.home, runner.mcp_url, token, (env or {}).get("PATH")),
            }
            async with self._processes.spawn(command, cwd=cwd or self.workspace, env=env) as child:
                try:
                    yield child
                finally:
                    runner.grants.revoke(token)  # now, since ending the process can take seconds

    def _live(self) -> SourceDuty:
        if self._duty is None:
            raise BuzzError("this run of the source has ended")
        return self._duty


@dataclass(frozen=True, kw_only=True)
class Source(Generic[C]):
    name: str  # its provider is `PLUGIN/NAME`, or this itself if it has a `/`
    description: str  # for agents, in `attention_sources`
    config: type[C]  # its `__post_init__` refuses a bad one by raising `ValueError` or `BuzzError`
    example: dict[str, Any]
    #: Returning completes the watch. After an error it is run again, less and less often.
    run: Callable[[SourceRun[C]], Awaitable[None]]
    #: Gets the config and the workspace, and says what an agent under `ask` needs the owner's leave for.
    action: Callable[[C, Path], Action | None] = lambda config, workspace: None


def provider_of(
    source: Source[C], containment: Containment, processes: Processes, *, is_bundled: bool
) -> Provider:
    name = source.name if "/" in source.name else f"{containment.plugin}/{source.name}"
    what = f"the source {name}"

    def check(config: dict[str, Any]) -> C:
        with containment.faults(what):
            try:
                return msgspec.convert(config, source.config)
            except msgspec.ValidationError as error:
                raise BuzzError(error) from None

    def action(config: dict[str, Any], workspace: Path) -> Action | None:
        with containment.faults(what):
            return source.action(check(config), workspace)

    async def run(duty: SourceDuty) -> None:
        handle = SourceRun(duty, check(duty.spec.config), processes)
        try:
            await containment.call(what, partial(source.run, handle))
        finally:
            handle._duty = None

    return Provider(
        name=name,
        description=source.description,
        example=msgspec.to_builtins(source.example),
        is_bundled=is_bundled,
        check=check,
        action=action,
        run=run,
    )
