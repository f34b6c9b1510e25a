import shutil

import pytest

from buzznode.chat import channels
from buzznode.errors import BuzzError
from buzznode.sync.files.bundle import Bundle, NotOurs
from tests.support.node import running_node
from tests.sync.files.team import attach, carry, fingerprint, me, take, team, use


@pytest.fixture
def stick(tmp_path):
    (tmp_path / "stick").mkdir()
    return tmp_path / "stick"


async def visit(stick, *nodes):
    """The last one's outcome."""
    return [await node.call("db.exchange", folder=str(stick)) for node in nodes][-1]


def bundles_for(node, stick):
    for path in stick.iterdir():
        try:
            yield Bundle(path, node.owner)
        except NotOurs:
            continue


async def test_a_stick_alone_brings_a_new_member_in(tmp_path, stick):
    async with (
        running_node(tmp_path / "a", serve=False) as ada,
        running_node(tmp_path / "b", name="Bob") as bob,
    ):
        await ada.call("member.add", member=bob.owner.pubkey)
        media, _ = await attach(ada, "general", b"notes" * 500_000)
        [received] = (await visit(stick, ada, bob))["received"]
        assert (received["sender"], received["report"]["joined"]) == ("Ada", True)
        await use(bob, "Ada")
        assert bob.community.media.get(media.sha256).path.read_bytes() == media.path.read_bytes()
        await bob.send("thanks")
        await visit(stick, bob, ada)
        assert (await ada.texts())[-1] == "thanks"
        assert me(ada).directory.name(bob.owner.pubkey) == "Bob"


async def test_a_bundle_holds_what_its_recipient_may_read_and_has_not_acknowledged(tmp_path, stick):
    async with team(tmp_path, "Ada", "Bob", "Cy") as (ada, bob, cy):

        def texts_for(node):
            [bundle] = (b for b in bundles_for(node, stick) if b.sender == ada.owner.pubkey)
            return [event.content for batch in bundle.batches() for event in batch if event.kind == 9]

        plans = await channels.create(me(ada), "plans", visibility="private")
        await ada.send("SECRET", "plans")
        await ada.send("first")
        await visit(stick, ada, bob)
        await ada.send("second")
        await visit(stick, ada)
        assert (texts_for(bob), texts_for(cy)) == (["second"], ["first", "second"])

        await channels.add_member(me(ada), plans, bob.owner.pubkey)
        await visit(stick, ada)
        assert (texts_for(bob), texts_for(cy)) == (["SECRET", "second"], ["first", "second"])
        for path in stick.iterdir():
            for private in ("SECRET", "second", ada.community.id, ada.owner.pubkey, bob.owner.pubkey):
                assert private.encode() not in path.read_bytes()


async def test_a_damaged_bundle_changes_nothing_and_is_sent_again(tmp_path, stick):
    async with team(tmp_path, "Ada", "Bob") as (ada, bob):
        await ada.send("hello")
        await attach(ada, "general", b"notes")
        for damage in (lambda data: data[:-21], lambda data: data[:-30] + bytes(30), lambda data: data[:9]):
            await visit(stick, ada)
            [bundle], before = bundles_for(bob, stick), fingerprint(bob)
            with pytest.raises(BuzzError, match="db exchange"):
                await take(bob, bundle.path)
            bundle.path.write_bytes(damage(bundle.path.read_bytes()))
            [problem] = (await visit(stick, bob))["problems"]
            assert str(bundle.path) in problem
            assert fingerprint(bob) == before
        (stick / f"._{bundle.path.name}").write_bytes(b"as macOS leaves")
        assert not (await visit(stick, ada, bob))["problems"]
        assert (await bob.texts())[0] == "hello"


async def test_an_old_stick_that_turns_up_does_no_harm(tmp_path, stick):
    async with team(tmp_path, "Ada", "Bob") as (ada, bob):
        await visit(stick, ada, bob)
        old = shutil.copytree(stick, tmp_path / "old")
        await ada.send("since")
        await visit(stick, ada, bob, ada, bob, ada)
        for node in (bob, ada):
            outcome = await visit(old, node)
            assert (outcome["received"], [sent["events"] for sent in outcome["sent"]]) == ([], [0])


async def test_a_removed_member_learns_of_it_and_then_gets_nothing(tmp_path, stick):
    async with team(tmp_path, "Ada", "Bob") as (ada, bob):
        await visit(stick, ada)
        await ada.call("member.remove", member="Bob")
        await ada.send("after")
        await visit(stick, ada, bob)
        assert bob.owner.pubkey not in bob.community.state.roster
        assert not bob.community.log.where("kind = 9")
        assert (await visit(stick, ada))["sent"] == []
        assert not list(bundles_for(bob, stick))


async def test_a_reinstalled_machine_is_told_how_to_catch_up(tmp_path, stick):
    async with (
        team(tmp_path, "Ada", "Bob") as (ada, bob),
        running_node(tmp_path / "new", bob.owner, name="B") as new,
    ):
        await ada.send("old")
        [problem] = (await visit(stick, ada, bob, ada, new))["problems"]
        assert "db export --for" in problem
        await use(new, (await carry(ada, new))["community"])
        await ada.send("new")
        await visit(stick, new, ada, new)
        assert await new.texts() == ["old", "new"]


async def test_a_stick_that_is_not_mounted_is_not_made(tmp_path):
    async with running_node(tmp_path, serve=False) as node:
        with pytest.raises(BuzzError, match="mounted"):
            await visit(tmp_path / "usb", node)
