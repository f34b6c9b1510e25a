"""Event watches: following a community's log, and delivering each match exactly once.

A match waits in memory. A watch saves how far it has delivered with each wake, and the follower never
saves a position past a match that still waits, so a restart finds in the log whatever had not gone out.
"""

from collections import deque
from itertools import islice

import trio

from buzznode.agents.admission import hops_after_last_turn, hops_of
from buzznode.agents.runner import Runner
from buzznode.attention.classifier import Classifier, event_input
from buzznode.attention.delivery import Delivery, Observed
from buzznode.attention.duty import Duty, Post
from buzznode.attention.matching import Index, Selector, actor_of, may_hear
from buzznode.attention.objects import EventWatch
from buzznode.community.community import Community
from buzznode.nostr.event import Event, encode
from buzznode.store.background import log_failure
from buzznode.store.entry import Entry
from buzznode.store.settings import put_position, read_position

MAX_BATCH_EVENTS = 64
MAX_BATCH_BYTES = 65_536
LONGEST_DEBOUNCE = 5  # times a watch's own, so that a channel that is never quiet is still heard
_FOLLOWER = "watches"
_SAVE_EVERY = 2000


class EventDuty(Duty):
    def __init__(self, post: Post, spec: EventWatch, classifier: Classifier) -> None:
        super().__init__(post)
        self.spec = spec
        self.selector = Selector(spec, self)
        self.waiting: deque[int] = deque()  # the `seq` of each match that has not gone out
        self._ephemeral: list[Entry] = []
        self._classifier = classifier
        self._heard_at = 0.0

    def hear(self, entry: Entry, now: float) -> None:
        if not entry.seq:
            self._ephemeral = [*self._ephemeral, entry][-MAX_BATCH_EVENTS:]
        elif entry.seq > self.watch.progress.through:
            self.waiting.append(entry.seq)
        self._heard_at = now
        self.nudge()

    async def run(self) -> None:
        while True:
            await self.until(lambda: self.waiting or self._ephemeral)
            await self._debounce()
            await self.until_room(1)  # whatever matches meanwhile shares the next turn
            await self.until_deliverable(or_blocked=True)
            await self._deliver_batch()

    async def _debounce(self) -> None:
        seconds, heard_at = self.spec.debounce_secs, None
        with trio.move_on_after(seconds * LONGEST_DEBOUNCE):
            while heard_at != self._heard_at:
                heard_at = self._heard_at
                await trio.sleep_until(heard_at + seconds)

    async def _deliver_batch(self) -> None:
        entries, through = self._take()
        observed = [Observed(entry.event.id, None if entry.seq else entry.event) for entry in entries]
        if self.spec.classifier:
            async with trio.open_nursery() as nursery:
                for each, entry in zip(observed, entries, strict=True):
                    nursery.start_soon(self._classify, each, entry)
        passed = [(o, e) for o, e in zip(observed, entries, strict=True) if not o.verdict or o.verdict.passes]
        if passed:
            hops = min(self._hops_of(entry.event) for _, entry in passed)
            await self.deliver(Delivery(events=[each for each, _ in passed]), hops=hops, through=through)
        else:
            await self.save(through=through)
        while self.waiting and self.waiting[0] <= through:
            self.waiting.popleft()

    def _hops_of(self, event: Event) -> int:
        actor = actor_of(event)
        if actor == event.pubkey or (actor and actor not in self.community.state.owners):
            return hops_of(self.runner, self.community, self.watch.agent, event)
        return hops_after_last_turn(self.runner, self.watch.agent)  # what the relay signs carries no count

    def _take(self) -> tuple[list[Entry], int]:
        """One turn's worth, oldest first, and the `seq` that it reaches."""
        seqs = list(islice(self.waiting, MAX_BATCH_EVENTS))
        sql = "seq IN (SELECT value FROM json_each(?)) AND +state = 0 ORDER BY seq"
        entries: list[Entry] = []
        size = 0
        through = seqs[-1] if seqs else self.watch.progress.through
        for entry in self.community.log.where(sql, encode(seqs).decode()):
            size += len(entry.json)
            if entries and size > MAX_BATCH_BYTES:
                through = entry.seq - 1
                break
            entries.append(entry)
        while self._ephemeral and len(entries) < MAX_BATCH_EVENTS:
            entries.append(self._ephemeral.pop(0))
        owner = self.runner.owner.pubkey
        return [e for e in entries if may_hear(self.watch.agent, owner, e, self.community)], through

    async def _classify(self, observed: Observed, entry: Entry) -> None:
        assert self.spec.classifier
        subject = event_input(entry, self.community, self.watch.agent, self.runner.owner.pubkey)
        observed.verdict = await self._classifier.ask(self.spec.classifier, subject)


class Follower:
    def __init__(self, runner: Runner, community: Community) -> None:
        self._runner = runner
        self._community = community
        self._duties: list[EventDuty] = []
        self._index: Index[EventDuty] | None = None
        self._has_duties = trio.Event()
        self.position = self._saved = read_position(runner.db, _FOLLOWER, community.id)

    def serve(self, duties: list[EventDuty]) -> None:
        if duties != self._duties:
            self._duties, self._index = duties, None
            self._has_duties.set()

    async def run(self) -> None:
        log = self._community.log
        with log.listening(self._on_broadcast):
            try:
                while True:
                    await self._skip_unwatched()
                    batch = await log.after(self.position)
                    self._match(batch.entries)
                    self.position = batch.upto
                    if self.position - self._saved > _SAVE_EVERY:
                        self._save()
            finally:
                self._save()

    async def _skip_unwatched(self) -> None:
        while not self._duties:
            self._has_duties = trio.Event()
            await self._has_duties.wait()
        if self._index is None:
            self.position = max(self.position, min(duty.watch.progress.through for duty in self._duties))

    def _on_broadcast(self, entries: list[Entry]) -> None:
        if self._duties and entries and not entries[0].seq:
            self._match(entries)

    def _match(self, entries: list[Entry]) -> None:
        if self._index is None:
            self._index = Index(duty.selector for duty in self._duties)
        matching, owner, now = self._index.matching, self._runner.owner.pubkey, trio.current_time()
        for entry in entries:
            if found := matching(entry):
                agents = {duty.watch.agent for duty in found}
                hearing = {agent for agent in agents if may_hear(agent, owner, entry, self._community)}
                for duty in found:
                    if duty.watch.agent in hearing:
                        duty.hear(entry, now)

    def _save(self) -> None:
        if self._saved != self.position:
            self._saved = self.position
            safe = min([self.position, *(duty.waiting[0] - 1 for duty in self._duties if duty.waiting)])
            self._runner.db.submit(
                lambda db: put_position(db, _FOLLOWER, self._community.id, safe), log_failure
            )
