"""Source watches: running a provider, delivering what it emits, and starting it again when it fails."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any

import msgspec
import trio
from msgspec.structs import replace

from buzznode.agents.prompts import clipped
from buzznode.agents.registry import Agent
from buzznode.attention.book import Progress, Watch
from buzznode.attention.classifier import INPUT_CHARACTERS, Classifier
from buzznode.attention.delivery import Delivery, Verdict
from buzznode.attention.duty import Assignment, Duty
from buzznode.attention.objects import SourceWatch
from buzznode.errors import BuzzError
from buzznode.harness.contract import Action

MAX_OUTPUT_CHARACTERS = 65_536
MAX_WAITING_WAKES = 2  # past these `emit` waits, so that a provider gathers more into each
RESTART_SECONDS = (60, 300, 1200, 3600)  # after so many failures in a row; one more, and it is given up
STEADY_SECONDS = 600  # a run this long was not failing in a row
_KEPT_LINES, _KEPT_CHARACTERS = 40, 16_384


@dataclass(frozen=True, kw_only=True)
class Provider:
    """Its functions raise nothing but `BuzzError`."""

    name: str
    description: str
    example: dict[str, Any]
    is_bundled: bool
    check: Callable[[dict[str, Any]], object]
    action: Callable[[dict[str, Any], Path], Action | None]  # what it needs the owner's leave for
    run: Callable[["SourceDuty"], Awaitable[None]]


class SourceDuty(Duty):
    WAITS_BEHIND = ("budget", "hops")
    workspace: Path  # known once it runs

    def __init__(
        self,
        assignment: Assignment,
        spec: SourceWatch,
        classifier: Classifier,
        provider: Provider,
        agent: Agent,
    ) -> None:
        super().__init__(assignment)
        self.spec = spec
        self.provider = provider
        self.agent = agent
        self._classifier = classifier
        self._emitting = trio.StrictFIFOLock()

    @property
    def hops(self) -> int:
        """Of its wakes: one more than the turn that started it, until the owner lets the chain go on."""
        last = self.last_wake()
        return last.hops if last else self.watch.progress.hops

    async def run(self) -> None:
        while not self.watch.progress.completed:
            if self.watch.progress.failures > len(RESTART_SECONDS):
                self.set_condition("It failed too often, and stays stopped until it is enabled again.")
                return
            await self.until_deliverable()
            started = inf
            try:
                if not await self._prepare():
                    return
                self.set_condition("")
                started = trio.current_time()
                await self.provider.run(self)
            except BuzzError as error:
                await self._recover(str(error), was_steady=trio.current_time() - started >= STEADY_SECONDS)
            else:
                await self.save(completed=True, failures=0, error="")
        await self.retire()

    async def emit(self, text: str, state: object = None) -> None:
        """Return once the turn is queued on disk, with `state` if there is one."""
        changes: dict[str, Any] = {} if state is None else {"state": msgspec.to_builtins(state)}
        text = clipped(text.encode(errors="replace").decode(), MAX_OUTPUT_CHARACTERS)
        async with self._emitting:
            verdict = await self._classify(text)
            if text.strip():
                lines = (self.watch.progress.output.splitlines() + text.splitlines())[-_KEPT_LINES:]
                changes["output"] = "\n".join(lines)[-_KEPT_CHARACTERS:]
            if text.strip() and (verdict is None or verdict.passes):
                is_paused = self.hops >= self.runner.agents.device.hop_limit
                await self.until_room(1 if is_paused else MAX_WAITING_WAKES)
                await self.until_deliverable()
                await self.deliver(Delivery(output=text, verdict=verdict), hops=self.hops, **changes)
            elif changes:
                await self.save(**changes)

    async def _classify(self, text: str) -> Verdict | None:
        if not (self.spec.classifier and text.strip()):
            return None
        if len(text) > INPUT_CHARACTERS:  # judging a part could drop what matters in the rest
            return Verdict(unchecked="the output is too long for the classifier")
        subject = {"source": {"provider": self.spec.provider, "text": text}}
        return await self._classifier.ask(self.spec.classifier, subject)

    async def _prepare(self) -> bool:
        """False if the owner says no, which disables the watch."""
        root = self.thread if self.agent.config.scope == "thread" else None
        folders = self.runner.folders
        self.workspace = await folders.workspace(self.agent, self.community.id, self.spec.channel, root)
        action = self.provider.action(self.spec.config, self.workspace)
        if action is None or self.agent.config.permissions == "trusted":
            return True
        subject = f"{action.cwd}\n{action.command}"
        if self.watch.progress.approved == subject:
            return True
        self.set_condition("It waits for the owner's approval.")
        if await self._ask_owner(action):
            await self.save(approved=subject)
            return True
        await self._disable("The owner did not allow it to run, so it has been disabled.")
        return False

    async def _ask_owner(self, action: Action) -> bool:
        approvals, watch = self.runner.approvals, self.watch
        for stale in approvals.waiting():  # asked by a node that was killed
            if (stale.state, stale.agent, stale.watch) == ("expired", watch.agent, watch.id):
                await approvals.decide(stale.id, allow=False)
        # A request is shown with a wake, and the agent's latest is as a rule the one that made this watch.
        wake = next(iter(self.runner.wakes.latest(1, watch.agent)), None)
        if wake is None or wake.community != watch.community:
            wake = self.new_wake(Delivery(notice="Its source needs the owner's approval."))
            wake.state, wake.reason = "silent", "This took no turn."
            await self.runner.wakes.add([wake])
        return await approvals.ask(wake, self.workspace, action, watch=watch.id)

    async def _disable(self, notice: str) -> None:
        async with self.book.editing:
            # It takes on the new revision first, or saving that would end it before the agent is told.
            progress = Progress(error=notice, state=self.watch.progress.state)
            self.watch = Watch(*self.watch.key, replace(self.spec, enabled=False), progress)
            self.condition = ""
            await self.book.put(self.watch)
            await self.deliver(Delivery(notice=notice))

    async def _recover(self, error: str, *, was_steady: bool) -> None:
        """The agent hears of the first failure in a row, and of the last."""
        failures = 1 if was_steady else self.watch.progress.failures + 1
        error = clipped(error, MAX_OUTPUT_CHARACTERS)
        changes: dict[str, Any] = {"failures": failures, "error": error[:1000]}
        if failures > len(RESTART_SECONDS):
            notice = f"The source failed {failures} times in a row, and stays stopped until `watch_enable`."
            await self.deliver(Delivery(notice=notice, output=error), hops=self.hops, **changes)
            return
        wait = RESTART_SECONDS[failures - 1]
        self.set_condition(f"It failed, and is started again {wait} seconds later.")
        if failures == 1:
            notice = (
                f"The source failed. It is started again in {wait} seconds, unless you disable or remove it."
            )
            await self.deliver(Delivery(notice=notice, output=error), hops=self.hops, **changes)
        else:
            await self.save(**changes)
        await trio.sleep(wait)
