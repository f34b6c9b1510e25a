"""What an agent takes with it to another of its owner's nodes, and what it must not do twice there."""

import os
from contextlib import asynccontextmanager

import pytest

from buzznode.nostr import nip49
from tests.life.packs import equip, given, install
from tests.support.node import on_request, reply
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
