from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
import trio

from buzznode.attention.schedule import next_by_cron
from buzznode.errors import BuzzError
from tests.support.attention import running_rig


async def facts(rig, *names):
    shown = (await rig.show("t"))["object"]
    return tuple(shown[name] for name in names)


async def test_an_interval_does_not_drift_and_a_spent_timer_goes(rig):
    start = rig.clock()
    await rig.watch("t", "timer", interval_secs=100, max_occurrences=3)
    await rig.advance(99)
    assert rig.turns == []
    await rig.advance(18)
    assert await facts(rig, "used", "next_due") == (1, start + 200)

    await rig.advance(183, step=61)
    assert ["last occurrence" in turn.prompt for turn in rig.turns] == [False, False, True]
    assert (await rig.show("t"))["result"] == "not-found"


async def test_times_missed_asleep_make_one_late_wake(rig):
    start = rig.clock()
    await rig.watch("t", "timer", interval_secs=3600, max_occurrences="unbounded")
    rig.clock.sleep(5 * 3600 + 600)
    await rig.advance(30)
    assert ["is late" in turn.prompt for turn in rig.turns] == [True]
    assert await facts(rig, "used", "next_due") == (1, start + 6 * 3600)


async def test_times_missed_while_the_node_was_down_make_one_wake(tmp_path, clock):
    async with running_rig(tmp_path, clock) as rig:
        await rig.watch("t", "timer", interval_secs=60, max_occurrences=5)
        await rig.advance(60)
    clock.sleep(600)
    for expected in (1, 0):
        async with running_rig(tmp_path, clock) as rig:
            assert (len(rig.turns), await facts(rig, "used")) == (expected, (2,))


async def test_a_turn_cut_off_by_a_restart_runs_again_as_the_same_occurrence(tmp_path, clock):
    async with running_rig(tmp_path, clock) as rig:
        rig.holds = bool
        await rig.watch("t", "timer", interval_secs=60)
        await rig.advance(60)
        assert len(rig.running) == 1
    async with running_rig(tmp_path, clock) as rig:
        assert (len(rig.turns), await rig.history("state")) == (1, ["silent"])
        assert (await rig.show("t"))["object"] is None


async def test_a_turn_cut_off_just_after_its_post_does_not_post_again(tmp_path, clock):
    async with running_rig(tmp_path, clock) as rig:
        rig.holds = bool
        await rig.watch("t", "timer", interval_secs=60)
        await rig.advance(60)
        grant = rig.turns[0].grant  # only the log hears of this post, as when a kill follows it at once
        await grant.member.publish(9, [["h", rig.general], *grant.reply_tags()], "It is time.")
    async with running_rig(tmp_path, clock) as rig:
        assert (len(rig.turns), await rig.history("state")) == (0, ["answered"])


async def test_a_failed_turn_does_not_spend_the_occurrence(rig):
    rig.failure = "The model is away."
    await rig.watch("t", "timer", interval_secs=86_400)
    await rig.advance(86_400)
    assert await facts(rig, "status", "used") == ("armed", 0)
    assert (await rig.show("t"))["last_error"] == "The model is away."

    await rig.advance(60)
    rig.failure = None
    await rig.advance(299)
    assert await rig.history("state") == ["failed", "failed"]
    await rig.advance(1)
    assert (await rig.history("state"))[2:] == ["silent"]
    assert (await rig.show("t"))["object"] is None


async def test_a_failed_turn_that_had_acted_waits_for_the_owners_retry(rig):
    rig.holds, rig.failure = bool, "It crashed."
    await rig.watch("t", "timer", interval_secs=60)
    await rig.advance(60)
    await rig.turns[0].grant.note_action()
    await rig.finish()
    await rig.advance(3600, step=600)
    assert (len(rig.turns), await facts(rig, "status")) == (1, ("spent",))

    rig.holds, rig.failure = lambda prompt: False, None
    await rig.call("wake.act", action="retry")
    await rig.idle()
    assert (await rig.show("t"))["object"] is None


async def test_editing_a_timer_whose_wake_is_queued_does_not_spend_it(rig):
    await rig.edit_agent(stopped=True)
    await rig.watch("t", "timer", interval_secs=60)
    await rig.advance(60)
    await rig.change("watch_update", "t", prompt="Changed")
    await rig.edit_agent(stopped=False)
    await rig.idle()
    assert await rig.history("state") == ["refused", "silent"]
    assert ['"Changed"' in turn.prompt for turn in rig.turns] == [True]


async def test_a_timer_rearmed_by_its_last_turn_stays(rig):
    rig.holds = bool
    await rig.watch("t", "timer", interval_secs=60)
    await rig.advance(60)
    with pytest.raises(BuzzError, match=r"^invalid-operation: it would still be spent"):
        await rig.change("watch_rearm", "t")
    await rig.change("watch_rearm", "t", at=int(rig.clock()) + 100, max_occurrences=2)
    assert len(rig.running) == 1
    await rig.finish()
    assert await facts(rig, "status", "used", "next_due") == ("armed", 1, rig.clock() + 160)


async def test_only_rearming_turns_a_timer_on_and_a_new_interval_keeps_the_due_time(rig):
    due = (await rig.watch("t", "timer", interval_secs=600))["object"]["next_due"]
    assert (await rig.change("watch_update", "t", interval_secs=60))["object"]["next_due"] == due
    assert (await rig.change("watch_disable", "t"))["object"]["status"] == "inactive"
    with pytest.raises(BuzzError, match="only `watch_rearm`"):
        await rig.change("watch_enable", "t")
    await rig.advance(1000)
    await rig.call("attention.resume", agent="Scout", watch="t")
    await rig.advance(59)
    assert rig.turns == []
    await rig.advance(1)
    assert len(rig.turns) == 1


async def test_a_blocked_timer_spends_nothing_and_still_expires(rig):
    await rig.call("channel.create", name="ops")
    await rig.watch("t", "timer", interval_secs=60, channel="ops")
    await rig.watch("brief", "timer", interval_secs=60, channel="ops", expires_at=int(rig.clock()) + 90)
    await rig.advance(120, step=30)
    assert ((await rig.show("t"))["delivery"]["status"], await facts(rig, "used")) == ("blocked", (0,))

    await rig.call("channel.add", channel="ops", member="Scout")
    await rig.idle()
    assert await rig.history("watch") == ["t"]
    assert (await rig.show("brief"))["object"]["status"] == "spent"


async def test_an_unknown_address_is_held_and_a_root_from_another_channel_is_blocked(rig):
    await rig.call("channel.create", name="ops")
    elsewhere = await rig.send("not here", "ops")
    addresses = [
        ({"channel": "0" * 8 + "-0000" * 3 + "-" + "0" * 12}, "held"),
        ({"channel": "general", "root": "a" * 64}, "held"),
        ({"channel": "general", "root": elsewhere}, "blocked"),
    ]
    for number, (address, status) in enumerate(addresses):
        assert (await rig.watch(f"t{number}", "timer", interval_secs=60, **address))["delivery"][
            "status"
        ] == status
    await rig.advance(60)
    assert await rig.history("state") == []


async def test_cron_keeps_local_time_across_a_clock_change(rig):
    zone = ZoneInfo("Europe/Paris")
    rig.clock.sleep(datetime(2100, 3, 26, 12, tzinfo=zone).timestamp() - rig.clock())
    await rig.watch("t", "timer", cron="0 9 * * *", timezone="Europe/Paris", max_occurrences="unbounded")
    await rig.advance(20 * 3600 + 3599)
    assert rig.turns == []
    await rig.advance(1)
    await rig.advance(23 * 3600)
    woken = [datetime.fromtimestamp(at, zone).isoformat() for at in await rig.history("at")]
    assert woken == ["2100-03-27T09:00:00+01:00", "2100-03-28T09:00:00+02:00"]


@pytest.mark.parametrize(
    ("cron", "after", "due"),
    [
        ("30 2 * * *", "2027-03-14T00:00-05:00", "2027-03-14T03:00-04:00"),  # skipped by the change
        ("30 1 * * *", "2027-11-07T00:00-04:00", "2027-11-07T01:30-04:00"),
        ("30 1 * * *", "2027-11-07T01:30-04:00", "2027-11-08T01:30-05:00"),  # repeated, and due once
        ("30 1 * * *", "2027-11-07T01:10-05:00", "2027-11-08T01:30-05:00"),  # a restart in the second pass
        ("0 * * * *", "2027-11-07T01:00-04:00", "2027-11-07T01:00-05:00"),
    ],
)
def test_cron_at_daylight_saving_changes(cron, after, due):
    after, due = (datetime.fromisoformat(text).timestamp() for text in (after, due))
    assert next_by_cron(cron, "America/New_York", after) == due


async def test_the_owners_retry_of_a_failed_occurrence_takes_the_place_of_the_timers_own(rig):
    rig.failure = "The model is away."
    await rig.watch("t", "timer", interval_secs=3600)
    await rig.advance(3600)
    rig.failure = None
    await rig.call("wake.act", action="retry")
    await rig.advance(600, step=60)
    assert (await rig.history("state"), (await rig.show("t"))["object"]) == (["silent"], None)


def slowed(monkeypatch, holder, name):
    """The method waits, as for the disk, until the returned event is set."""
    method, written = getattr(holder, name), trio.Event()

    async def slow(*arguments):
        await written.wait()
        await method(*arguments)

    monkeypatch.setattr(holder, name, slow)
    return written


@pytest.mark.parametrize("is_queued_first", [False, True])
async def test_an_occurrence_whose_turn_begins_during_an_edit_is_not_repeated(
    rig, monkeypatch, is_queued_first
):
    await rig.edit_agent(stopped=True)
    await rig.watch("t", "timer", interval_secs=60, max_occurrences=5)
    wake_written = slowed(monkeypatch, rig.runner.wakes, "add")
    edit_written = slowed(monkeypatch, rig.services.attention.book, "put")
    if is_queued_first:
        wake_written.set()
    await rig.advance(60)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(rig.desk().update_watch, "t", {"prompt": "Changed"})
        await rig.idle()
        wake_written.set()
        await rig.edit_agent(stopped=False)
        await rig.idle()
        edit_written.set()
    await rig.idle()
    assert (len(rig.turns), await facts(rig, "used")) == (1, (1,))
