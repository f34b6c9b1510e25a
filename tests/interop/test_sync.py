"""Sync through rust-nostr's relay, over a link that is cut at random points; and its client against ours."""

import os
import random
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import trio

from buzznode.custody.signer import Signer
from buzznode.sync import client, paging, reconciliation
from buzznode.sync.client import connect
from tests.support.peers import chatter, history, sync, sync_through_cuts, team_in, until_has
from tests.sync.network.test_direct import send_file

ROOT = Path(__file__).parents[2]
LIBRARY = ROOT / ".cache/interop/rust-nostr"
ENV = {"PYTHONPATH": str(LIBRARY), "PATH": os.defpath}
pytestmark = pytest.mark.skipif(not LIBRARY.exists(), reason="run by scripts/test --interop")

RECONCILE = """
import asyncio, sys
from datetime import timedelta
import nostr_sdk as sdk

async def main():
    client = sdk.ClientBuilder().signer(sdk.NostrSigner.keys(sdk.Keys.parse(sys.argv[2])))
    client = client.database(sdk.NostrDatabase.lmdb(sys.argv[3])).build()
    await client.add_relay(sdk.RelayUrl.parse(sys.argv[1]))
    await client.connect()
    wanted = sdk.Filter().kind(sdk.Kind(9))
    await client.fetch_events(wanted.limit(1), timedelta(seconds=30))  # passes NIP-42
    await client.sync(wanted, sdk.SyncOptions())
    print(*(event.id().to_hex() for event in (await client.database().query(wanted)).to_vec()))

asyncio.run(main())
"""


@contextmanager
def rust_nostr(folder):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    command = [sys.executable, ROOT / "scripts/benchmarks/relay_tools/rust_nostr.py", str(port), folder]
    with subprocess.Popen(command, env=ENV, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            yield port
        finally:
            process.kill()


@pytest.fixture
def port(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "_LAST_WORDS_SECONDS", 0.02)
    with rust_nostr(tmp_path / "relay") as port:
        yield port


@pytest.fixture(params=["NIP-77", "paged"])
def method(request, monkeypatch):
    """Checks that the relay really answered NIP-77, or else acts as though it could not."""
    real, answered = reconciliation.differences, []

    async def differences(*arguments, **options):
        if request.param == "paged":
            raise reconciliation.NoNegentropy("unknown command")
        await real(*arguments, **options)
        answered.append(True)

    monkeypatch.setattr(reconciliation, "differences", differences)
    monkeypatch.setattr(paging, "PAGE_EVENTS", 10)
    yield request.param
    assert bool(answered) == (request.param == "NIP-77")


async def stored(port):
    async with connect(f"ws://127.0.0.1:{port}", Signer()) as relay:
        return await relay.query({"limit": 5000})


async def rounds(nodes, proxy, seed, most_bytes):
    """Each node's first tries are cut early; later ones may get further."""
    cuts, before = random.Random(seed), proxy.cuts
    for node in nodes * 3:
        limits = iter([2000, 10_000, 100_000])
        proxy.budget = lambda limits=limits: cuts.randrange(1, next(limits, most_bytes))
        await sync_through_cuts(node)
    assert proxy.cuts - before >= 6


@pytest.mark.parametrize("seed", range(3))
async def test_sealed(tmp_path, port, method, seed):
    async with team_in(tmp_path) as team:
        proxy, ada = await team.proxy(port), await team.node("Ada", serve=False)
        assert (await ada.call("peer.add", url=proxy.url))["kind"] == "mailbox"
        bo, cy = [await team.member(ada, name, serve=False) for name in ("Bo", "Cy")]
        await sync(ada, bo, cy)
        plans = (await ada.call("channel.create", name="plans", private=True))["id"]
        await ada.call("channel.add", channel="plans", member=bo.owner.pubkey)
        secret, blob = await ada.send("the secret plan", "plans"), await send_file(ada, 100_000, "plans")
        written = set()
        for node in (ada, bo, cy):
            written |= await chatter(node, 100, size=1000, seed=seed)
        # Paged queries read the whole mailbox again, so a link must last for that long at times.
        await rounds([ada, bo, cy], proxy, seed, 200_000 if method == "NIP-77" else 2_500_000)
        assert history(ada) == history(bo) and written <= history(cy) <= history(ada)
        assert bo.community.media.get(blob) and not cy.community.log.trace(secret)
        assert [(await node.call("peer.list"))[0]["backlog"] for node in (ada, bo, cy)] == [0, 0, 0]
        assert {event.kind for event in await stored(port)} == {1059}
        disk = (tmp_path / "relay/data.mdb").read_bytes()
        keys = [node.owner.pubkey for node in (ada, bo, cy)]
        assert len(disk) > 500_000 and b"secret plan" not in disk
        for private in (plans, ada.general, ada.community.id, secret, *keys):
            assert private.encode() not in disk and bytes.fromhex(private.replace("-", "")) not in disk


@pytest.mark.parametrize("seed", range(3))
async def test_plain(tmp_path, port, method, seed):
    async with team_in(tmp_path) as team:
        proxy = await team.proxy(port)
        async with team_in(tmp_path) as direct:
            bo = await direct.member(await direct.node("Ada"), "Bo", serve=False)
            await bo.call("peer.remove", peer=str((await sync(bo))["id"]))
        ada, bo = [await team.node(name, serve=False) for name in ("Ada", "Bo")]
        await ada.call("channel.create", name="plans", private=True)
        secret, written = await ada.send("the secret plan", "plans"), set()
        for node in (ada, bo):
            await node.call("peer.add", url=proxy.url, plain=["general"])
            for age in range(30):
                date = ada.community.founding.created_at - 2 * age - (node is ada)
                written |= await chatter(node, 5, size=500, seed=age, at=date)
        slip = await bo.send("a slip")
        await rounds([bo, ada], proxy, seed, 150_000 if method == "NIP-77" else 1_000_000)
        assert {slip, *written} <= history(ada) and written <= history(bo)
        await bo.call("message.delete", message=slip)
        await ada.call("channel.edit", channel="general", topic="mirrors")
        await rounds([bo, ada], proxy, seed, 1_000_000)
        assert slip not in history(ada) and bo.community.state.channels[bo.general].topic == "mirrors"
        assert history(bo) <= history(ada) and not bo.community.log.trace(secret)
        assert b"secret plan" not in (tmp_path / "relay/data.mdb").read_bytes()


async def test_live_both_ways(tmp_path, port):
    async with team_in(tmp_path) as team:
        ada, url = await team.node("Ada"), f"ws://127.0.0.1:{port}"
        await ada.call("peer.add", url=url)
        bo = await team.member(ada, "Bo")
        await until_has(bo, await ada.send("sealed"))
        await until_has(ada, await bo.send("sealed too"))
        for node in (ada, bo):
            await node.call("peer.pause")
            await node.call("peer.add", url=url, plain=["general"])
            await node.call("sync.once")
        await until_has(bo, await ada.send("plain"))
        await until_has(ada, await bo.send("plain too"))


async def test_its_client_reconciles_with_our_relay(node, tmp_path):
    secret = os.urandom(32)
    await node.call("member.add", member=Signer(secret).pubkey)
    await node.call("channel.create", name="plans", private=True)
    await node.send("the secret plan", "plans")
    written = await chatter(node, 1500)
    arguments = [f"ws://127.0.0.1:{node.services.port}", secret.hex(), str(tmp_path / "client")]
    with trio.fail_after(120):
        done = await trio.run_process(
            [sys.executable, "-c", RECONCILE, *arguments], env=ENV, capture_stdout=True
        )
    assert set(done.stdout.decode().split()) == written
