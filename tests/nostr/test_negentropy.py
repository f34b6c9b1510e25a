import random
import tracemalloc
from hashlib import sha256

import pytest

from buzznode.errors import Refused
from buzznode.nostr.itemset import ITEM, ItemSet
from buzznode.nostr.negentropy import FRAME_LIMIT, MIN_FRAME_LIMIT, Initiator, Responder


def make_items(rng, count, span=10_000, shared_prefix=0):
    return [
        (rng.randrange(span), (bytes(shared_prefix) + rng.randbytes(32 - shared_prefix)).hex())
        for _ in range(count)
    ]


def ids(items):
    return {event_id for _, event_id in items}


def reconcile(ours, theirs, between_rounds=lambda: None, **options):
    client, relay = Initiator(ours, **options), Responder(theirs, **options)
    sent, message = [], client.open()
    while message is not None:
        assert len(sent) < 2000, "no progress"
        sent += [message, relay.respond(message)]
        between_rounds()
        message = client.advance(sent[-1])
    assert max(map(len, sent)) <= options.get("frame_limit", FRAME_LIMIT)
    return client, sent


@pytest.mark.parametrize("seed", range(60))
def test_the_difference_is_found_exactly(seed):
    rng = random.Random(seed)
    shape = {"span": rng.choice([1, 3, 1000, 2**53]), "shared_prefix": rng.choice([0, 0, 24])}
    common, ours, theirs = (make_items(rng, rng.choice([0, 1, 31, 32, 200, 1500]), **shape) for _ in range(3))
    limit = rng.choice([MIN_FRAME_LIMIT, 9000, FRAME_LIMIT])
    client, _ = reconcile(ItemSet(common + ours), ItemSet(theirs + common), frame_limit=limit)
    assert (client.have, client.need) == (ids(ours), ids(theirs))


@pytest.mark.parametrize(("since", "until"), [(20, 60), (None, 0), (99, None), (60, 20), (0, 2**63 - 1)])
def test_a_time_window_is_inclusive_and_hides_the_rest(since, until):
    rng = random.Random(1)
    common, ours, theirs = (make_items(rng, 500, span=100) for _ in range(3))

    def inside(items):
        return ids(item for item in items if (since or 0) <= item[0] <= (100 if until is None else until))

    window = {"since": since, "until": until, "frame_limit": MIN_FRAME_LIMIT}
    client, _ = reconcile(ItemSet(common + ours), ItemSet(common + theirs), **window)
    assert (client.have, client.need) == (inside(ours), inside(theirs))


def test_a_set_may_grow_between_rounds():
    rng = random.Random(2)
    common, missing = make_items(rng, 2000), make_items(rng, 300)
    theirs, late = ItemSet(common + missing), []

    def grow():
        late.extend(make_items(rng, 1))
        theirs.add(*late[-1])

    client, _ = reconcile(ItemSet(common), theirs, grow, frame_limit=MIN_FRAME_LIMIT)
    assert ids(missing) <= client.need <= ids(missing + late)
    assert not client.have


def test_traffic_follows_the_difference_and_not_the_size():
    items = sorted(make_items(random.Random(3), 20_000))
    whole = ItemSet(items)
    assert reconcile(whole, whole)[1][1:] == ["61"]
    client, sent = reconcile(ItemSet(items[:7000] + items[7001:]), whole)
    assert client.need == {items[7000][1]}
    assert sum(map(len, sent)) < 4000


def test_messages_are_laid_out_as_the_nip_says():
    big, two = "ff" * 32, "02" + "00" * 31
    relay = Responder(ItemSet([(200, big), (200, two), (5, "aa" * 32)]))
    wrapped_sum = (1).to_bytes(32, "little")
    skip_to_200, to_infinity = "81490000", "0000"
    ask = "61" + skip_to_200 + to_infinity + "01"
    assert relay.respond(ask + sha256(wrapped_sum + b"\x02").hexdigest()[:32]) == "61"
    assert relay.respond(ask + "00" * 16) == "61" + skip_to_200 + to_infinity + "0202" + two + big
    assert Initiator(ItemSet()).open() == "6100000200"


def test_another_version_is_told_ours():
    assert Responder(ItemSet()).respond("62ffff") == "61"
    with pytest.raises(Refused, match="version 1"):
        Initiator(ItemSet()).advance("62")


@pytest.mark.parametrize(
    "message",
    [
        *("", "zz", "6", "00", "6100", "61000003", "61000001abcd"),
        "610021" + "00" * 34,
        "61000002ffffffffffffffff7f",
        "61" + "ff" * 1000,
        "610501ff00" + "01010100",
    ],
)
def test_malformed_messages_are_refused(message):
    with pytest.raises(Refused, match=r"^invalid: "):
        Responder(ItemSet()).respond(message)


def test_damaged_messages_get_a_refusal_or_a_well_formed_answer():
    rng = random.Random(4)
    ours, theirs = ItemSet(make_items(rng, 600, span=9)), ItemSet(make_items(rng, 700, span=9))
    client, sent = reconcile(ours, theirs, frame_limit=MIN_FRAME_LIMIT)
    relay, refused = Responder(theirs, frame_limit=MIN_FRAME_LIMIT), 0
    for _ in range(300):
        data = bytearray.fromhex(rng.choice(sent))
        data[rng.randrange(min(len(data), 60))] = rng.choice([0, 1, 2, 255, rng.randrange(256)])
        for step in (relay.respond, client.advance):
            try:
                answer = step(data.hex())
            except Refused:
                refused += 1
            else:
                assert answer is None or len(answer) <= MIN_FRAME_LIMIT
                assert relay.respond(answer or "61").startswith("61")
    assert 0 < refused < 600


@pytest.mark.parametrize("seed", range(5))
def test_an_item_set_agrees_with_a_sorted_list(seed):
    rng = random.Random(seed)
    pool = make_items(rng, 700, span=50)
    model, items = set(pool[:200]), ItemSet(pool[:200] + pool[:20])
    for share_added in (0.9, 0.5, 0.0, 0.0, 0.9):
        for item in rng.sample(pool, len(pool)):
            adding = rng.random() < share_added
            (items.add if adding else items.discard)(*item)
            (model.add if adding else model.discard)(item)
        packed = sorted(ITEM.pack(time, bytes.fromhex(event_id)) for time, event_id in model)
        assert items.between(0, len(items)) == packed
        for rank in rng.sample(range(len(packed)), len(packed) // 10):
            assert items.rank(packed[rank]) == rank
            assert items.between(rank // 2, rank) == packed[rank // 2 : rank]
            assert items.sum_below(rank) == sum(int.from_bytes(item[8:], "little") for item in packed[:rank])


def test_an_item_set_is_compact_even_while_it_loads():
    pairs = sorted(make_items(random.Random(5), 20_000))
    tracemalloc.start()
    try:
        count = len(ItemSet(pairs))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 50 * count
