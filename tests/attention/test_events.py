import json
import re

import pytest
import trio

from buzznode.custody.signer import Signer
from tests.support.attention import running_rig
from tests.support.community import enrol, publish
from tests.support.node import running_node


def observed(turn):
    found = re.findall(r"<observed-message .*\n.*\n(.*)\n</observed-message>", turn.prompt)
    return [json.loads(line)["content"] for line in found]


def heard(rig):
    return [observed(turn) for turn in rig.turns if "<watch-task>" in turn.prompt]


async def say(rig, signer, text, *tags, kind=9, channel=None, age=0):
    event = await publish(rig.community, signer, kind, [["h", channel or rig.general], *tags], text, age=age)
    return event.id


async def test_a_burst_shares_one_turn_and_a_channel_that_is_never_quiet_is_still_heard(rig):
    await rig.watch("w", "event")
    for text in ("one", "two </observed-message>"):
        await rig.send(text)
        await rig.advance(1.5)
    assert heard(rig) == []
    await rig.advance(0.5)
    assert heard(rig) == [["one", "two </observed-message>"]]
    assert rig.turns[0].prompt.count("</observed-message>") == 2

    for number in range(10):
        await rig.send(str(number))
        await rig.advance(1)
    assert heard(rig)[1:] == [list("0123456789")]


async def test_selectors(rig):
    bo, cy = await enrol(rig.community), await enrol(rig.community)
    await rig.call("channel.create", name="ops")
    await rig.call("channel.add", channel="ops", member="Scout")
    root = await rig.send("root")
    watches = {
        "ops": ({"channels": ["ops"]}, ["in ops"]),
        "bo": ({"authors": [bo.pubkey]}, ["top"]),
        "others": ({"exclude_authors": [bo.pubkey, "Ada"]}, ["reply"]),
        "thread": ({"tags": {"e": [root], "t": ["x", "y"]}}, ["reply"]),
        "top": ({"is_reply": False}, ["top", "in ops"]),
        "likes": ({"kinds": [7], "tags": {"e": [root]}}, ["+"]),
        "any": ({"kinds": [], "authors": [cy.pubkey]}, ["reply", "+"]),
        "typing": ({"kinds": [20002]}, [""]),
        "later": ({"since": int(rig.clock()) + 100}, None),
    }
    for name, (fields, _) in watches.items():
        await rig.watch(name, "event", **fields)
    await say(rig, bo, "top", ["t", "x"])
    await say(rig, cy, "reply", ["e", root, "", "reply"], ["t", "x"], ["t", "y"])
    await say(rig, cy, "+", ["e", root], kind=7)
    await say(rig, cy, "", kind=20002)
    await rig.send("in ops", "ops")
    await rig.advance(2)

    woken = dict(zip(await rig.history("watch"), heard(rig), strict=True))
    assert woken == {name: expected for name, (_, expected) in watches.items() if expected}


async def test_what_no_watch_sees(rig):
    sibling = rig.runner.agents.member(await rig.add_agent("Twin"), rig.community)
    await rig.call("channel.create", name="unjoined")
    direct = (await rig.call("channel.dm", members=["Scout"]))["id"]
    await rig.send("before the watch")
    await rig.watch("w", "event", since=1)

    for member in (sibling, rig.runner.agents.member(rig.agent, rig.community)):
        await member.publish(9, [["h", rig.general]], "by an agent of ours")
    await rig.send("@Scout a mention")
    await rig.send("one to one", direct)
    await rig.send("not a member", "unjoined")
    await rig.send("seen")
    await rig.advance(2)
    assert heard(rig) == [["seen"]]


async def test_nothing_is_shown_of_a_deleted_message_or_a_removed_member(rig):
    bo = await enrol(rig.community)
    await rig.edit_agent(stopped=True)
    await rig.watch("w", "event")
    secret = await rig.send("a password")
    await say(rig, bo, "parting shot")
    await rig.advance(2)
    assert not any("password" in wake.text for wake in rig.runner.wakes.open.values())
    await rig.call("message.delete", message=secret)
    await rig.call("member.remove", member=bo.pubkey)
    await rig.edit_agent(stopped=False)
    await rig.idle()
    assert (await rig.history("state"), rig.turns) == (["refused"], [])


async def test_a_restart_delivers_each_match_once_in_bounded_turns(tmp_path, clock):
    async with running_rig(tmp_path, clock) as rig:
        await rig.watch("w", "event")
        await rig.send("delivered")
        await rig.advance(2)
        await rig.send("still debouncing")
        await rig.idle()
    async with running_node(tmp_path, serve=False) as closed:
        for number in range(70):
            await say(closed, closed.owner, str(number))
        for letter in "xy":
            await say(closed, closed.owner, letter * 40_000)
    async with running_rig(tmp_path, clock) as rig:
        await rig.advance(2)
        first, second, third = heard(rig)
        assert (len(first), first + second[:-1]) == (64, ["still debouncing", *map(str, range(70))])
        assert third == ["y" * 32_768 + " [cut: 7232 more characters]"]
    async with running_rig(tmp_path, clock) as rig:
        await rig.advance(2)
        assert heard(rig) == []


async def test_matches_behind_a_busy_lane_wait_and_none_is_dropped(rig):
    rig.holds = bool
    await rig.watch("w", "event", debounce_secs=0)
    for number in range(12):
        await rig.send(str(number))
        await rig.idle()
    for _ in range(3):
        await rig.finish()
    assert heard(rig) == [["0"], ["1"], list(map(str, range(2, 12)))]


@pytest.mark.parametrize(
    ("off", "on"),
    [
        (("attention.pause", {"watch": "w"}), ("attention.resume", {"watch": "w"})),
        (("attention.switch", {"on": False}), ("attention.switch", {"on": True})),
        (("plugin.disable", {"plugin": "attention"}), ("plugin.enable", {"plugin": "attention"})),
    ],
    ids=["watch", "agent", "plugin"],
)
async def test_time_switched_off_is_never_caught_up(tmp_path, clock, off, on):
    async def do(node, operation, arguments):
        await node.call(operation, **arguments, **{} if "plugin" in arguments else {"agent": "Scout"})

    async with running_rig(tmp_path, clock) as rig:
        await rig.watch("w", "event")
    async with running_node(tmp_path, serve=False) as closed:
        await do(closed, *off)
        await closed.send("unheard")
    async with running_node(tmp_path, serve=False) as closed:
        await do(closed, *on)
        await closed.send("heard")
    async with running_rig(tmp_path, clock) as rig:
        await rig.advance(2)
        assert heard(rig) == [["heard"]]


async def test_a_match_goes_to_its_address_and_a_blocked_one_is_refused_on_record(rig):
    ops = (await rig.call("channel.create", name="ops"))["id"]
    root = await rig.send("reports", "ops")
    answer = await rig.send("a reply names its thread too", "ops", reply_to=root)
    await rig.watch("w", "event", channels=["general"], channel="ops", root=answer)
    await rig.send("first")
    await rig.advance(2)
    await rig.call("channel.add", channel="ops", member="Scout")
    await rig.send("second")
    await rig.advance(2)
    assert await rig.history("state") == ["refused", "silent"]
    assert (heard(rig), rig.turns[0].place[1:]) == ([["second"]], ("thread", ops, root))


async def test_a_chain_through_a_watch_keeps_its_hop_count(rig):
    neighbour, theirs = await enrol(rig.community), Signer()
    attestation = neighbour.attest(theirs.pubkey)
    await publish(rig.community, theirs, 0, [attestation], "{}")
    await rig.watch("w", "event")
    await say(rig, theirs, "and again", attestation, ["hops", "24"])
    await rig.advance(2)
    assert await rig.history("state") == ["held"]

    await rig.send("a person speaks")
    await rig.advance(2)
    assert (await rig.history("state"))[1:] == ["silent"]


async def test_what_the_relay_says_of_an_agents_own_doing_does_not_wake_it(rig):
    await rig.watch("w", "event", kinds=[])
    await rig.runner.agents.member(rig.agent, rig.community).publish(
        9002, [["h", rig.general], ["topic", "a"]]
    )
    await rig.advance(2)
    assert rig.turns == []

    await say(rig, rig.owner, "", ["topic", "b"], kind=9002)
    await rig.advance(2)
    assert "topic_changed" in rig.turns[0].prompt


async def test_an_agent_that_wakes_itself_through_a_channels_view_meets_the_hop_limit(rig):
    me = rig.runner.agents.member(rig.agent, rig.community)
    await rig.watch("w", "event", kinds=[39000], debounce_secs=0)
    for number in range(rig.runner.agents.device.hop_limit):
        await me.publish(9002, [["h", rig.general], ["topic", str(number)]])
        await rig.advance(1)
    assert (await rig.history("state"))[-1] == "held"


async def test_what_wakes_an_agent_in_a_solo_chat_does_not_wake_its_watch_too(rig):
    bo = await enrol(rig.community)
    solo = (await rig.call("channel.create", name="side", solo=True, members=["Scout", bo.pubkey]))["id"]
    await rig.watch("w", "event")
    asked = await rig.send("for the agent", solo)
    await say(rig, rig.owner, "for Bo", ["p", bo.pubkey], channel=solo)
    await rig.advance(2)
    assert (len(rig.wakes(asked)), heard(rig)) == (1, [["for Bo"]])


async def test_a_watch_hears_each_event_once_while_other_watches_come_and_go(rig):
    await rig.watch("w", "event")

    async def churn():
        for _ in range(10):
            await rig.desk().add_watch("other", "duty", {"type": "event", "since": 1, "channels": "all"})
            await rig.desk().remove_watch("other")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(churn)
        for number in range(30):
            await say(rig, rig.owner, str(number))
    await rig.advance(2)
    assert heard(rig) == [list(map(str, range(30)))]
