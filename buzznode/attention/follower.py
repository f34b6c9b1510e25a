"""Follows a community's log, and hands each event to the watches that it matches.

A match waits in memory. A watch saves how far it has delivered with each wake, and the follower never
saves a position past a match that still waits, so a restart finds in the log whatever had not gone out.
"""

import trio

from buzznode.agents.runner import Runner
from buzznode.attention.events import EventDuty
from buzznode.attention.matching import Index, may_hear
from buzznode.community.community import Community
from buzznode.store.background import log_failure
from buzznode.store.entry import Entry
from buzznode.store.settings import put_position, read_position

_FOLLOWER = "watches"
_SAVE_EVERY = 2000


class Follower:
    def __init__(self, runner: Runner, community: Community) -> None:
        self._runner = runner
        self._community = community
        self._duties: list[EventDuty] = []
        self._index: Index[EventDuty] | None = None
        self._changed = trio.Event()
        self._is_caught_up = False  # and so matches each commit as it is announced, with no task to wake
        self._position = self._saved = read_position(runner.db, _FOLLOWER, community.id)

    def serve(self, duties: list[EventDuty]) -> None:
        if duties != self._duties:
            self._duties, self._index, self._is_caught_up = duties, None, False
            self._changed.set()

    async def run(self) -> None:
        with self._community.log.listening(self._on_broadcast):
            try:
                while True:
                    await self._changed.wait()
                    self._changed = trio.Event()
                    await self._catch_up()
            finally:
                self._save()

    async def _catch_up(self) -> None:
        log = self._community.log
        while self._duties:
            self._position = max(self._position, min(duty.watch.progress.through for duty in self._duties))
            if self._position >= log.head:
                self._is_caught_up = True
                return
            self._advance(*await log.after(self._position))

    def _on_broadcast(self, entries: list[Entry]) -> None:
        if entries and not entries[0].seq:  # ephemeral
            self._match(entries)
        elif self._is_caught_up:
            self._advance(entries, self._community.log.head)

    def _advance(self, entries: list[Entry], upto: int) -> None:
        self._match(entries)
        self._position = upto
        if upto - self._saved > _SAVE_EVERY:
            self._save()

    def _match(self, entries: list[Entry]) -> None:
        if self._index is None:
            self._index = Index(duty.selector for duty in self._duties)
        matching, owner = self._index.matching, self._runner.owner.pubkey
        for entry in entries:
            if found := matching(entry):
                agents = {duty.watch.agent for duty in found}
                hearing = {agent for agent in agents if may_hear(agent, owner, entry, self._community)}
                for duty in found:
                    if duty.watch.agent in hearing:
                        duty.hear(entry)

    def _save(self) -> None:
        if self._saved != self._position:
            self._saved = self._position
            safe = min([self._position, *(duty.waiting[0] - 1 for duty in self._duties if duty.waiting)])
            self._runner.db.submit(
                lambda db: put_position(db, _FOLLOWER, self._community.id, safe), log_failure
            )
