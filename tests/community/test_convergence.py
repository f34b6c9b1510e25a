"""The same events give the same community, whoever placed their records and however they arrive."""

import random

import pytest

from buzznode.community.check import check_community
from buzznode.community.community import open_community
from buzznode.community.replication import replicate
from buzznode.custody.signer import Signer
from buzznode.nostr import kinds
from buzznode.store.entry import Origin
from tests.support.community import History, scratch_community, visible

ROLES = ["guest", "member", "bot", "admin", "owner"]


def random_history(rng):
    history = History()
    people = [
        history.founder,
        history.enrol("admin"),
        history.enrol("admin"),
        history.enrol(),
        history.enrol(),
    ]
    agent = Signer()
    history.write(agent, kinds.PROFILE, [people[3].attest(agent.pubkey)], "{}")
    everyone = [*people, agent, Signer()]
    channels = [
        history.channel(
            creator, (people[1], "owner"), (people[2], "admin"), people[4], agent, visibility=sort
        )
        for creator, sort in ((people[0], "private"), (people[3], "open"))
    ]
    messages = []
    for step in range(70):
        author, channel = rng.choice(everyone + people[:3]), ["h", rng.choice(channels)]
        target, at = ["p", rng.choice(everyone).pubkey], history.now + rng.randint(-10, 10)
        records = [event for event in history.events if event.kind == kinds.ORDER_RECORD]
        after = rng.choice(records[-12:]) if rng.random() < 0.5 else None
        if not messages or rng.random() < 0.25:
            messages.append(
                (author, channel, history.write(author, kinds.MESSAGE, [channel], str(step), at=at))
            )
            continue
        writer, home, message = rng.choice(messages)
        aimed = [home, ["e", message.id]]
        if rng.random() < 0.2:
            who, kind, tags = rng.choice(
                [
                    (writer, kinds.EDIT, aimed),
                    (author, kinds.REACTION, aimed),
                    (writer, kinds.DELETION, aimed),
                    (author, kinds.STATUS, [["d", "general"]]),
                    (rng.choice(people), kinds.PROFILE, []),
                ]
            )
            history.write(who, kind, tags, str(step), at=at)
        elif rng.random() < 0.05:
            channels.append(history.channel(author, *people[:3], after=after))
        else:
            kind, *tags = rng.choice(
                [
                    (kinds.ROSTER_ADD, target, ["role", rng.choice(["member", "admin"])]),
                    (kinds.ROSTER_ROLE, target, ["role", rng.choice(["member", "admin"])]),
                    (rng.choice([kinds.ROSTER_REMOVE] * 3 + [kinds.ROSTER_LEAVE]), target),
                    *[(kinds.CHANNEL_ADD, channel, target, ["role", rng.choice(ROLES)])] * 3,
                    *[(kinds.CHANNEL_REMOVE, channel, target)] * 2,
                    (rng.choice([kinds.CHANNEL_JOIN] * 3 + [kinds.CHANNEL_DELETE]), channel),
                    (kinds.CHANNEL_LEAVE, channel),
                    (kinds.CHANNEL_EDIT, channel, ["visibility", rng.choice(["open", "private"])]),
                    (kinds.CHANNEL_EDIT, channel, ["join_role", rng.choice(["guest", "member"])]),
                    (kinds.CHANNEL_EDIT, channel, ["topic", str(step)]),
                    (kinds.MODERATE, *aimed),
                ]
            )
            signer = rng.choice(everyone) if rng.random() < 0.15 else author
            history.command(author, kind, *tags, after=after, signer=signer, at=at)
    return history, everyone


def in_batches(rng, events):
    while events:
        size = rng.choice([1, 1, 3, 20])
        yield events[:size]
        events = events[size:]


async def appearance(node, readers):
    """The state, and what each reader who is admitted sees, with the relay's views by their tags."""
    seen = {}
    for reader in readers:
        if node.state.admits(reader.pubkey):
            events = await visible(node, reader)
            views = {(e.kind, str(e.tags)) for e in events if e.kind in (13534, 39000, 39001, 39002)}
            seen[reader.pubkey] = {e.id for e in events if e.kind not in kinds.LOCAL_ONLY}, views
    return node.state, seen


@pytest.mark.parametrize("seed", range(12))
async def test_any_order_and_batching_gives_the_same_community(tmp_path, seed):
    rng = random.Random(seed)
    history, readers = random_history(rng)
    events = history.events
    arrivals = [[events], in_batches(rng, events), in_batches(rng, rng.sample(events * 2, len(events) * 2))]
    expected = None
    for batches in arrivals:
        async with scratch_community(tmp_path, Signer(), history.founding) as node:
            for batch in batches:
                await replicate(node, batch, Origin.SYNCED)
            expected = expected or await appearance(node, readers)
            assert await appearance(node, readers) == expected
            await check_community(node)
        async with open_community(node.log.db.path, node.owner, node.relay) as reopened:
            assert await appearance(reopened, readers) == expected
            assert reopened.log.head == node.log.head


@pytest.mark.parametrize("seed", range(8))
async def test_a_node_that_cannot_read_one_channel_agrees_on_the_rest(tmp_path, seed):
    history, _ = random_history(random.Random(seed))
    secret = next(event.tag("h") for event in history.events if event.kind == kinds.CHANNEL_CREATE)
    states = []
    for events in (history.events, [event for event in history.events if event.tag("h") != secret]):
        async with scratch_community(tmp_path, Signer(), history.founding) as node:
            await replicate(node, events, Origin.SYNCED)
        states.append((node.state.roster, node.state.channels | {secret: None}))
    assert states[0] == states[1]
