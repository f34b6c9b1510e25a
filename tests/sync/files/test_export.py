import json

import pytest
import trio

from buzznode.chat import channels, posting
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from tests.support.community import picture
from tests.support.node import running_node
from tests.sync.files.team import attach, carry, counts, export, fingerprint, me, take, team, use


@pytest.mark.parametrize("jsonl", [False, True])
async def test_no_private_text_is_in_the_bytes_of_an_export_for_anyone_else(tmp_path, jsonl):
    async with team(tmp_path, "Ada", "Bob", "Cy") as (ada, bob, cy):
        plans = await channels.create(me(ada), "SECRET-name", visibility="private", about="SECRET-about")
        await channels.add_member(me(ada), plans, bob.owner.pubkey)
        message = await ada.send("SECRET-text", plans.id)
        await posting.edit(me(ada), me(ada).event(message), "SECRET-edit")
        await posting.react(me(ada), me(ada).event(message), "SECRET-emoji")
        await attach(ada, plans.id, b"SECRET-file")
        await ada.send("SECRET-dm", (await channels.open_dm(me(ada), [bob.owner.pubkey])).id)
        await posting.delete(me(ada), me(ada).event(await ada.send("SECRET-deleted")))
        await ada.send("for all")

        for member in (None, cy):
            data = (await export(ada, member, jsonl=jsonl)).read_bytes()
            assert b"for all" in data
            for private in ("SECRET", plans.id, str(tmp_path)):
                assert private.encode() not in data
        data = (await export(ada, bob, jsonl=jsonl)).read_bytes()
        for part in ("name", "about", "text", "edit", "emoji", "dm", *["file"] * (not jsonl)):
            assert f"SECRET-{part}".encode() in data
        assert b"SECRET-deleted" not in data


@pytest.mark.parametrize("jsonl", [False, True])
async def test_an_unknown_community_is_joined_and_never_merged(tmp_path, jsonl):
    async with (
        running_node(tmp_path / "a", serve=False) as ada,
        running_node(tmp_path / "b", serve=False) as twin,
    ):
        await ada.send("hello")
        path, before = await export(ada, jsonl=jsonl), fingerprint(twin)
        preview = await take(twin, path, dry_run=True)
        assert fingerprint(twin) == before

        progress = []
        report = await take(twin, path, items=progress)
        assert preview == report | {"dry_run": True}
        assert (report["community"], report["joined"], counts(report)) == ("Ada-2", True, (5, 0, 0, 0))
        assert progress[-1] == {"done": 5, "total": 5}
        assert "not a member" in report["warnings"][0]
        assert fingerprint(twin)[0] == before[0]
        assert counts(await take(twin, path)) == (0, 5, 0, 0)

        await ada.call("member.add", member=twin.owner.pubkey)
        assert not (await carry(ada, twin))["warnings"]
        await use(twin, "Ada-2")
        assert await twin.texts() == ["hello"]


async def test_attachments_travel_and_stay_deleted(tmp_path):
    async with team(tmp_path, "Ada", "Bob") as (ada, bob):
        image, _ = await attach(ada, "general", picture("PNG"))
        large, message = await attach(ada, "general", bytes(range(256)) * 10_000)
        path, before = await export(ada), fingerprint(bob)
        assert (await take(bob, path, dry_run=True))["media"] == 2
        assert fingerprint(bob) == before
        assert (await take(bob, path))["media"] == 2
        for media in (image, large):
            copy = bob.community.readable_media(bob.owner.pubkey, media.sha256)
            assert (copy.type, copy.path.read_bytes()) == (media.type, media.path.read_bytes())

        await posting.delete(me(ada), me(ada).event(message))
        await carry(ada, bob)
        assert (await take(bob, path))["media"] == 0
        assert (await bob.call("audit.check"))["media"] == 1


async def test_an_export_is_of_one_moment_while_the_node_is_busy(tmp_path):
    async with team(tmp_path, "Ada", "Bob") as (ada, bob), trio.open_nursery() as nursery:

        async def busy():
            for n in range(10_000):
                channel = await channels.create(me(ada), f"c{n}")
                await ada.send("hi", channel.id)
                await me(ada).update_profile(about=str(n))

        nursery.start_soon(busy)
        paths = [await export(ada, jsonl=True) for _ in range(8)]
        nursery.cancel_scope.cancel()
        with trio.CancelScope(shield=True):
            for path in paths:
                events = list(map(json.loads, path.read_text().splitlines()))
                assert sum(event["kind"] == kinds.PROFILE for event in events) == 2
                assert counts(await take(bob, path))[2:] == (0, 0)


async def test_a_removed_member_is_told_that_and_nothing_more(tmp_path):
    async with team(tmp_path, "Ada", "Bob") as (ada, bob):
        await ada.call("member.remove", member="Bob")
        await ada.send("after Bob left")
        assert b"after Bob left" not in (await export(ada, bob)).read_bytes()
        await carry(ada, bob)
        assert bob.owner.pubkey not in bob.community.state.roster


async def test_a_mistaken_export_destroys_nothing(tmp_path):
    async with running_node(tmp_path, serve=False) as node:
        notes = tmp_path / "notes.txt"
        notes.write_text("mine")
        for path, member, problem in (
            (notes, None, "another kind of file"),
            (node.services.home.database, None, "another kind of file"),
            (tmp_path, None, "is a folder"),
            (tmp_path / "missing" / "x", None, "cannot write"),
            (tmp_path / "x", Signer().pubkey, "add it first"),
        ):
            with pytest.raises(BuzzError, match=problem):
                await node.call("db.export", path=str(path), member=member)
        assert notes.read_text() == "mine"
        assert sorted(path.name for path in tmp_path.iterdir()) == ["home", "notes.txt"]
        await node.call("db.export", path=str(await export(node)))  # an earlier export is replaced
