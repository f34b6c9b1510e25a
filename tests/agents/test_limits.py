import time

import pytest
import trio

from buzznode.agents.holds import HELD_EMOJI
from buzznode.agents.runner import MAX_WAITING_WAKES, LaneFull
from buzznode.agents.wakes import Wake
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from tests.support.community import enrol, publish, visible
from tests.support.node import PATIENCE_SECONDS, on_request, reply, running_node


async def held(node):
    return [wake for wake in await node.call("wake.list") if wake["state"] == "held"]


@pytest.mark.parametrize("where", [{}, {"channel": "general"}], ids=["one thread", "a new thread each time"])
async def test_agents_that_always_tag_each_other_pause_and_continue_when_told(node, where):
    limit = 6 if where else 24  # each new thread is a new process
    if where:
        await node.call("agent.device", hop_limit=limit)
    await node.add_agent("Ping", on_request("", reply("@Pong yours", **where)))
    await node.add_agent("Pong", on_request("", reply("@Ping yours", **where)))

    await node.ask("@Ping serve")
    (paused,) = await held(node)
    assert (paused["hold"], len(await node.texts())) == ("hops", 1 + limit)

    await node.call("wake.act", action="release")
    await node.until(lambda: any(w.hold and w.id != paused["id"] for w in node.runner.wakes.open.values()))
    assert len(await node.texts()) == 1 + 2 * limit


async def test_an_agent_of_another_runner_cannot_keep_a_loop_going(node):
    await node.call("agent.device", hop_limit=6)
    agent, sibling = await node.add_agent("Echo", on_request("", reply())), Signer()
    attestation = node.owner.attest(sibling.pubkey)
    await publish(node.community, sibling, 0, [attestation], "{}")
    root = await node.send("a thread")

    states = []
    for turn in range(4):
        tags = [["h", node.general], ["e", root, "", "reply"], ["p", agent.pubkey], attestation]
        event = await publish(node.community, sibling, 9, tags, f"again {turn}")
        states.append((await node.wake_in(event.id, "answered", "held")).state)

    assert states == ["answered", "answered", "answered", "held"]


async def test_a_spent_budget_holds_every_lane_across_a_restart_until_the_owner_lifts_it(tmp_path):
    async with running_node(tmp_path) as node:
        await node.add_agent("Echo", on_request("", reply()), {"when": "", "steps": []}, daily_turns=2)
        first = await node.ask("@Echo 1")
        await node.ask("@Echo 2", reply_to=first)

    async with running_node(tmp_path) as node:
        message = await node.ask("@Echo 3")
        echo, here = node.runner.agents.find("Echo").pubkey, node.community.id
        watch = Wake(agent=echo, community=here, cause="an anchor", source="test", text="tick", lane="ops")
        await node.runner.wakes.add([watch])
        await node.until(lambda: watch.state == "held")
        assert [wake["hold"] for wake in await held(node)] == ["budget", "budget"]
        assert len(node.prompts("Echo")) == 2

        await node.call("wake.act", action="release", wakes=[watch.id])
        await node.wake_in(message, "answered")
        await node.until(lambda: watch.state == "silent")


async def test_money_counts_too_and_the_budget_comes_back_the_next_day(node, monkeypatch):
    await node.add_agent("Dear", on_request("", {"usage": {"cost_usd": 30}}, reply()))
    await node.ask("@Dear 1")
    message = await node.ask("@Dear 2")
    assert "$30.00" in node.wakes(message)[0].reason

    now, now_ns = time.time, time.time_ns
    monkeypatch.setattr(time, "time", lambda: now() + 25 * 3600)
    monkeypatch.setattr(time, "time_ns", lambda: now_ns() + 25 * 3600 * 10**9)
    node.runner.changes.notify("conversation", "")

    await node.wake_in(message, "answered")


async def test_raising_a_budget_lets_its_held_wakes_run(node):
    await node.add_agent("Echo", on_request("", reply()), daily_turns=0)
    message = await node.ask("@Echo hello")

    await node.call("agent.edit", agent="Echo", settings={"daily_turns": 1})

    await node.wake_in(message, "answered")


async def test_usage_that_is_not_reported_is_unknown_and_the_turn_still_counts(node):
    await node.add_agent("Echo", on_request("", reply()))
    await node.ask("@Echo hello")

    (turn,) = await node.call("agent.turns", agent="Echo")
    assert set(turn["usage"].values()) == {None}
    assert (await node.call("agent.show", agent="Echo"))["today"]["turns"] == 1


async def test_wakes_without_a_message_are_bounded(node):
    agent = await node.add_agent("Echo", stopped=True)

    async def wake(text="look"):
        await node.runner.wake(agent, node.community, source="plugin:test", text=text, channel=node.general)

    with pytest.raises(BuzzError, match="64 KiB"):
        await wake("é" * 40_000)
    for _ in range(MAX_WAITING_WAKES):
        await wake()
    with pytest.raises(LaneFull):
        await wake()


async def test_continuing_a_chain_does_not_pass_an_agent_off_as_a_person(node):
    await node.call("agent.device", hop_limit=1)
    await node.add_agent("Teller", on_request("", reply("@Quiet for your information")))
    await node.add_agent("Quiet", on_request("", {"say": "Nothing to add."}))
    await node.ask("@Teller go")

    await node.call("wake.act", action="release")
    await node.call("wake.settle")

    (prompt,) = node.prompts("Quiet")
    assert ("An agent mentioned you" in prompt, len(await node.texts())) == (True, 2)


async def test_a_teammate_sees_that_a_spent_budget_holds_their_mention(node):
    agent = await node.add_agent("Echo", on_request("", reply()), respond_to="anyone", daily_turns=0)
    teammate = await enrol(node.community)

    async def marks():
        return [each.content for each in await visible(node.community, teammate, kinds=[kinds.REACTION])]

    async def until_marks(wanted):
        with trio.fail_after(PATIENCE_SECONDS):
            while (head := node.community.log.head) and await marks() != wanted:
                await node.community.log.after(head)

    await publish(node.community, teammate, 9, [["h", node.general], ["p", agent.pubkey]], "hello")
    await until_marks([HELD_EMOJI])
    await node.call("agent.edit", agent="Echo", settings={"daily_turns": 1})
    await until_marks([])


async def test_what_a_failed_turn_cost_counts_against_the_budget(node):
    await node.add_agent("Dear", on_request("", {"usage": {"cost_usd": 30}}, {"fail": "out of ink"}))
    await node.ask("@Dear 1")

    (wake,) = node.wakes(await node.ask("@Dear 2"))

    assert (wake.hold, len(node.prompts("Dear"))) == ("budget", 1)
