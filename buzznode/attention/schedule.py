"""When a timer next falls due, and waiting for that by the wall clock."""

import time
from datetime import datetime
from math import floor, inf

import trio

from buzznode.tasks import seconds_until


def check_cron(cron: str, timezone: str) -> str | None:
    """What is wrong with them."""
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    from cronsim import CronSimError

    try:
        ZoneInfo(timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return f"`timezone` is named like Europe/Paris or UTC, not {timezone[:60]!r}"
    if len(cron.split()) != 5 or len(cron) > 256:
        return "`cron` has five fields: minute, hour, day of the month, month, day of the week"
    try:
        return None if next_by_cron(cron, timezone, time.time()) else "`cron` never falls due"
    except (CronSimError, ValueError) as error:
        return f"`cron`: {error}"


def next_by_cron(cron: str, timezone: str, after: float) -> int | None:
    """A set time that a clock change skips is due right after it, and one that it repeats is due once."""
    from zoneinfo import ZoneInfo

    from cronsim import CronSim

    for moment in CronSim(cron, datetime.fromtimestamp(after, ZoneInfo(timezone))):
        if moment.timestamp() > after:  # from within a repeated hour, its first pass is offered again
            return int(moment.timestamp())
    return None


def next_by_interval(due: int, interval: int, after: float) -> int:
    """Counted from when it was due, not from when it fired, so that it never drifts."""
    return due if due > after else due + (floor((after - due) / interval) + 1) * interval


class Alarms:
    """One task looks at the clock for all who wait, so idle timers cost the same however many they are."""

    def __init__(self) -> None:
        self._waiting: dict[trio.Event, float] = {}
        self._earliest = inf
        self._changed = trio.Event()

    async def until(self, due: float) -> None:
        if due <= time.time():
            await trio.lowlevel.checkpoint()
            return
        rung = trio.Event()
        self._waiting[rung] = due
        if due < self._earliest:
            self._changed.set()
        try:
            await rung.wait()
        finally:
            if self._waiting.pop(rung, None) is not None and not self._waiting:
                self._changed.set()

    async def run(self) -> None:
        while True:
            now, self._changed = time.time(), trio.Event()
            for rung in [rung for rung, due in self._waiting.items() if due <= now]:
                del self._waiting[rung]
                rung.set()
            self._earliest = min(self._waiting.values(), default=inf)
            with trio.move_on_after(seconds_until(self._earliest)):
                await self._changed.wait()
