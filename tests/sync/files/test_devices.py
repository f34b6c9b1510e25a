"""One owner on several machines: backups, links, and moving an agent."""

import re
import zipfile
from contextlib import asynccontextmanager
from functools import partial

import pytest

from buzznode.chat import channels
from buzznode.cli.local_node import unlock_with
from buzznode.community.replication import replicate
from buzznode.custody.keyfile import read_key_file
from buzznode.custody.signer import secret_of
from buzznode.errors import BuzzError
from buzznode.home import Home
from buzznode.node import Setup, open_node, serving
from buzznode.nostr import kinds, nip49
from buzznode.store.entry import Origin
from buzznode.sync.files.device_link import join_link, read_link
from buzznode.sync.files.restoring import restore
from buzznode.web.server import listen
from tests.support.node import LocalNode, NodeProcess, on_request, reply, running_node
from tests.sync.files.team import attach, carry, export, me, team

PASSPHRASE = "made up"
unlock = partial(unlock_with, passphrase=PASSPHRASE)


@pytest.fixture(autouse=True)
def quick_passphrases(monkeypatch):
    monkeypatch.setattr(nip49, "COST", 4)


@asynccontextmanager
async def restored(node, folder):
    await node.call("db.backup", path=str(folder.with_suffix(".zip")), passphrase=PASSPHRASE)
    await restore(folder.with_suffix(".zip"), Home(folder), PASSPHRASE)
    async with open_node(Home(folder), unlock) as services, serving(services, await listen(0)):
        yield LocalNode(services, folder)


@asynccontextmanager
async def linked(node, folder):
    await node.call("device.link", path=str(folder.with_suffix(".link")), passphrase=PASSPHRASE)
    owner, bundles = read_link(folder.with_suffix(".link"), PASSPHRASE)
    async with open_node(Home(folder), unlock, Setup("", owner, founds=False)) as services:
        await join_link(services.db, services.communities, bundles, "laptop")
        async with serving(services, await listen(0)):
            yield LocalNode(services, folder)


async def sync(one, other):
    """As over the network, where a mention is not held for having been imported."""
    for source, target in ((one, other), (other, one)):
        entries = source.community.log.where("seq > 1 ORDER BY seq")
        await replicate(target.community, [entry.event for entry in entries], Origin.SYNCED)
        await target.runner.catch_up(target.community)


def answers(node, mention):
    return [e for e in node.community.log.where("kind = 9") if ["w", mention] in e.event.tags]


async def test_a_restored_backup_beside_its_original_never_answers_twice(node, tmp_path):
    agent = await node.add_agent("scout", on_request("look", reply()))
    mentions = [await node.ask("@scout look")]
    await node.call("agent.edit", agent="scout", settings={"stopped": True})
    mentions.append(await node.send("@scout look, while the backup is made"))
    await node.wake_in(mentions[-1], "queued")
    async with restored(node, tmp_path / "copy") as copy:
        for each in (copy, node):
            await each.call("agent.edit", agent="scout", settings={"stopped": False})
        assert (await copy.call("agent.show", agent="scout"))["status"] == "elsewhere"
        await node.wake_in(mentions[-1], "answered")
        for each in (node, copy):
            mentions.append(await each.send("@scout look, with both running"))
            await sync(node, copy)
            await node.wake_in(mentions[-1], "answered")

        # The copy takes over without having seen the last answer.
        assert "held" in await copy.call("device.move_agent", agent="scout")
        assert copy.wakes(mentions[-1])[0].state == "held"
        await sync(copy, node)
        assert not node.runner.agents.runs_here(agent, node.community)
        mentions.append(await node.send("@scout look, after the move"))
        await sync(node, copy)
        await copy.wake_in(mentions[-1], "answered")
        await sync(node, copy)
        assert [len(answers(each, mention)) for each in (node, copy) for mention in mentions] == [1] * 10
        assert len(node.prompts("scout")) == 5  # both copies record to one file


async def test_a_backup_brings_everything_but_no_key_in_the_open(node, tmp_path):
    agent = await node.add_agent("scout")
    await node.call("agent.edit", agent="scout", settings={}, api_key="sk-made-up")
    await node.call("community.create", name="side")
    await channels.create(me(node), "plans", visibility="private")
    media, _ = await attach(node, "plans", b"notes")
    workspace = node.runner.folders.own_workspace(agent)
    workspace.mkdir(parents=True, exist_ok=True)
    (workspace / "run.sh").touch(0o700)
    async with restored(node, tmp_path / "copy") as copy:
        assert (copy.owner.pubkey, await copy.texts("plans")) == (
            node.owner.pubkey,
            await node.texts("plans"),
        )
        assert [c["name"] for c in await copy.call("community.list")] == ["Ada", "side"]
        assert copy.community.media.get(media.sha256).path.read_bytes() == b"notes"
        assert copy.runner.agents.api_key(agent) == "sk-made-up"
        assert (copy.runner.folders.own_workspace(agent) / "run.sh").stat().st_mode & 0o100
        views = copy.community.log.where("kind = ?", kinds.CHANNEL_METADATA)
        assert [view.event.pubkey for view in views] == [copy.community.relay.pubkey] * 2
        assert [(d["here"], d["agents"]) for d in await copy.call("device.list")] == [
            (True, []),
            (False, ["scout (scripted)"]),
        ]
        await copy.call("audit.check")
    with zipfile.ZipFile(tmp_path / "copy.zip") as archive:
        data = b"".join(map(archive.read, archive.namelist()))
    for secret in (secret_of(node.owner), secret_of(node.owner).hex().encode(), b"sk-made-up"):
        assert secret not in data


async def test_a_bad_restore_leaves_no_node(tmp_path):
    async with running_node(tmp_path, serve=False) as node:
        path, home = tmp_path / "backup", Home(tmp_path / "new")
        await node.call("db.backup", path=str(path), passphrase=PASSPHRASE)
        good, middle = path.read_bytes(), path.stat().st_size // 2
        with pytest.raises(BuzzError, match="already holds a node"):
            await restore(path, node.services.home, PASSPHRASE)
        with pytest.raises(BuzzError, match="db restore"):
            await node.call("db.import", path=str(path))
        for data, passphrase, cause in (
            (good, "another", ""),
            (good[:middle], PASSPHRASE, "cut short"),
            (good[:middle] + bytes(20) + good[middle + 20 :], PASSPHRASE, "damaged"),
            ((await export(node)).read_bytes(), PASSPHRASE, "not a buzznode backup"),
        ):
            path.write_bytes(data)
            with pytest.raises(BuzzError, match=f"{re.escape(str(path))}.*{cause}"):
                await restore(path, home, passphrase)
            assert {each.name for each in home.path.iterdir()} <= {"lock", "pid"}


async def test_a_linked_machine_has_the_private_channels_and_its_own_acknowledgements(tmp_path):
    async with team(tmp_path, "Ada", "Bob") as (ada, bob):
        await channels.create(me(bob), "diary", visibility="private")
        await bob.send("SECRET", "diary")
        async with linked(bob, tmp_path / "laptop") as laptop:
            assert b"SECRET" not in (tmp_path / "laptop.link").read_bytes()
            assert [c["name"] for c in await laptop.call("community.list")] == ["Ada", "Bob"]
            assert await laptop.texts("diary") == ["SECRET"]

            await ada.send("news")
            await laptop.send("more", "diary")
            for node in (ada, bob, ada, laptop, ada, laptop, bob):
                assert not (await node.call("db.exchange", folder=str(tmp_path)))["problems"]
            assert (await laptop.texts(), await bob.texts("diary")) == (["news"], ["SECRET", "more"])

    good = (tmp_path / "laptop.link").read_bytes()
    for data in (good[:-1], good[: good.rindex(b"buzznode bundle")], good[:40]):
        (tmp_path / "cut").write_bytes(data)
        with pytest.raises(BuzzError, match="cut short"):
            read_link(tmp_path / "cut", PASSPHRASE)


async def test_an_agent_moves_to_a_machine_that_never_had_it_and_back(node, tmp_path):
    await node.call("device.rename", name="desk")
    await node.add_agent("other")
    async with linked(node, tmp_path / "laptop") as laptop:
        await laptop.add_agent("local")  # so that the laptop follows the log before the agent comes
        agent = await node.add_agent("scout", on_request("look", reply()), instructions="SECRET")
        mentions = [await node.ask("@scout look")]
        await sync(node, laptop)
        with pytest.raises(BuzzError, match="no agent called"):
            await laptop.call("device.move_agent", agent="scout")

        await node.call("device.move_agent", agent="scout", to="laptop")
        assert b"SECRET" not in (await export(node, node)).read_bytes()
        mentions.append(await node.send("@scout look, in transit"))
        await sync(node, laptop)
        await laptop.call("device.move_agent", agent="scout")
        assert laptop.runner.agents.get(agent.pubkey).config == agent.config
        await laptop.wake_in(mentions[-1], "answered")
        await sync(node, laptop)
        assert b"buzznode:move:" not in (await export(node, node)).read_bytes()

        await laptop.until(lambda: not laptop.runner.lanes.turns)
        await laptop.call("device.move_agent", agent="scout", to="desk")
        await carry(laptop, node)
        await node.call("device.move_agent", agent="scout")
        mentions.append(await node.ask("@scout look, back home"))
        assert [len(answers(node, mention)) for mention in mentions] == [1, 1, 1]


async def test_an_exported_key_reads_back(tmp_path):
    async with running_node(tmp_path, serve=False) as node:
        (tmp_path / "key").write_text(await node.call("key.export", passphrase="pässphrase"))
        assert read_key_file(tmp_path / "key", "pässphrase").pubkey == node.owner.pubkey
        with pytest.raises(BuzzError, match="empty"):
            await node.call("key.export", passphrase="")


@pytest.mark.slow
def test_the_commands_that_make_a_node_from_a_file(tmp_path):
    first, second, third = (NodeProcess(tmp_path / name) for name in "abc")
    owner = first.json("init", "--name", "Ada")["owner"]
    first.run("device", "link", tmp_path / "link")
    first.run("db", "backup", tmp_path / "backup")
    assert second.json("device", "join", tmp_path / "link")["owner"] == owner
    assert third.json("db", "restore", tmp_path / "backup")["communities"] == ["Ada"]
