import pytest

from buzznode.agents.life.arrival import join
from buzznode.chat import channels
from buzznode.chat.member import Member
from buzznode.community.replica.control import replica_founding
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.home import Home
from buzznode.nostr.event import encode
from buzznode.sync.files.restoring import restore
from tests.support.node import on_request, reply, running_node
from tests.sync.files.team import export, team


async def test_names_and_the_default_last_across_a_restart(tmp_path):
    async with running_node(tmp_path, serve=False) as node:
        await node.send("at home")
        await node.call("community.create", name="side")
        await node.call("community.rename", of="SIDE", name="work")
        await node.call("community.use", name="work")
        for operation, arguments, problem in (
            ("create", {"name": "ada"}, "already has"),
            ("rename", {"name": "Ada"}, "already has"),
            ("create", {"name": " "}, "printable"),
            ("use", {"name": "side"}, "Ada, work"),
        ):
            with pytest.raises(BuzzError, match=problem):
                await node.call(f"community.{operation}", **arguments)
    async with running_node(tmp_path, serve=False) as node:
        listed = await node.call("community.list")
        assert [(c["name"], c["default"], c["role"]) for c in listed] == [
            ("Ada", False, "owner"),
            ("work", True, "owner"),
        ]
        assert (await node.texts(), await node.texts(community="Ada")) == ([], ["at home"])
        assert (await node.call("node.status"))["name"] == "Ada"
        assert b"at home" not in (await export(node, node)).read_bytes()


async def test_one_agent_keeps_its_communities_apart(tmp_path):
    async with team(tmp_path, "Ada", "Bob", serve=True) as (_, bob):
        remember = {"tool": "mem_set", "args": {"slug": "core", "text": "remembered in Ada"}}
        rules = on_request("remember", remember, reply()), on_request(r"say (\w+)", reply(r"\1"))
        agent, own = await bob.add_agent("scout", *rules), bob.services.communities.find("Bob")
        await join(bob.runner, agent, own)
        member = Member(own, bob.owner)
        await channels.add_member(member, member.channel("general"), agent.pubkey)

        await bob.ask("@scout remember")
        await bob.ask("@scout say here", community="Bob")
        await bob.ask("@scout say there")
        assert await bob.texts(community="Bob") == ["@scout say here", "here"]
        assert (await bob.texts())[-1] == "there"
        assert ["remembered in Ada" in text for text in bob.prompts("scout", "system")] == [
            False,
            False,
            True,
        ]

        await bob.call("agent.edit", agent="scout", settings={"name": "ranger"})
        assert [c["agents"] for c in await bob.call("community.list")] == [["ranger"]] * 2
        assert {Member(c, bob.owner).directory.name(agent.pubkey) for c in (own, bob.community)} == {
            "ranger (scripted)"
        }


async def test_a_hosted_community_never_travels_as_a_file(tmp_path):
    async with running_node(tmp_path, serve=False) as node:
        founding = replica_founding(node.owner, "hosted", "https://relay.invalid", Signer().pubkey)
        await node.services.communities.add(founding)
        path, history = tmp_path / "file", tmp_path / "history"
        history.write_bytes(encode(Signer().sign(1, [])))
        for operation, arguments in (
            ("export", {"path": str(path)}),
            ("import", {"path": str(history)}),
            ("exchange", {"folder": str(tmp_path)}),
        ):
            with pytest.raises(BuzzError, match="is hosted"):
                await node.call(f"db.{operation}", community="hosted", **arguments)
        assert (await node.call("db.exchange", folder=str(tmp_path)))["sent"] == []
        assert (await node.call("device.link", path=str(path), passphrase="made up"))["communities"] == [
            "Ada"
        ]
        await node.call("db.backup", path=str(tmp_path / "backup"), passphrase="made up")
        summary = await restore(tmp_path / "backup", Home(tmp_path / "copy"), "made up")
        assert summary.communities == ["Ada", "hosted"]


async def test_a_backup_holds_the_files_of_packs(tmp_path):
    async with running_node(tmp_path, serve=False) as node:
        (server := node.services.home.packs / "tools" / "server").parent.mkdir(parents=True)
        server.write_text("#!/bin/sh\n")
        server.chmod(0o700)
        await node.call("db.backup", path=str(tmp_path / "backup"), passphrase="made up")
    await restore(tmp_path / "backup", copy := Home(tmp_path / "copy"), "made up")
    restored = copy.packs / "tools" / "server"
    assert (restored.read_text(), restored.stat().st_mode) == ("#!/bin/sh\n", server.stat().st_mode)
