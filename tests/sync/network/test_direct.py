"""Node to node."""

import random
import time
from hashlib import sha256

import pytest
import trio
from msgspec.structs import replace

from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.relay import websocket
from buzznode.store.database import StorageError
from buzznode.store.entry import entry_for
from buzznode.sync import reconnection
from tests.support.node import PATIENCE_SECONDS, on_request, reply, running_node
from tests.support.peers import (
    chatter,
    history,
    link_of,
    sync,
    sync_through_cuts,
    team_in,
    until_has,
    until_state,
)


async def send_file(node, size, channel="general", seed=0):
    data, file = random.Random(seed).randbytes(size), node.folder / "data.bin"
    file.write_bytes(data)
    await node.send("a file", channel, files=[str(file)])
    return sha256(data).hexdigest()


async def test_a_newcomer_gets_the_history_and_both_sides_converge(tmp_path):
    async with team_in(tmp_path) as team:
        ada = await team.node("Ada")
        await chatter(ada, 300)
        bo = await team.member(ada, "Bo", serve=False)
        assert (await sync(bo))["received"] > 300
        assert "Bo" in [member["name"] for member in await ada.call("member.list")]
        await ada.send("from Ada")
        gone = await bo.send("a slip")
        await bo.send("from Bo")
        assert (await bo.call("peer.list"))[0]["backlog"] == 2
        result = await sync(bo)
        assert (result["sent"], result["received"], result["backlog"]) == (2, 1, 0)
        await bo.call("message.delete", message=gone)
        await sync(bo)
        assert history(ada) == history(bo) and "a slip" not in await ada.texts()
        result = await sync(bo)
        assert (result["sent"], result["received"], result["detail"]) == (0, 0, "")


async def test_a_mention_and_its_answer_stream_live_through_a_third_node(tmp_path):
    async with team_in(tmp_path) as team:
        ada = await team.node("Ada")
        bo, cy = await team.member(ada, "Bo"), await team.member(ada, "Cy")
        await sync(bo, cy)
        await cy.add_agent("Scout", on_request("hello", reply("hi there")))
        await cy.call("agent.allow", agent="Scout", member=bo.owner.pubkey)
        await until_has(bo, await cy.send("ready"))
        await bo.send("@Scout hello")
        with trio.fail_after(PATIENCE_SECONDS):
            while "hi there" not in await bo.texts():
                await bo.community.log.after(bo.community.log.head)
        assert (await ada.call("peer.incoming"))["members"] == ["Bo", "Cy"]


async def test_files_cross_both_ways_and_on_to_a_third_node(tmp_path):
    async with team_in(tmp_path) as team:
        ada = await team.node("Ada")
        early = await send_file(ada, 700_000)
        bo, cy = await team.member(ada, "Bo"), await team.member(ada, "Cy")
        await sync(bo, cy)
        late = await send_file(bo, 2_000_000, seed=1)
        with trio.fail_after(PATIENCE_SECONDS):
            while not cy.community.media.get(late):
                await trio.testing.wait_all_tasks_blocked(0.005)
        for node in (ada, bo, cy):
            for blob in (early, late):
                media = node.community.readable_media(node.owner.pubkey, blob)
                assert sha256(media.path.read_bytes()).hexdigest() == blob


@pytest.mark.parametrize("seed", range(2))
async def test_a_link_cut_at_random_resumes_where_it_stopped(tmp_path, seed):
    cuts = random.Random(seed)
    async with team_in(tmp_path) as team:
        ada = await team.node("Ada")
        proxy = await team.proxy(ada.services.port)
        bo = await team.member(ada, "Bo", url=proxy.url, serve=False)
        await sync(bo)
        await chatter(ada, 100, size=10_000)
        await chatter(bo, 100, size=10_000)
        blobs = [await send_file(node, 1_500_000, seed=number) for number, node in enumerate((ada, bo))]
        proxy.budget = lambda: cuts.randrange(1, 1_500_000)  # less than either file
        assert await sync_through_cuts(bo) >= 4
        assert history(ada) == history(bo)
        assert all(node.community.media.get(blob) for node in (ada, bo) for blob in blobs)


async def test_it_reconnects_after_the_peer_restarts(tmp_path):
    async with team_in(tmp_path) as team:
        proxy, bo = await team.proxy(None), await team.node("Bo")
        async with running_node(tmp_path / "Ada") as ada:
            proxy.port = ada.services.port
            await ada.call("member.add", member=bo.owner.pubkey)
            peer = await bo.call("peer.add", url=proxy.url)
            assert (peer["kind"], peer["joined"]) == ("node", True)
            bo.community = bo.services.communities.find(peer["community"])
            await until_state(link_of(bo), "live")
        await until_state(link_of(bo), "offline")
        (written,) = await chatter(bo, 1)
        async with running_node(tmp_path / "Ada") as ada:
            proxy.port = ada.services.port
            await until_has(ada, written)


@pytest.mark.parametrize("noticed_by", ["ping", "clock"])
async def test_a_half_open_link_is_noticed(tmp_path, monkeypatch, noticed_by):
    if noticed_by == "ping":
        monkeypatch.setattr(websocket, "PING_SECONDS", 0.02)
        monkeypatch.setattr(websocket, "PONG_SECONDS", 0.3)
    else:
        monkeypatch.setattr(reconnection, "CLOCK_CHECK_SECONDS", 0.2)
    monkeypatch.setattr(websocket, "CLOSE_SECONDS", 0.05)
    async with team_in(tmp_path) as team:
        ada = await team.node("Ada")
        proxy = await team.proxy(ada.services.port)
        bo = await team.member(ada, "Bo", url=proxy.url)
        await until_state(link_of(bo), "live")
        proxy.freeze()
        if noticed_by == "clock":
            real = time.time
            monkeypatch.setattr(time, "time", lambda: real() + 100)
        await until_has(bo, await ada.send("after the freeze"))


async def test_a_paused_peer_stays_paused_across_a_restart(tmp_path):
    async with team_in(tmp_path) as team:
        ada = await team.node("Ada")
        async with team_in(tmp_path) as briefly:
            bo = await briefly.member(ada, "Bo")
            await sync(bo)
            await bo.call("peer.pause")
            held = await bo.send("later")
        bo = await team.node("Bo")
        (peer,) = await bo.call("sync.once")
        assert (peer["state"], peer["backlog"]) == ("paused", 1) and held not in history(ada)
        await bo.call("peer.pause", peer=peer["address"], paused=False)
        await until_has(ada, held)
        await bo.call("peer.remove", peer=str(peer["id"]))
        assert await bo.call("peer.list") == []


async def test_the_owners_second_node_gets_private_channels(tmp_path):
    async with team_in(tmp_path) as team:
        ada = await team.node("Ada")
        await ada.call("channel.create", name="diary", private=True)
        secret = await ada.send("dear diary", "diary")
        laptop = await team.node("Laptop", ada.owner, serve=False)
        peer = await laptop.call("peer.add", url=f"http://localhost:{ada.services.port}/")
        await sync(laptop)
        assert laptop.services.communities.find(peer["community"]).log.get(secret)


@pytest.mark.parametrize(
    ("url", "problem"),
    [
        ("ftp://localhost", "neither an invite link nor an address"),
        ("ws://user:word@localhost", "neither an invite link nor an address"),
        ("ws://localhost:99999", "neither an invite link nor an address"),
        ("buzznode://invite/AAAA", "damaged or cut short"),
        ("OWN", "this node's own"),
    ],
)
async def test_a_bad_peer_is_refused_by_name(node, url, problem):
    with pytest.raises(BuzzError, match=problem):
        await node.call("peer.add", url=url.replace("OWN", f"ws://127.0.0.1:{node.services.port}"))
    assert await node.call("peer.list") == []


@pytest.mark.parametrize("events", [1, 300])
async def test_what_a_peer_could_not_store_stays_in_the_backlog(tmp_path, monkeypatch, events):
    async with team_in(tmp_path) as team:
        ada = await team.node("Ada")
        bo = await team.member(ada, "Bo", serve=False)
        await sync(bo)
        written = await chatter(bo, events)

        async def full_disk(work):
            raise StorageError("the disk is full")

        with monkeypatch.context() as patch:
            patch.setattr(ada.community.log, "change", full_disk)
            (peer,) = await bo.call("sync.once")
        assert (peer["in_step"], peer["backlog"]) == (False, events) and "the disk is full" in peer["problem"]
        await sync(bo)
        assert written <= history(ada)


async def test_a_forged_event_is_refused_and_reported(tmp_path):
    async with team_in(tmp_path) as team:
        ada = await team.node("Ada")
        bo = await team.member(ada, "Bo", serve=False)
        await sync(bo)
        forged = replace(bo.owner.sign(kinds.MESSAGE, [["h", bo.general]], "true"), content="false")
        await bo.community.log.change(lambda transaction: transaction.append([entry_for(forged, bo.general)]))
        honest = await bo.send("honest")
        assert "1 refused there (invalid: event id does not match" in (await sync(bo))["detail"]
        assert history(ada) & {forged.id, honest} == {honest}
