"""What an agent takes with it to another of its owner's nodes, and what it must not do twice there."""

import os
import time
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from buzznode.agents.life import moving
from buzznode.errors import BuzzError
from buzznode.nostr import nip49
from tests.life.packs import equip, given, install
from tests.support.node import on_request, reply
from tests.sync.files.team import carry, export, team
from tests.sync.files.test_devices import linked, sync


@pytest.fixture(autouse=True)
def quick_passphrases(monkeypatch):
    monkeypatch.setattr(nip49, "COST", 4)


@asynccontextmanager
async def with_laptop(desk):
    await desk.call("device.rename", name="desk")
    async with linked(desk, desk.folder / "laptop") as laptop:
        await sync(desk, laptop)
        yield laptop


async def move(agent, source, target, to):
    """What the owner is told on each node."""
    await source.until(lambda: not source.runner.lanes.turns)
    leaving = await source.call("device.move_agent", agent=agent, to=to)
    await sync(source, target)
    arriving = await target.call("device.move_agent", agent=agent)
    await sync(source, target)
    return leaving, arriving


async def test_a_move_runs_only_what_was_still_waiting(node):
    await node.add_agent("scout", on_request("fail", {"fail": "no"}), on_request("", reply()))
    async with with_laptop(node) as laptop:
        await move("scout", node, laptop, "laptop")
        failed = await laptop.ask("@scout fail")
        await laptop.call("agent.edit", agent="scout", settings={"daily_turns": 1})
        waiting = await laptop.ask("@scout look")

        await move("scout", laptop, node, "desk")

        await node.call("agent.edit", agent="scout", settings={"daily_turns": 9})
        await node.wake_in(waiting, "answered")
        assert (node.wakes(failed)[0].state, len(node.prompts("scout"))) == ("held", 2)


async def test_a_mention_that_the_old_home_never_saw_is_held_and_a_dismissed_one_is_not(node, monkeypatch):
    await node.add_agent("scout", on_request("", reply()), stopped=True)
    async with with_laptop(node) as laptop:
        dismissed = await node.send("@scout never mind")
        await node.call("wake.act", action="dismiss", wakes=[(await node.wake_in(dismissed, "queued")).id])
        await sync(node, laptop)
        unseen = await laptop.send("@scout are you there?")
        a_minute_later = SimpleNamespace(time_ns=lambda: time.time_ns() + 60 * 10**9)
        monkeypatch.setattr(moving, "time", a_minute_later)

        _, told = await move("scout", node, laptop, "laptop")

        assert [wake.cause for wake in laptop.runner.wakes.open.values()] == [unseen]
        assert laptop.wakes(unseen)[0].state == "held" and "1 earlier" in told


async def test_a_move_that_was_taken_back_cannot_be_taken_up(node):
    await node.add_agent("scout", on_request("", reply()))
    async with with_laptop(node) as laptop:
        await node.call("device.move_agent", agent="scout", to="laptop")
        await sync(node, laptop)
        await node.call("device.move_agent", agent="scout")
        await sync(node, laptop)
        with pytest.raises(BuzzError, match="no agent called"):
            await laptop.call("device.move_agent", agent="scout")

        await move("scout", node, laptop, "laptop")
        await laptop.wake_in(await laptop.send("@scout look"), "answered")


async def test_the_deletion_of_a_handover_passes_through_another_members_node(tmp_path):
    async with team(tmp_path, "Ada", "Bob") as (desk, bob):
        await desk.add_agent("scout")
        async with with_laptop(desk) as laptop:
            await desk.call("device.move_agent", agent="scout", to="laptop")
            await carry(desk, laptop)
            await laptop.call("device.move_agent", agent="scout")
            assert (await carry(laptop, bob))["waiting"] == 0
            await carry(bob, desk)
            assert b"buzznode:move:" not in (await export(desk, desk)).read_bytes()


async def test_a_pack_follows_its_agent_and_waits_to_be_accepted_there(node, pack):
    equip(pack)
    await install(node, pack, accept=True)
    async with with_laptop(node) as laptop:
        _, told = await move("Anvil", node, laptop, "laptop")
        assert ("pack accept" in told, given(laptop, "Anvil")[0]) == (True, ())

        shown = await laptop.call("pack.show", pack="Duo")
        await laptop.call("pack.accept", pack="Duo", digest=shown["pack"]["digest"])
        _, told = await move("Quill", node, laptop, "laptop")

        assert "pack accept" not in told
        assert given(laptop, "Anvil")[0][0].args == (f"{shown['folder']}/server.py",)
        assert "On specs." in given(laptop, "Quill")[1]


async def test_a_pack_too_large_to_travel_is_named_and_installing_it_equips_the_agent(node, pack):
    equip(pack)
    (pack / "data").write_bytes(os.urandom(200_000))
    await install(node, pack, accept=True)
    async with with_laptop(node) as laptop:
        assert all("pack install" in told for told in await move("Anvil", node, laptop, "laptop"))

        await install(laptop, pack, accept=True)

        assert [agent.config.name for agent in laptop.runner.agents] == ["Anvil"]
        assert "On tone." in given(laptop, "Anvil")[1]
