"""SQL and live matching agree with a naive reading of NIP-01 and the read gates."""

import random
from hashlib import sha256

import pytest

from buzznode.nostr.event import Event
from buzznode.nostr.filter import parse_filter
from buzznode.store import database
from buzznode.store.entry import HIDDEN, entry_for
from buzznode.store.log import open_log
from buzznode.store.query import Query, Scope

PEOPLE = [digit * 64 for digit in "abcd"]
CHANNELS = ["c1", "c2", "c3"]
TARGETS = [digit * 64 for digit in "012"]
WORDS = ["red", "green", "blue"]
VALUES = {"p": PEOPLE, "P": PEOPLE, "e": TARGETS, "t": ["x", "X", "", "x'y", "a" * 64], "d": ["1", "2", ""]}
KINDS = [1, 7, 9, 9, 9, 1059, 10002, 30023, 30174, 30175, 30300, 40002, 44100]


def random_entry(rng, n):
    kind, channel = rng.choice(KINDS), rng.choice(CHANNELS)
    tags = [[name, rng.choice(VALUES[name]), *rng.sample(TARGETS, 1)] for name in rng.choices([*VALUES], k=3)]
    tags = tags[: rng.randint(0, 3)] + rng.choice([[], [["p"]], [["shared", "true"]], [["pp", PEOPLE[0]]]])
    if kind in (9, 40002) or (kind in (1, 30023) and rng.random() < 0.5):
        tags.append(["h", channel])
    elif kind == 7:
        channel = rng.choice([channel, None])  # stored with its target, with no tag
    else:
        tags += [["h", value] for value in rng.sample(CHANNELS, rng.randint(0, 2))]
        channel = None
    content = " ".join(rng.choices(WORDS, k=rng.randint(0, 3)))
    event_id = sha256(b"%d" % n).hexdigest()
    return entry_for(
        Event(event_id, rng.choice(PEOPLE), rng.randint(0, 12), kind, tags, content, "0" * 128), channel
    )


def random_filter(rng, entries):
    def some(values):
        return rng.sample(values, rng.choice([0, 1, 1, 1, 1, 2, 2, 2, 3]))

    ids = [entry.event.id for entry in rng.sample(entries, 40)]
    options = {f"#{name}": some(values) for name, values in VALUES.items() if rng.random() < 0.5} | {
        "ids": [*ids, ids[0][:8], "not hex"],
        "authors": some([*PEOPLE, "e" * 64]),
        "#h": some([*CHANNELS, "unknown"]),
        "since": rng.randint(0, 8),
        "until": rng.randint(4, 12),
        "before_id": ids[0],
        "limit": rng.randint(0, 12),
        "search": " ".join(rng.sample(WORDS, rng.randint(1, 2))),
    }
    wanted = {name: value for name, value in options.items() if rng.random() < 0.22}
    return wanted | ({"kinds": some(KINDS)} if rng.random() < 0.5 else {})


def values(event, name):
    return {tag[1] for tag in event.tags if tag[0] == name and len(tag) > 1}


def naive_match(wanted, entry):
    event = entry.event
    held = {"ids": {event.id}, "authors": {event.pubkey}, "kinds": {event.kind}}
    held |= {f"#{name}": values(event, name) for name in VALUES}
    held["#h"] = {entry.channel} if entry.channel else values(event, "h")
    until = wanted.get("until", 99)
    return (
        all(held[name] & set(wanted[name]) for name in held if name in wanted)
        and wanted.get("since", 0) <= event.created_at <= until
        and (event.created_at < until or event.id > wanted.get("before_id", ""))
    )


def naive_search(wanted, event):
    words = set(event.content.split()) if event.kind in (1, 9, 30023, 40002) else set()
    return words >= set(wanted.get("search", "").split())


def naive_gate(reader, channels, entry):
    event = entry.event
    wrote, tagged = event.pubkey == reader, reader in values(event, "p")
    allowed = {1059: tagged, 44100: tagged, 30174: wrote or tagged, 30300: wrote}
    allowed[30175] = wrote or ["shared", "true"] in event.tags
    return entry.channel in (None, *channels) and allowed.get(event.kind, True)


def newest_first(entry):
    return -entry.event.created_at, entry.event.id


def current_versions(entries):
    kept = {}
    for entry in sorted(entries, key=newest_first):
        event = entry.event
        d = next((tag[1] for tag in event.tags if tag[0] == "d"), "")
        address = {1: (event.pubkey, event.kind), 3: (event.pubkey, event.kind, d)}
        kept.setdefault(address.get(event.kind // 10000, event.id), entry)
    return list(kept.values())


@pytest.mark.parametrize("seed", range(4))
async def test_queries_counts_and_live_matching_agree_with_a_naive_filter(tmp_path, seed):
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
            channels = rng.sample(CHANNELS, rng.randint(0, 3))
            scope = Scope(reader, frozenset(channels), log.names)
            query = Query(parse_filter(wanted), scope, upto=rng.choice([None, log.head, 150]), order="newest")
            query.offset = rng.choice([0, 0, 0, 2])
            live = [e for e in shown if naive_match(wanted, e) and naive_gate(reader, channels, e)]
            assert live == [
                e
                for e in shown
                if query.filter.matches(e.event, e.channel) and scope.admits(e.event, e.channel)
            ], wanted
            stored = [e for e in live if naive_search(wanted, e.event) and e.seq <= (query.upto or e.seq)]
            expected = [entry.event for entry in stored[query.offset :][: wanted.get("limit")]]
            assert [entry.event for entry in await log.entries(query)] == expected, wanted
            query.order, query.offset = "oldest", 0
            oldest = [entry.event for entry in stored[::-1][: wanted.get("limit")]]
            assert [entry.event for entry in await log.entries(query)] == oldest, wanted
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
