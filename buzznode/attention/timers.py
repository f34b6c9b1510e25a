"""Timers: one wake for each time that they fall due, and one for all the times missed while asleep."""

import time
from math import inf
from typing import Any

import trio

from buzznode.attention.delivery import Delivery
from buzznode.attention.duty import Assignment, Duty
from buzznode.attention.objects import Timer
from buzznode.attention.schedule import Alarms, next_by_cron, next_by_interval
from buzznode.tasks import background

RETRY_SECONDS = (60, 300, 1200, 3600, 4 * 3600)  # after so many failed turns in a row
#: A clock that goes back by less only delays a timer, so that no time comes twice. By more, it was wrong.
CORRECTION_SECONDS = 3 * 3600
_CORRECTION_CHECK_SECONDS = 3600


def due_after(timer: Timer, due: int, after: float) -> int | None:
    """`due` is any time at which it was, or will be, due."""
    if timer.interval_secs:
        return next_by_interval(due, timer.interval_secs, after)
    return next_by_cron(timer.cron or "", timer.timezone or "", after)


def first_due(timer: Timer) -> int | None:
    return due_after(timer, timer.armed_at, timer.armed_at)


class TimerDuty(Duty):
    def __init__(self, assignment: Assignment, timer: Timer, alarms: Alarms) -> None:
        super().__init__(assignment)
        self._timer = timer
        self._alarms = alarms

    async def run(self) -> None:
        watch = self.watch
        while True:
            await self._settle()
            if watch.is_spent:
                break
            async with background() as nursery:
                nursery.start_soon(self._expire, nursery.cancel_scope)
                nursery.start_soon(self._notice_late_run, nursery.cancel_scope)
                nursery.start_soon(self._notice_correction, nursery.cancel_scope)
                await self._alarms.until(watch.due or 0)
                await self.until_deliverable()
            async with self.book.editing:  # or an edit could carry over the progress from before this
                if self._ran_after_all():
                    await self.save(**self._occurred())
                elif due := self._corrected_due():
                    await self.save(next_due=due, retry_at=watch.progress.retry_at and int(time.time()))
                elif not watch.is_spent:
                    await self._fire()
        if watch.progress.last_wake:  # one that expired unheard stays, for its agent and owner to see
            await self.retire()
        else:
            self.announce()

    @property
    def _expiry(self) -> float:
        return inf if self._timer.expires_at is None else self._timer.expires_at

    async def _expire(self, waiting: trio.CancelScope) -> None:
        await self._alarms.until(self._expiry)
        waiting.cancel()

    async def _notice_late_run(self, waiting: trio.CancelScope) -> None:
        await self.until(self._ran_after_all)
        waiting.cancel()

    async def _notice_correction(self, waiting: trio.CancelScope) -> None:
        while not self._corrected_due():  # noqa: ASYNC110 (nothing announces it)
            await trio.sleep(_CORRECTION_CHECK_SECONDS)
        waiting.cancel()

    def _corrected_due(self) -> int | None:
        """A new time, if the clock has gone far back. It keeps `scheduled_at`, so that this can be undone."""
        timer, progress, now = self._timer, self.watch.progress, int(time.time())
        if not (progress.scheduled_at and progress.next_due):
            return None
        start = max(timer.armed_at, progress.scheduled_at)
        if progress.next_due <= progress.scheduled_at <= now:  # it was the earlier date that was wrong
            return due_after(timer, timer.armed_at, start)
        if now < progress.scheduled_at - CORRECTION_SECONDS:
            start -= progress.scheduled_at - now
            if (due := due_after(timer, start, start)) and due < progress.next_due:
                return due
        return None

    def _ran_after_all(self) -> bool:
        """The wake of an occurrence that was given back: retried by the owner, or begun during an edit."""
        wake = self.last_wake() if self.watch.progress.is_given_back else None
        return wake is not None and wake.state not in ("failed", "refused")

    def _occurred(self) -> dict[str, Any]:
        used = self.watch.progress.used + 1
        return {"used": used, "retry_at": None, "is_unsettled": True, "is_given_back": False}

    async def _fire(self) -> None:
        progress, due = self.watch.progress, self.watch.due or 0
        following = due_after(self._timer, progress.next_due or due, max(time.time(), due))
        is_last = progress.used + 1 == self._timer.max_occurrences or (following or inf) >= self._expiry
        await self.deliver(
            Delivery(due=due, is_last=is_last),
            next_due=following,
            scheduled_at=int(time.time()),
            **self._occurred(),
        )

    async def _settle(self) -> None:
        """Wait for the last occurrence's turn. If it failed before doing anything, it was not used."""
        progress = self.watch.progress
        if not progress.is_unsettled:
            return
        await self.until(lambda: not (w := self.last_wake()) or w.state not in ("queued", "running", "held"))
        wake = self.last_wake()
        if wake and wake.state == "failed" and not wake.acted:
            wait = RETRY_SECONDS[min(progress.failures, len(RETRY_SECONDS) - 1)]
            unused = progress.given_back(int(time.time()) + wait)
            await self.save(unused, failures=progress.failures + 1, error=wake.reason)
        else:
            error = wake.reason if wake and wake.state == "failed" else ""
            await self.save(is_unsettled=False, failures=0, error=error)
