"""The one cache of pull requests. Watches, tools and pages all read through it, and share its queries."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import inf

import trio
from msgspec.structs import replace

from buzznode.plugins.api import BuzzError, Host
from buzznode.plugins.github.gh import Gh
from buzznode.plugins.github.links import Link
from buzznode.plugins.github.query import read_pulls
from buzznode.plugins.github.records import Level, Reading

POLL_SECONDS = 60
BATCH_SIZE = 20  # GitHub gives a query ten seconds
FORGET_SECONDS = 900
KEEP_SECONDS = 30 * 86_400  # on disk, for when GitHub cannot be reached
_MERGED_SECONDS = 3600  # a merged pull request's link has little news
_GATHER_SECONDS = 0.1  # a page asks for its links one by one
_SAVED_LEVELS: tuple[Level, ...] = ("state", "details")


class Pull:
    def __init__(self) -> None:
        self.readings: dict[Level, Reading] = {}  # the latest that had each level
        self.problems: dict[Level, str] = {}  # why the latest read of a level failed, if it did
        self.asked: set[Level] = set()  # of the next read
        self.tried_at: dict[Level, float] = {}
        self.watchers = 0
        self.used_at = 0.0


class Pulls:
    def __init__(self, host: Host, gh: Gh) -> None:
        self._host = host
        self._gh = gh
        self._pulls: dict[Link, Pull] = {}
        self._reading = trio.Lock()
        self._glanced, self._watched, self._round = trio.Event(), trio.Event(), trio.Event()
        self._is_pruned = False

    async def read(self, link: Link, level: Level, *, fresh: bool = False) -> tuple[Pull, bool]:
        """Bring it up to date, unless the read fails. The flag says whether that took a read."""
        pull = self._pull(link)
        held = pull.readings.get(level)
        if not (fresh or pull.problems.get(level)) and held and _is_within(held.at, POLL_SECONDS):
            return pull, False
        pull.asked.add(level)
        await self._read_asked()
        return pull, True

    def glance(self, link: Link, level: Level) -> Pull:
        """What is known now. If that is old, a read follows, and the plugin announces a change."""
        pull = self._pull(link)
        held = pull.readings.get(level)
        is_final = level == "state" and held and held.state.state == "merged"
        last_try = pull.tried_at.get(level, held.at if held else -inf)
        if not _is_within(last_try, _MERGED_SECONDS if is_final else POLL_SECONDS):
            pull.asked.add(level)
            self._glanced.set()
        return pull

    @contextmanager
    def watching(self, link: Link) -> Iterator[Pull]:
        """Have its feedback read in every round."""
        pull = self._pull(link)
        pull.watchers += 1
        self._watched.set()
        try:
            yield pull
        finally:
            pull.watchers -= 1

    def next_round(self) -> trio.Event:
        return self._round

    async def serve_watches(self) -> None:
        while True:
            await self._watched.wait()
            await trio.sleep(POLL_SECONDS)
            watched = [pull for pull in self._pulls.values() if pull.watchers]
            if not watched:
                self._watched = trio.Event()
                continue
            for pull in watched:
                pull.asked.add("feedback")
            await self._read_asked()
            self._round.set()
            self._round = trio.Event()

    async def serve_glances(self) -> None:
        while True:
            await self._glanced.wait()
            await trio.sleep(_GATHER_SECONDS)
            self._glanced = trio.Event()
            await self._read_asked()

    def _pull(self, link: Link) -> Pull:
        if link not in self._pulls:
            pull = self._pulls[link] = Pull()
            for level in _SAVED_LEVELS:
                if saved := self._host.store.get(_key(link, level), Reading):
                    pull.readings[level] = saved
        self._pulls[link].used_at = time.time()
        return self._pulls[link]

    async def _read_asked(self) -> None:
        """Whoever has the lock reads for all who have asked so far."""
        async with self._reading:
            asked = [link for link, pull in self._pulls.items() if pull.asked]
            for start in range(0, len(asked), BATCH_SIZE):
                await self._read_batch(asked[start : start + BATCH_SIZE])
            self._pulls = {
                link: pull
                for link, pull in self._pulls.items()
                if pull.watchers or pull.asked or _is_within(pull.used_at, FORGET_SECONDS)
            }

    async def _read_batch(self, links: list[Link]) -> None:
        wanted: dict[Link, set[Level]] = {}
        for link in links:
            pull = self._pulls[link]
            wanted[link], pull.asked = pull.asked | {"state"}, set()
            pull.tried_at |= dict.fromkeys(wanted[link], time.time())
        try:
            results = await read_pulls(self._gh, wanted)
        except trio.Cancelled:  # the next to get the lock may be waiting for one of these
            for link, levels in wanted.items():
                self._pulls[link].asked |= levels
            raise
        saved: dict[str, Reading | None] = {}
        for link, result in results.items():
            pull = self._pulls[link]
            pull.problems |= dict.fromkeys(wanted[link], result if isinstance(result, str) else "")
            if isinstance(result, Reading):
                pull.readings |= dict.fromkeys(wanted[link], result)
                saved[_key(link, "state")] = Reading(result.at, result.state)
                if result.details:
                    saved[_key(link, "details")] = replace(result, feedback=None)
        self._host.announce()
        if saved:
            with suppress(BuzzError):  # a full disk costs the copy, and must not end the rounds
                await self._host.store.put(await self._expired() | saved)

    async def _expired(self) -> dict[str, Reading | None]:
        """Looked for once in a run of the node."""
        old = {} if self._is_pruned else await self._host.store.scan("pull/", Reading)
        self._is_pruned = True
        return {key: None for key, reading in old.items() if time.time() - reading.at > KEEP_SECONDS}


def _key(link: Link, level: Level) -> str:
    return f"pull/{link.label}/{level}"


def _is_within(then: float, seconds: float) -> bool:
    return 0 <= time.time() - then < seconds
