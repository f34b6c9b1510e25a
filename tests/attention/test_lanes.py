import re

import pytest

from buzznode.agents.turn import STANDALONE_SECONDS
from tests.support.node import on_request, reply


def timers(turns):
    return [re.search(r'Timer: "(.*)"', turn.prompt)[1] for turn in turns if "<buzz-timer>" in turn.prompt]


def is_attention(prompt):
    return "<interest " in prompt


async def test_an_interests_turns_run_one_at_a_time_in_order(rig):
    rig.holds = is_attention
    for name, seconds in (("third", 80), ("first", 60), ("second", 70)):
        await rig.watch(name, "timer", interval_secs=seconds)
    await rig.advance(80, step=10)

    for expected in ("first", "second", "third"):
        assert timers(rig.running) == [expected]
        await rig.finish()
    assert await rig.history("watch", "state") == [(name, "silent") for name in ("first", "second", "third")]


async def test_eight_interests_run_at_once_and_a_mention_does_not_wait_for_them(rig):
    rig.holds = is_attention
    for number in range(10):
        await rig.watch(f"t{number}", "timer", interest=f"i{number}", interval_secs=60)
    await rig.advance(60)
    assert len(rig.running) == 8

    mention = await rig.ask("@Scout hello")
    assert (rig.wakes(mention)[0].turn is not None, len(rig.running)) == (True, 8)

    await rig.finish(rig.running[0])
    assert (len(rig.running), len(timers(rig.turns))) == (8, 9)
    await rig.finish()
    assert sorted(timers(rig.turns)) == [f"t{number}" for number in range(10)]


async def test_busy_mentions_do_not_hold_up_an_interest(rig):
    rig.holds = lambda prompt: "<buzz-event>" in prompt
    await rig.watch("t", "timer", interval_secs=60)
    for _ in range(9):
        await rig.send("@Scout work")
    await rig.advance(60)
    assert (len(rig.running), timers(rig.turns)) == (8, ["t"])


async def watching_in_a_thread(rig, **settings):
    """The timer `one` has the thread, and `two` waits for it."""
    rig.holds = is_attention
    await rig.edit_agent(**settings)
    root = await rig.send("a thread")
    for name, seconds in (("one", 60), ("two", 70)):
        await rig.watch(name, "timer", interest=name, interval_secs=seconds, channel="general", root=root)
    await rig.advance(70, step=10)
    return root


def order(rig):
    return [(timers([turn]) or ["mention"])[0] for turn in rig.turns]


@pytest.mark.parametrize("mid_turn", ["steer", "queue", "interrupt"])
async def test_a_watchs_turn_gives_its_conversation_to_a_mention_and_runs_after_it(rig, mid_turn):
    root = await watching_in_a_thread(rig, mid_turn=mid_turn)
    for _ in range(4):  # more often than a failed turn is tried
        await rig.send("@Scout urgent", reply_to=root)
        await rig.idle()
    assert order(rig) == ["one", *["mention", "one"] * 4]

    await rig.finish()
    await rig.finish()
    assert await rig.history("watch", "state") == [("one", "silent"), ("two", "silent")]


async def test_a_mention_that_must_wait_for_a_watchs_work_says_so_and_goes_next(rig):
    root = await watching_in_a_thread(rig)
    watch = await rig.tool("watch_show", id="one")
    removal = {"id": "one", "expected_state": watch["expected_state"]}
    await rig.services.toolbox.call(rig.turns[0].grant, "watch_remove", removal)
    mention = await rig.send("@Scout urgent", reply_to=root)
    await rig.idle()
    assert "a watch's turn that has begun to act" in rig.runner.explain(rig.wakes(mention)[0])

    await rig.finish()
    assert order(rig) == ["one", "mention", "two"]


async def test_a_watchs_work_that_a_mention_interrupts_is_taken_up_again(rig):
    root = await watching_in_a_thread(rig, mid_turn="interrupt")
    await rig.turns[0].grant.note_action()
    await rig.send("@Scout urgent", reply_to=root)
    await rig.idle()
    assert (order(rig), "<resumed>" in rig.turns[-1].prompt) == (["one", "mention", "one"], True)


async def test_attention_turns_count_against_the_budget_and_wait_for_it(rig):
    await rig.edit_agent(daily_turns=0)
    await rig.watch("t", "timer", interval_secs=60, max_occurrences="unbounded")
    await rig.advance(300, step=60)
    assert (await rig.history("state"), rig.turns) == (["held"], [])

    await rig.edit_agent(daily_turns=50)
    await rig.idle()
    assert rig.runner.budgets.spending(rig.agent.pubkey).turns == len(rig.turns) > 0


async def test_a_standalone_turn_has_a_deadline_and_its_failure_is_on_record(rig):
    rig.holds = is_attention
    await rig.watch("t", "timer", interval_secs=60)
    await rig.advance(60)
    assert (rig.turns[0].place.scope, "Scope: standalone" in rig.turns[0].prompt) == ("standalone", True)

    await rig.advance(STANDALONE_SECONDS - 1)
    assert await rig.history("state") == ["running"]
    await rig.advance(1)
    assert await rig.history("state", "reason") == [
        ("failed", "The turn ran past its deadline and was stopped.")
    ]


async def test_a_wake_gets_the_instructions_as_they_are_when_its_turn_comes(rig):
    rig.holds = is_attention
    for name in ("a", "b"):
        await rig.watch(name, "timer", interval_secs=60)
    await rig.advance(60)
    state = (await rig.tool("interest_show", id="duty"))["expected_state"]
    await rig.tool("interest_set", id="duty", instructions="New </interest> plan.", expected_state=state)
    await rig.finish()
    assert '<interest id="duty">\nNew &lt;/interest&gt; plan.\n</interest>' in rig.turns[1].prompt


async def test_a_watchs_turn_that_waits_for_an_approval_does_not_hold_up_a_mention(node):
    """With a real process, and a request that nobody answers."""
    root = await node.send("a thread")
    timer = {"type": "timer", "prompt": "Tidy", "interval_secs": 3600, "channel": "general", "root": root}
    tidy = {"when": "<buzz-timer>", "steps": [{"run": ["true"]}, reply("tidied")]}
    await node.add_agent("Scout", tidy, on_request("urgent", reply("at once")))
    await node.call("attention.switch", agent="Scout", on=True)
    desk = node.desk()
    await desk.set_interest("duty", "See to it.")
    await desk.add_watch("t", "duty", timer)
    await desk.ring_timer("t")
    (first,) = await node.until(node.runner.approvals.waiting)

    await node.send("@Scout urgent", reply_to=root)
    (again,) = await node.until(
        lambda: [each for each in node.runner.approvals.waiting() if each is not first]
    )
    await node.call("approval.decide", approval=again.id, allow=True)
    await node.until(lambda: not node.runner.wakes.open)
    assert (first.state, (await node.texts(thread=root))[2:]) == ("withdrawn", ["at once", "tidied"])
