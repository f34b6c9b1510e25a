"""Timers: one wake for each time that they fall due, and one for all the times missed while asleep."""

import time
from math import inf

import trio

from buzznode.attention.delivery import Delivery
from buzznode.attention.duty import Duty, Post
from buzznode.attention.objects import Timer
from buzznode.attention.schedule import Alarms, next_by_cron, next_by_interval
from buzznode.tasks import background

RETRY_SECONDS = (60, 300, 1200, 3600, 4 * 3600)  # after so many failed turns in a row


def due_after(timer: Timer, due: int, after: float) -> int | None:
    """`due` is any time at which it was, or will be, due."""
    if timer.interval_secs:
        return next_by_interval(due, timer.interval_secs, after)
    return next_by_cron(timer.cron or "", timer.timezone or "", after)


class TimerDuty(Duty):
    def __init__(self, post: Post, timer: Timer, alarms: Alarms) -> None:
        super().__init__(post)
        self._timer = timer
        self._alarms = alarms

    async def run(self) -> None:
        watch, timer = self.watch, self._timer
        while True:
            await self._settle()
            if watch.is_spent:
                break
            async with background() as nursery:
                nursery.start_soon(self._expire, timer, nursery.cancel_scope)
                nursery.start_soon(self._notice_retry, nursery.cancel_scope)
                await self._alarms.until(watch.due or 0)
                await self.until_deliverable()
            if self._was_retried():
                await self.save(used=watch.progress.used + 1, retry_at=None, is_unsettled=True)
            elif not watch.is_spent:
                await self._fire(timer)
        if watch.progress.last_wake:  # one that expired unheard stays, for its agent and owner to see
            await self.retire()
        else:
            self.runner.changes.notify("attention", watch.agent)

    async def _expire(self, timer: Timer, waiting: trio.CancelScope) -> None:
        await self._alarms.until(inf if timer.expires_at is None else timer.expires_at)
        waiting.cancel()

    async def _notice_retry(self, waiting: trio.CancelScope) -> None:
        await self.until(self._was_retried)
        waiting.cancel()

    def _was_retried(self) -> bool:
        """Whether the owner has run again the failed wake whose occurrence was given back."""
        progress = self.watch.progress
        wake = self.last_wake() if progress.retry_at and progress.failures else None
        return wake is not None and wake.state not in ("failed", "refused")

    async def _fire(self, timer: Timer) -> None:
        progress, due = self.watch.progress, self.watch.due or 0
        following = due_after(timer, progress.next_due or due, max(time.time(), due))
        is_last = (
            progress.used + 1 == timer.max_occurrences
            or following is None
            or following >= (inf if timer.expires_at is None else timer.expires_at)
        )
        await self.deliver(
            Delivery(due=due, is_last=is_last),
            used=progress.used + 1,
            next_due=following,
            retry_at=None,
            is_unsettled=True,
        )

    async def _settle(self) -> None:
        """Wait for the last occurrence's turn. If it failed before doing anything, it was not used."""
        progress = self.watch.progress
        if not progress.is_unsettled:
            return
        await self.until(lambda: not (w := self.last_wake()) or w.state not in ("queued", "running", "held"))
        wake = self.last_wake()
        if wake and wake.state == "failed" and not wake.acted:
            await self.save(
                is_unsettled=False,
                used=progress.used - 1,
                retry_at=int(time.time()) + RETRY_SECONDS[min(progress.failures, len(RETRY_SECONDS) - 1)],
                failures=progress.failures + 1,
                error=wake.reason,
            )
        else:
            error = wake.reason if wake and wake.state == "failed" else ""
            await self.save(is_unsettled=False, failures=0, error=error)
