"""Every way in which a source watch ends, with a plugin whose source the test feeds."""

import sys

import pytest

from buzznode.agents import decisions
from buzznode.attention.sources import RESTART_SECONDS, STEADY_SECONDS
from buzznode.community.community import founding_event
from buzznode.errors import BuzzError
from tests.support.attention import running_rig
from tests.support.node import running_node

PLUGIN = """
import math, msgspec, trio
from buzznode.plugins.api import Plugin, Source

send, receive = trio.open_memory_channel(math.inf)
live, runs = [], []

class Config(msgspec.Struct, forbid_unknown_fields=True):
    topic: str = ""

async def run(source):
    runs.append(source)
    live.append(source)
    try:
        async for item in receive:
            if item is None:
                return
            if isinstance(item, Exception):
                raise item
            await source.emit(item, state=(source.state(int) or 0) + 1)
    finally:
        live.remove(source)

SOURCE = Source(name="items", description="Items.", config=Config, example={}, run=run)
PLUGIN = Plugin(description="Feeds.", setup=lambda host: host.add_source(SOURCE))
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "home/plugins").mkdir(parents=True)
    (tmp_path / "home/plugins/feed.py").write_text(PLUGIN)
    return tmp_path


@pytest.fixture
async def rig(folder, clock):
    async with running_rig(folder, clock) as running:
        await running.watch("w", "source", provider="feed/items", config={})
        yield running


def plugin():
    return sys.modules["buzznode_plugin_feed"]


async def feed(rig, *items):
    for item in items:
        plugin().send.send_nowait(item)
    await rig.idle()


def outputs(rig):
    return [turn.output for turn in rig.turns]


async def test_output_keeps_its_order_and_a_completed_source_goes_after_its_last_turn(rig):
    rig.holds = bool
    await feed(rig, "1", " \n", "2 <b>", "3", "4", "5", None)
    for _ in range(4):
        assert (await rig.show("w"))["object"]
        await rig.finish()
    assert ((await rig.show("w"))["object"]["status"], plugin().live) == ("completed", [])
    await rig.finish()
    assert outputs(rig) == ["1", "2 &lt;b&gt;", "3", "4", "5"]
    assert (await rig.show("w"))["object"] is None
    with pytest.raises(BuzzError, match="has ended"):
        await plugin().runs[0].emit("too late")


async def test_a_source_that_completes_in_silence_goes(rig):
    await feed(rig, "", None)
    assert ((await rig.show("w"))["object"], rig.turns) == (None, [])


async def test_a_failed_delivery_keeps_the_watch_and_its_output_and_it_can_be_enabled_again(rig):
    rig.failure = "The model is away."
    await feed(rig, "\n".join(map(str, range(50))), None)
    (watch,) = (await rig.call("attention.list"))[0]["interests"][0]["watches"]
    assert (watch["status"], watch["output"].split()) == ("completed", list(map(str, range(10, 50))))

    assert (await rig.change("watch_enable", "w"))["object"]["status"] == "enabled"
    assert (len(plugin().runs), len(plugin().live)) == (2, 1)


OFF, GONE = "Attention was switched off.", "The agent is no longer in this community."
ENDINGS = [
    (OFF, lambda rig: rig.call("attention.switch", agent="Scout", on=False)),
    (OFF, lambda rig: rig.call("plugin.disable", plugin="attention")),
    ("The plugin of its source was switched off.", lambda rig: rig.call("plugin.disable", plugin="feed")),
    ("Its watch was disabled.", lambda rig: rig.change("watch_disable", "w")),
    ("Its watch was disabled.", lambda rig: rig.call("attention.pause", agent="Scout", watch="w")),
    ("Its watch was removed.", lambda rig: rig.change("watch_remove", "w")),
    ("Its watch was removed.", lambda rig: rig.call("attention.remove", agent="Scout", watch="w")),
    ("Its watch was changed.", lambda rig: rig.change("watch_update", "w", config={"topic": "new"})),
    (GONE, lambda rig: rig.runner.agents.erase(rig.agent.pubkey)),
    (GONE, lambda rig: rig.runner.agents.set_membership(rig.agent.pubkey, rig.community, None)),
]


@pytest.mark.parametrize(("reason", "end"), ENDINGS)
async def test_what_ends_a_run_and_voids_its_queued_output(rig, reason, end):
    rig.holds = bool
    await feed(rig, "running", "queued")
    (queued,) = [wake for wake in rig.runner.wakes.open.values() if wake.state == "queued"]

    await end(rig)
    await rig.idle()
    assert plugin().runs[0] not in plugin().live
    assert (queued.state, queued.reason) == ("refused", reason)
    await rig.finish()
    assert outputs(rig) == ["running"]


async def test_switching_off_even_briefly_voids_what_was_queued(rig):
    rig.holds = bool
    await feed(rig, "running", "queued")
    for on in (False, True):
        await rig.call("attention.switch", agent="Scout", on=on)
    await rig.finish()
    await rig.call("wake.act", action="retry", wakes=[2])
    await rig.idle()
    assert (await rig.history("state"), len(plugin().live)) == (["silent", "refused"], 1)


async def test_a_turn_that_removes_its_own_watch_runs_to_its_end(rig):
    rig.holds = bool
    await feed(rig, "done")
    await rig.change("watch_remove", "w")
    assert await rig.history("state") == ["running"]


async def test_a_deleted_agent_leaves_nothing(rig):
    await rig.runner.agents.erase(rig.agent.pubkey)
    await rig.idle()
    tables = ("watches", "interests", "attentive_agents")
    assert [rig.services.db.value(f"SELECT count(*) FROM {table}") for table in tables] == [0, 0, 0]


async def test_an_agent_that_leaves_a_community_loses_its_watches_there(folder, clock):
    async with running_rig(folder, clock) as rig:
        await rig.watch("w", "source", provider="feed/items", config={})
    async with running_node(folder, serve=False) as node:
        other = await node.services.communities.add(founding_event(node.owner, "other"))
        await node.call("life.join", agent="Scout", community=other.name)
        await node.call("life.leave", agent="Scout")
        await node.call("life.join", agent="Scout")
    async with running_rig(folder, clock) as rig:
        assert ((await rig.tool("interest_list"))["interests"], plugin().runs) == ([], [])


async def test_a_source_pauses_while_its_agent_is_stopped_or_its_plugin_is_off(rig):
    for stopped in (True, False):
        await rig.edit_agent(stopped=stopped)
        await rig.idle()
        assert len(plugin().live) == (not stopped)
    await rig.call("plugin.disable", plugin="feed")
    assert "feed/items" not in str(await rig.tool("attention_sources"))
    assert (await rig.show("w"))["condition"] == "No plugin that is on provides feed/items."
    await rig.call("plugin.enable", plugin="feed")
    await feed(rig, "back")
    assert outputs(rig) == ["back"]


async def test_a_failing_source_is_restarted_ever_more_slowly_then_given_up(rig):
    for failures, wait in enumerate(RESTART_SECONDS, 1):
        await feed(rig, KeyError("oops"))
        await rig.advance(wait - 1)
        assert len(plugin().runs) == failures
        await rig.advance(1)
    await feed(rig, KeyError("oops"))
    await rig.advance(86_400)
    first, last = rig.turns
    assert ("started again in 60 seconds" in first.prompt, "KeyError" in first.prompt) == (True, True)
    assert ("stays stopped" in last.prompt, plugin().live) == (True, [])
    assert "KeyError" in next(p["error"] for p in await rig.call("plugin.list") if p["name"] == "feed")

    await rig.call("attention.resume", agent="Scout", watch="w")
    await rig.idle()
    assert len(plugin().live) == 1


async def test_a_source_that_fails_now_and_then_is_never_given_up(rig):
    for _ in range(len(RESTART_SECONDS) + 2):
        await rig.advance(STEADY_SECONDS)
        await feed(rig, BuzzError("The line dropped."))
        await rig.advance(RESTART_SECONDS[0])
        assert len(plugin().live) == 1


async def test_queued_output_and_state_outlast_a_restart_and_a_completed_source_does_not_rerun(folder, clock):
    async with running_rig(folder, clock) as rig:
        rig.holds = bool
        await rig.watch("w", "source", provider="feed/items", config={})
        await feed(rig, "1", "2")
    async with running_rig(folder, clock) as rig:
        assert (outputs(rig), plugin().live[0].state(int)) == (["1", "2"], 2)
        rig.holds = bool
        await feed(rig, "3", None)
    async with running_rig(folder, clock) as rig:
        assert (outputs(rig), plugin().runs) == (["3"], [])
        assert (await rig.show("w"))["object"] is None


async def test_a_source_goes_on_with_the_chain_of_the_turn_that_started_it(rig):
    await feed(rig, "first")
    grant = rig.turns[0].grant
    grant.hops = rig.runner.agents.device.hop_limit - 1
    state = (await rig.show("w"))["expected_state"]
    await rig.services.toolbox.call(grant, "watch_enable", {"id": "w", "expected_state": state})
    await rig.idle()
    await feed(rig, "a", "b", "c")
    assert await rig.history("state") == ["silent", "held"]

    (held,) = rig.runner.wakes.open.values()
    await decisions.release(rig.runner, held)
    await rig.idle()
    assert outputs(rig) == ["first", "a", "b", "c"]


@pytest.mark.parametrize("damage", ["spec = x'7b'", "progress = x'ff'", "spec = CAST('{}' AS BLOB)"])
async def test_a_damaged_watch_is_shown_never_runs_and_can_be_removed(folder, clock, damage):
    async with running_rig(folder, clock) as rig:
        for name in ("bad", "good"):
            await rig.watch(name, "timer", interval_secs=60)
        await rig.services.db.execute(f"UPDATE watches SET {damage} WHERE id = 'bad'")
    async with running_rig(folder, clock) as rig:
        await rig.advance(60)
        assert await rig.history("watch") == ["good"]
        assert list((await rig.call("attention.list"))[0]["damaged"]) == ["bad"]
        (tab,) = await rig.call("plugin.tabs", plugin="attention", agent="Scout")
        assert "Damaged watches" in [section["title"] for section in tab["sections"]]
        with pytest.raises(BuzzError, match=r"^conflict: .* damaged"):
            await rig.watch("bad", "timer", interval_secs=60)

        await rig.call("attention.remove", agent="Scout", watch="bad")
        assert (await rig.call("attention.list"))[0]["damaged"] == {}
        assert rig.services.db.rows("SELECT id FROM watches") == []


async def test_one_turn_takes_65536_characters_and_says_how_many_more_there_were(rig):
    await feed(rig, "é" * 65_536, "é" * 65_537)

    assert outputs(rig) == ["é" * 65_536, "é" * 65_536 + " [cut: 1 more characters]"]
