"""Event watches: gathering matches into turns, and delivering each exactly once."""

from collections import deque
from itertools import islice
from typing import Any

import trio

from buzznode.agents.hops import hops_after_last_turn, hops_of
from buzznode.agents.prompts import clipped
from buzznode.attention.classifier import INPUT_CHARACTERS, Classifier
from buzznode.attention.delivery import Delivery, Observed
from buzznode.attention.duty import Assignment, Duty
from buzznode.attention.matching import Selector, actor_of, may_hear
from buzznode.attention.objects import EventWatch
from buzznode.chat.directory import directory_of
from buzznode.community.community import Community
from buzznode.nostr.event import Event, encode
from buzznode.nostr.threads import thread_of
from buzznode.store.entry import Entry

MAX_BATCH_EVENTS = 64
MAX_BATCH_BYTES = 65_536
LONGEST_DEBOUNCE = 5  # times a watch's own, so that a channel that is never quiet is still heard


class EventDuty(Duty):
    def __init__(self, assignment: Assignment, spec: EventWatch, classifier: Classifier) -> None:
        super().__init__(assignment)
        self.spec = spec
        self.selector = Selector(spec, self)
        self.waiting: deque[int] = deque()  # the `seq` of each match that has not gone out
        self._ephemeral: list[Entry] = []
        self._classifier = classifier
        self._heard_at = 0.0

    def hear(self, entry: Entry) -> None:
        if not entry.seq:
            self._ephemeral = [*self._ephemeral, entry][-MAX_BATCH_EVENTS:]
        elif entry.seq > self.watch.progress.through:
            self.waiting.append(entry.seq)
        self._heard_at = trio.current_time()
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
            return hops_of(self.runner.wakes, self.community, self.watch.agent, event)
        return hops_after_last_turn(
            self.runner.wakes, self.watch.agent
        )  # what the relay signs carries no count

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
        subject = _classifier_input(entry, self.community, self.watch.agent, self.runner.owner.pubkey)
        observed.verdict = await self._classifier.ask(self.spec.classifier, subject)


def _classifier_input(entry: Entry, community: Community, agent: str, owner: str) -> dict[str, Any]:
    def author(pubkey: str) -> dict[str, str]:
        return {"role": "owner" if pubkey == owner else "other", "name": directory_of(community).name(pubkey)}

    event, thread, mentioned = entry.event, thread_of(entry.event), set(entry.event.values("p"))
    parent = community.log.get(thread.parent) if thread else None
    facts = {name: getattr(event, name) for name in ("id", "pubkey", "created_at", "kind")}
    tags = [[value[:200] for value in tag[:4]] for tag in event.tags[:32]]
    return {
        "event": facts | {"tags": tags, "content": clipped(event.content, INPUT_CHARACTERS)},
        "author": author(event.pubkey),
        "context": {
            "channel": {"name": community.state.channels[entry.channel or ""].name},
            "mentions": {
                "agent": agent in mentioned,
                "owner": owner in mentioned,
                "others": bool(mentioned - {agent, owner}),
            },
            "thread": {
                "is_reply": thread is not None,
                "parent": {"author": author(parent.event.pubkey), "content": parent.event.content[:600]}
                if parent and parent.channel == entry.channel
                else None,
            },
        },
    }
