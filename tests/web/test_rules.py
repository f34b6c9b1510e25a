"""The rules behind the chat pages, without a browser."""

import random
import time

import pytest

from buzznode.chat.member import Member
from buzznode.community.replication import replicate
from buzznode.nostr import kinds
from buzznode.store.entry import Origin
from buzznode.web import addressing, chooser, unread
from buzznode.web.views import stretch
from tests.support.ui_scene import add_person, say


def owner_of(node):
    return Member(node.community, node.owner)


def absent(pubkey):
    return ""


async def test_the_chooser_s_order(node):
    await add_person(node, "Ann", channel=None)
    for name in ("Joanna", "Mary Annis", "Mary Ann", "Annabel", "Anna"):
        await add_person(node, name)
    await node.add_agent("Annotator", stopped=True)
    me = owner_of(node)

    def offered(typed):
        found = chooser.choices(me, me.channel("general"), typed, (), absent)
        return [me.directory.name(key) for key in found.pubkeys], found.exact and me.directory.name(
            found.exact
        )

    assert offered("ANN") == (
        ["Annotator (scripted)", "Anna", "Annabel", "Mary Ann", "Mary Annis", "Ann"],
        "Ann",
    )
    assert offered("mary") == (["Mary Ann", "Mary Annis"], None)
    assert offered("annotator")[1] == "Annotator (scripted)"
    assert offered("oanna") == offered("npub1") == ([], None)


async def test_agents_of_one_name_go_by_recency_then_by_whose_they_are_then_by_presence(node):
    keys = [(await node.add_agent(f"Scout{n}", stopped=True)).pubkey for n in range(4)]
    for key in keys:
        await node.runner.agents.member(node.runner.agents.get(key), node.community).update_profile(
            display_name="Scout"
        )
    me = owner_of(node)
    first, second, third, fourth = sorted(keys, key=me.directory.label)
    statuses = {second: "away", third: "online"}

    def offered(managed=()):
        found = chooser.choices(me, me.channel("general"), "sc", managed, lambda k: statuses.get(k, ""))
        return found.pubkeys

    assert offered() == [third, second, first, fourth]
    assert offered({fourth}) == [fourth, third, second, first]
    await node.send("for you", mentions=[first])
    assert offered({fourth}) == [first, fourth, third, second]


async def test_namesakes_are_told_apart(node):
    twins = [(await add_person(node, "Kim")).pubkey for _ in range(2)]
    me = owner_of(node)
    general = me.channel("general")
    assert chooser.choices(me, general, "kim", (), absent).exact is None
    for twin in twins:
        assert addressing.audience_of(me, general, f"@{addressing.written_name(me, twin)} hi").members == [
            twin
        ]


async def test_stretches_cover_a_channel_once_however_its_seconds_are_filled(node):
    mira, me, dice, now = await add_person(node, "Mira"), owner_of(node), random.Random(1), int(time.time())
    events = [
        mira.sign(
            kinds.MESSAGE,
            [["h", node.general], ["ms", str(dice.randrange(3))]],
            str(n),
            now - dice.choice((9, 9, n)),
        )
        for n in range(300)
    ]
    await replicate(node.community, events, Origin.SYNCED)
    backwards = [await stretch.ending_at(me, node.general, None)]
    while backwards[0].after:
        backwards.insert(0, await stretch.ending_at(me, node.general, backwards[0].after))
    forwards = [await stretch.between(me, node.general, None, None)]
    while forwards[-1].upto:
        forwards.append(await stretch.between(me, node.general, forwards[-1].upto, None))
    for way in (backwards, forwards):
        shown = [entry.event for each in way for entry in each.entries if entry.event.kind == kinds.MESSAGE]
        assert shown == sorted(events, key=stretch.display_order)


@pytest.mark.parametrize("flood", [200, 20_000])
async def test_a_flood_does_not_bury_a_mention_and_a_deleted_message_is_not_unread(node, monkeypatch, flood):
    monkeypatch.setattr(unread, "_FLOOD", flood)
    mira, me, db = await add_person(node, "Mira"), owner_of(node), node.services.db
    mention = await say(mira, "@Ada look")
    later = int(time.time()) + 60
    events = [mira.sign(kinds.MESSAGE, [["h", node.general]], str(n), later) for n in range(250)]
    await replicate(node.community, events, Origin.SYNCED)
    await node.send("one's own is never unread")
    assert await unread.tallies(db, me) == {node.general: (unread.KEPT + 1, 1)}
    await node.call("message.delete", message=mention)
    assert await unread.tallies(db, me) == {node.general: (unread.KEPT, 0)}
    await node.call("unread.clear", channel="general")
    assert await unread.tallies(db, me) == {}
