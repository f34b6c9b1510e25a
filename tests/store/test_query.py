"""SQL and live matching agree with a naive reading of NIP-01 and the read gates."""

import random
from functools import partial

import pytest
from msgspec.structs import replace

from buzznode.nostr.filter import parse_filter
from buzznode.relay.limits import MAX_FILTER_VALUES, MAX_FILTERS
from buzznode.store import database
from buzznode.store.entry import HIDDEN
from buzznode.store.log import open_log
from buzznode.store.query import Query, Scope, select
from buzznode.store.transaction import Transaction
from tests.support.naive import (
    CHANNELS,
    PEOPLE,
    current_versions,
    naive_gate,
    naive_match,
    naive_search,
    naive_top_level,
    random_entry,
    random_filter,
)


@pytest.mark.parametrize("seed", range(4))
async def test_queries_counts_and_live_matching_agree_with_a_naive_filter(tmp_path, seed, monkeypatch):
    monkeypatch.setattr("buzznode.store.query._SMALL_CHANNEL", 60)  # so that some searches are of large ones
    rng = random.Random(seed)
    entries = [random_entry(rng, n) for n in range(300)]
    async with open_log(tmp_path / "log.db") as log:
        await log.change(lambda transaction: transaction.append(entries))
        hidden = rng.sample([entry for entry in entries if entry.event.kind == 9], 10)
        await log.change(lambda transaction: [transaction.set_state(entry, HIDDEN) for entry in hidden])
        shown = [entry for entry in current_versions(entries) if entry not in hidden]
        answered, previous = 0, []
        for _ in range(400):
            wanted, reader = random_filter(rng, entries), rng.choice(PEOPLE)
            if rng.random() < 0.1:  # a page of channels, which takes two scans and a merge
                wanted = {"#h": rng.sample(CHANNELS, 2), "limit": rng.randint(1, 5)}
            elif rng.random() < 0.1:
                wanted = {"#h": rng.sample(CHANNELS, rng.randint(1, 2)), "kinds": [9], "search": "red"}
            channels = rng.sample(CHANNELS, rng.randint(0, 3))
            scope = Scope(reader, frozenset(channels), log.names)
            query = Query(parse_filter(wanted), scope, upto=rng.choice([None, log.head, 150]), order="newest")
            query.offset = rng.choice([0, 0, 2, 7])
            query.top_level, query.after = rng.random() < 0.2, rng.choice([None, None, None, 60])
            live = [e for e in shown if naive_match(wanted, e) and naive_gate(reader, channels, e)]
            assert live == [
                e
                for e in shown
                if query.filter.matches(e.event, e.channel) and scope.admits(e.event, e.channel)
            ], wanted
            stored = [e for e in live if naive_search(wanted, e.event) and e.seq <= (query.upto or e.seq)]
            stored = [e for e in stored if e.seq > (query.after or 0)]
            stored = [e for e in stored if naive_top_level(e.event) or not query.top_level]
            expected = [entry.event for entry in stored[query.offset :][: wanted.get("limit")]]
            assert [entry.event for entry in await log.entries(query)] == expected, wanted
            query.order, query.offset = "oldest", 0
            oldest = [entry.event for entry in stored[::-1][: wanted.get("limit")]]
            assert [entry.event for entry in await log.entries(query)] == oldest, wanted
            query.order = "arrival"
            latest = sorted((entry.seq for entry in stored), reverse=True)[: wanted.get("limit")]
            assert [entry.seq for entry in await log.entries(query)] == latest, wanted
            query.order = "default"  # by relevance, if it is a search
            ranked = [entry.seq for entry in await log.entries(query)]
            assert len(set(ranked)) == len(ranked) == len(oldest), wanted
            assert {entry.seq for entry in stored} >= set(ranked), wanted
            previous = [*previous[-1:], (query, {entry.seq for entry in stored})]
            assert await log.count([q for q, _ in previous]) == len(set().union(*(s for _, s in previous)))
            answered += bool(expected)
        assert answered > 100


async def test_a_long_read_moves_off_the_event_loop_and_then_times_out(tmp_path, monkeypatch):
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT ?) SELECT count(*) FROM n"
    monkeypatch.setattr(database, "INLINE_READ_SECONDS", 0)
    async with open_log(tmp_path / "log.db") as log:
        connections = []

        def work(db):
            connections.append(db)
            return db.execute(numbers, (100_000,)).get

        assert await log.db.read(work) == 100_000
        assert len(set(connections)) == 2
        monkeypatch.setattr(database, "READ_TIMEOUT_SECONDS", 0)
        with pytest.raises(database.ReadTimeout):
            await log.db.read(lambda db: db.execute(numbers, (-1,)).get)


@pytest.mark.parametrize(
    "wanted", [{"kinds": [7, 9]}, {"authors": PEOPLE[:2]}, {"#p": PEOPLE[:2]}, {"#h": CHANNELS, "kinds": [9]}]
)
async def test_a_page_of_several_values_costs_the_same_in_a_longer_log(tmp_path, wanted):
    rng, steps = random.Random(0), []

    def measure(db):
        steps.append(0)
        db.set_progress_handler(lambda: bool(steps.append(steps.pop() + 1)), 10)
        assert len(select(db, log.names, Query(parse_filter(wanted | {"limit": 5})), "e.seq")) == 5

    async with open_log(tmp_path / "log.db") as log:
        for numbers in (range(300), range(300, 3000)):
            entries = [random_entry(rng, n) for n in numbers]
            for entry, n in zip(entries, numbers, strict=True):
                entry.event = replace(entry.event, created_at=n)
            await log.change(partial(Transaction.append, entries=entries))
            await log.db.read_in_thread(measure)
    assert steps[1] < steps[0] * 3


async def test_the_largest_request_fits_in_one_statement(tmp_path):
    authors = [f"{n:064x}" for n in range(MAX_FILTER_VALUES - 12)]
    query = Query(parse_filter({"#t": [*"abcdefghijkx"], "authors": authors, "limit": 5}))
    async with open_log(tmp_path / "log.db") as log:
        assert await log.entries(query) == []
        assert await log.count([query] * MAX_FILTERS) == 0
