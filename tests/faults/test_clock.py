"""The wall clock jumping under a running node. Only this process's `time` module is changed."""

# ruff: noqa: F811 (fixtures)
import time
from functools import partial

import pytest

from buzznode.agents.approvals import APPROVAL_SECONDS
from buzznode.chat import canvas
from buzznode.chat.member import Member
from buzznode.harness.contract import Action, AgentError
from buzznode.tasks import background
from tests.support import attention
from tests.support.attention import clock, rig  # noqa: F401
from tests.support.node import on_request, reply, running_node

HOUR, YEAR = 3600, 365 * 86400


@pytest.fixture
def set_clock(monkeypatch):
    real = time.time_ns

    def set_clock(offset):
        monkeypatch.setattr(time, "time_ns", lambda: real() + offset * 10**9)
        monkeypatch.setattr(time, "time", lambda: real() / 10**9 + offset)

    return set_clock


@pytest.mark.parametrize("offsets", [(0, YEAR, 0), (0, -YEAR, 0), (0, -600, -7200)])
async def test_the_latest_change_wins_and_every_mention_is_answered(tmp_path, set_clock, offsets):
    async with running_node(tmp_path) as node:
        await node.add_agent("Echo", on_request(r"number (\d)", reply(r"answer \1")))
        edited = await node.send("draft")
        for number, offset in enumerate(offsets):
            set_clock(offset)
            asked = await node.ask(f"@Echo number {number}")
            await node.call("message.edit", message=edited, text=f"draft {number}")
            await node.call("channel.edit", channel="general", topic=f"topic {number}")
            await node.call("channel.create", name=f"channel-{number}")
            await node.call("agent.edit", agent="Echo", settings={"about": f"about {number}"})
            await canvas.save(me := Member(node.community, node.owner), me.channel("general"), f"{number}")
            await me.update_profile(about=f"about {number}")

            assert await node.texts(thread=asked) == [f"@Echo number {number}", f"answer {number}"]
            assert await node.texts(thread=edited) == [f"draft {number}"]
            assert node.community.state.channels[node.general].topic == f"topic {number}"
            assert f"about {number}" in node.community.log.current(me.pubkey, 0).event.content
        await node.call("audit.check")
    async with running_node(tmp_path) as node:
        assert await node.call("wake.settle") == []


HOURLY = [{"interval_secs": HOUR}, {"cron": "0 * * * *", "timezone": "UTC"}]


@pytest.mark.parametrize("schedule", HOURLY)
@pytest.mark.parametrize("fires_first", [True, False])
async def test_a_timer_goes_on_once_a_clock_that_was_far_ahead_is_put_right(rig, schedule, fires_first):
    rig.clock.sleep(YEAR)
    await rig.watch("t", "timer", max_occurrences="unbounded", **schedule)
    await rig.advance(HOUR * fires_first)

    rig.clock.sleep(-YEAR)
    await rig.advance(HOUR)  # by when it has noticed
    await rig.advance(2 * HOUR, step=HOUR)

    assert len(rig.turns) == 2 + fires_first


@pytest.mark.parametrize("schedule", HOURLY)
async def test_a_small_step_back_repeats_no_occurrence(rig, schedule):
    await rig.watch("t", "timer", max_occurrences="unbounded", **schedule)
    await rig.advance(HOUR)

    rig.clock.sleep(-2 * HOUR)
    await rig.advance(2 * HOUR, step=HOUR)
    assert len(rig.turns) == 1
    await rig.advance(HOUR)
    assert len(rig.turns) == 2


@pytest.mark.parametrize("correction", [0, YEAR])
async def test_a_timer_that_starts_tomorrow_waits_for_that(rig, correction):
    rig.clock.sleep(correction)
    start = int(time.time()) + 24 * HOUR
    await rig.watch("t", "timer", interval_secs=60)
    await rig.change("watch_rearm", "t", at=start)

    rig.clock.sleep(-correction)
    await rig.advance(23 * HOUR, step=HOUR)
    assert not rig.turns
    await rig.advance(3 * HOUR, step=HOUR)
    assert len(rig.turns) == 1


@pytest.mark.parametrize("schedule", [{"interval_secs": 24 * HOUR}, {"cron": "0 0 1 1 *", "timezone": "UTC"}])
async def test_a_clock_that_is_far_behind_for_a_while_spends_no_timer(rig, schedule):
    """As when a machine starts with a flat battery, and is then told the time."""
    await rig.watch("t", "timer", **schedule)
    due = (await rig.show("t"))["object"]["next_due"]

    rig.clock.sleep(-10 * YEAR)
    await rig.advance(HOUR)
    rig.clock.sleep(10 * YEAR)
    await rig.advance(HOUR)

    assert not rig.turns and (await rig.show("t"))["object"]["next_due"] == due


async def test_a_budget_spent_and_renewed_by_a_wrong_clock_neither_binds_nor_frees_the_agent(rig):
    async def wake():
        made = await rig.runner.wake(rig.agent, rig.community, source="test", text="tick")
        await rig.idle()
        return made

    await rig.edit_agent(daily_turns=2)
    rig.clock.sleep(YEAR)
    await rig.runner.budgets.renew(rig.agent.pubkey)
    wakes = [await wake() for _ in range(3)]
    assert [each.hold for each in wakes] == [None, None, "budget"]

    rig.clock.sleep(-YEAR)
    await rig.advance(30)

    assert (wakes[2].hold, (await wake()).hold, (await wake()).hold) == (None, None, "budget")


async def test_a_retry_does_not_wait_for_the_clock_to_come_round_again(rig, monkeypatch):
    monkeypatch.setattr(attention, "AgentError", partial(AgentError, retryable=True))
    rig.failure = "overloaded"
    wake = await rig.runner.wake(rig.agent, rig.community, source="test", text="tick")
    await rig.idle()
    assert (wake.state, wake.attempts) == ("queued", 1)

    rig.failure = None
    rig.clock.sleep(-YEAR)
    await rig.advance(30)

    assert not wake.is_open


@pytest.mark.parametrize("jump", [-YEAR, YEAR])
async def test_a_request_for_approval_lasts_its_half_hour_whatever_the_date(rig, jump):
    wake, approvals = (
        await rig.runner.wake(rig.agent, rig.community, source="test", text="x"),
        rig.runner.approvals,
    )
    async with background() as nursery:
        nursery.start_soon(approvals.ask, wake, rig.folder, Action(kind="execute", title="ls", command="ls"))
        await rig.idle()

        rig.clock.sleep(jump)
        await rig.advance(APPROVAL_SECONDS - 1)
        assert [each.state for each in approvals.waiting()] == ["pending"]
        await rig.advance(2)
        assert [each.state for each in approvals.waiting()] == ["expired"]
