"""Subscriptions of several filters get what a naive filter gives them: stored, then live, each event once."""

import json
import random
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import trio

from buzznode.nostr.filter import parse_filter
from buzznode.relay.hub import Hub
from buzznode.relay.subscription import Subscription
from buzznode.store.database import Outcome
from buzznode.store.log import open_log
from buzznode.store.query import Scope
from tests.support.naive import (
    CHANNELS,
    PEOPLE,
    current_versions,
    naive_gate,
    naive_match,
    random_entry,
    random_filter,
)


class Inbox(list):
    """Stands in for a socket, and keeps the ids of the events sent."""

    def send_each(self, before, bodies, after, last=b""):
        self.extend(json.loads(body)["id"] for body in bodies)

    async def drained(self):
        pass


@pytest.mark.parametrize("seed", range(2))
async def test_subscriptions_agree_with_a_naive_filter(tmp_path, seed):
    rng = random.Random(seed)
    entries = current_versions([random_entry(rng, n) for n in range(400)])
    rng.shuffle(entries)
    old, new = entries[:150], entries[150:]
    readable = {person: frozenset(rng.sample(CHANNELS, size)) for size, person in enumerate(PEOPLE)}

    def matches(wanted, reader, among):
        return [e for e in among if naive_match(wanted, e) and naive_gate(reader, readable[reader], e)]

    async with open_log(tmp_path / "log.db") as log:
        await log.change(lambda transaction: transaction.append(old))
        community = SimpleNamespace(
            log=log,
            state=SimpleNamespace(admits=lambda reader: True),
            scope=lambda reader, wanted: Scope(reader, readable[reader], log.names),
            watching=lambda watcher: nullcontext(),
        )
        hub, cases = Hub(community), []
        for _ in range(200):
            filters = [random_filter(rng, entries) for _ in range(rng.randint(1, 3))]
            for wanted in filters:
                wanted.pop("search", None)
                if seed:  # those that name their channels are found another way
                    wanted["#h"] = rng.sample(CHANNELS, rng.randint(1, 2))
            reader, inbox = rng.choice(PEOPLE), Inbox()
            subscription = Subscription("s", list(map(parse_filter, filters)), 0, reader, community, inbox)
            hub.add(subscription)
            await subscription.send_stored()
            stored = (
                matches(wanted, reader, current_versions(old))[: wanted.get("limit")] for wanted in filters
            )
            assert inbox == list(dict.fromkeys(e.event.id for found in stored for e in found)), filters
            inbox.clear()
            cases.append((filters, reader, inbox))

        for entry in new:  # in commits and batches of any size
            log.append_nowait(entry, (landing := Outcome()).settle)
            if entry is new[-1] or rng.random() < 0.1:
                await landing.wait()
            elif rng.random() < 0.2:
                await trio.lowlevel.checkpoint()

        for filters, reader, inbox in cases:
            due = {entry.seq: entry.event.id for wanted in filters for entry in matches(wanted, reader, new)}
            assert inbox == [due[seq] for seq in sorted(due)], filters
        assert sum(bool(inbox) for *_, inbox in cases) > 60
