"""One revision of a watch at work: what timers, event watches and sources have in common."""

import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import trio
from msgspec.structs import replace

from buzznode.agents.runner import Runner
from buzznode.agents.wakes import Hold, Wake
from buzznode.attention.address import obstacle
from buzznode.attention.book import Book, Progress, Watch, put_progress
from buzznode.attention.delivery import SOURCE, Delivery
from buzznode.community.community import Community
from buzznode.nostr.event import encode
from buzznode.nostr.threads import root_of

SUCCESSES = ("answered", "silent")


class Assignment(NamedTuple):
    runner: Runner
    book: Book
    community: Community
    watch: Watch


class Duty:
    WAITS_BEHIND: tuple[Hold, ...] = ("budget",)

    def __init__(self, assignment: Assignment) -> None:
        self.runner, self.book, self.community, self.watch = assignment
        self.scope = trio.CancelScope()
        self.condition = ""  # what it waits for, or what went wrong, if that is worth telling
        self._open: dict[int, Wake] = {}
        self._nudged = trio.Event()

    @property
    def thread(self) -> str | None:
        """The root of the thread that it delivers to, which any of its messages may name."""
        named = self.community.log.get(self.watch.spec.root or "")
        return root_of(named.event) if named else None

    @property
    def waiting_wakes(self) -> int:
        return len(self._open)

    async def run(self) -> None:
        """Until there is no more to do. It is cancelled when the watch changes or may no longer run."""
        raise NotImplementedError

    def on_wake(self, wake: Wake) -> None:
        """One of this watch's has changed state."""
        if wake.state == "queued" or wake.hold in self.WAITS_BEHIND:
            self._open[wake.id] = wake
        else:
            self._open.pop(wake.id, None)
        self.nudge()

    def nudge(self) -> None:
        self._nudged.set()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            if self._nudged.is_set():
                self._nudged = trio.Event()
            await self._nudged.wait()

    async def until_room(self, waiting: int) -> None:
        """Until fewer than so many of its wakes wait for their turn."""
        await self.until(lambda: self.waiting_wakes < waiting)

    async def until_deliverable(self, *, or_blocked: bool = False) -> None:
        log = self.community.log
        while (found := obstacle(self.watch, self.community)) and not (
            or_blocked and found.status == "blocked"
        ):
            await log.after(log.head)

    def announce(self) -> None:
        self.runner.changes.notify("attention", self.watch.agent)

    def set_condition(self, condition: str) -> None:
        if condition != self.condition:
            self.condition = condition
            self.announce()

    def last_wake(self) -> Wake | None:
        return next(iter(self.runner.wakes.caused_by([self.watch.progress.last_wake])), None)

    async def save(self, base: Progress | None = None, **changes: Any) -> None:
        progress = replace(base or self.watch.progress, **changes)
        await self.runner.db.write(lambda db: put_progress(db, self.watch, progress))
        self.watch.progress = progress
        self.announce()

    def new_wake(self, delivery: Delivery, hops: int = 0) -> Wake:
        watch, log = self.watch, self.community.log
        return Wake(
            agent=watch.agent,
            community=watch.community,
            cause=os.urandom(32).hex(),
            source=SOURCE,
            channel=watch.spec.channel,
            root=self.thread,
            text=encode(delivery).decode(),
            label=f"{watch.id} {watch.revision}",
            seq=log.head,
            at_ms=int(time.time() * 1000),
            hops=hops,
            lane=f"{watch.community}/{watch.spec.interest_id}",
        )

    async def deliver(self, delivery: Delivery, *, hops: int = 0, **changes: Any) -> None:
        """Queue a wake in the Interest's lane, and save these changes to the progress, both or neither."""
        watch, wake = self.watch, self.new_wake(delivery, hops)
        if blocked := obstacle(watch, self.community):
            wake.state, wake.reason = "refused", blocked.reason
        progress = replace(watch.progress, last_wake=wake.cause, last_woke_at=wake.at_ms // 1000, **changes)
        await self.runner.wakes.add([wake], lambda db: put_progress(db, watch, progress))
        watch.progress = progress

    async def retire(self) -> None:
        """Remove a finished watch once its last turn has gone well, which may take the owner's Retry."""
        await self.until(lambda: (wake := self.last_wake()) is None or wake.state in SUCCESSES)
        async with self.book.editing:
            await self.book.remove(*self.watch.key)
