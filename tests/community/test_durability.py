"""What is gone stays gone, and what failed leaves no trace."""

import apsw
import pytest
import trio

from buzznode.community.check import check_community
from buzznode.community.community import open_community
from buzznode.errors import Refused
from buzznode.store.database import StorageError
from buzznode.store.transaction import Transaction
from tests.community.scene import scene_in

WORD = "zyxwvquokka"
PURGES = {
    "deleted": [("member", 9, "h=plans", WORD), ("member", 5, "e=first")],
    "long": [("member", 9, "h=plans", f"{WORD} and more " * 5000), ("member", 9005, "h=plans e=first")],
    "in a tag": [("member", 9, f"h=plans t={WORD}"), ("member", 5, "e=first")],
    "by its agent's owner": [("agent", 9, "h=plans", WORD), ("member", 5, "e=first")],
    "edited": [
        ("member", 9, "h=plans"),
        ("member", 40003, "h=plans e=first", WORD),
        ("member", 5, "e=first"),
    ],
    "edited by the owner": [
        ("agent", 9, "h=plans"),
        ("member", 40003, "h=plans e=first", WORD),
        ("agent", 5, "e=first"),
    ],
    "edited, then hidden": [
        ("member", 9, "h=plans", WORD),
        ("member", 40003, "h=plans e=first", WORD),
        ("admin", 9005, "h=plans e=first"),
        ("member", 5, "e=first"),
    ],
    "replaced": [("member", 0, "", f'{{"name":"{WORD}"}}'), ("member", 0, "", "{}")],
}


@pytest.mark.parametrize("name", PURGES)
async def test_purged_text_is_gone_from_the_file(tmp_path, wall_clock, name):
    def is_on_disk():
        # The index shares the start of a word with the one before it.
        return any(WORD[2:].encode() in path.read_bytes() for path in tmp_path.glob("*.db*"))

    *writes, purge = PURGES[name]
    async with scene_in(tmp_path) as scene:
        for event in writes:
            scene.setdefault("first", await scene.do(*event))
        await scene.community.log.index()
    assert is_on_disk()
    community = scene.community
    async with open_community(community.log.db.path, community.owner, community.relay) as scene.community:
        wall_clock.advance()
        await scene.do(*purge)
        await check_community(scene.community)
    assert not is_on_disk()


def fail_next_write(monkeypatch, before=lambda: None):
    append = Transaction.append

    def fail(transaction, entries):
        append(transaction, entries)
        if entries:
            monkeypatch.setattr(Transaction, "append", append)
            before()
            raise apsw.FullError

    monkeypatch.setattr(Transaction, "append", fail)


@pytest.mark.parametrize(
    "event",
    [
        ("member", 9007, "h=nowhere name=new p=stranger"),
        ("admin", 9001, "h=plans p=member"),
        ("founder", 9031, "p=member"),
        ("agent", 0, "", "{}"),
        ("member", 41010, "p=stranger"),
        ("member", 7, "e=post"),
        ("member", 5, "e=post"),
    ],
    ids=str,
)
async def test_a_failed_write_changes_nothing_and_can_be_tried_again(
    tmp_path, wall_clock, monkeypatch, event
):
    async with scene_in(tmp_path) as scene:
        community = scene.community
        before = community.state, community.log.head
        wall_clock.advance()
        signed = scene.sign(*event)
        fail_next_write(monkeypatch)
        with pytest.raises(StorageError, match="is full"):
            await community.publish(signed)
        assert (community.state, community.log.head) == before
        assert (community.log.get(signed.id), bool(community.log.get(scene["post"]))) == (None, True)
        assert "duplicate" not in await community.publish(signed)
        await check_community(community)
    async with open_community(community.log.db.path, community.owner, community.relay) as reopened:
        assert reopened.state == community.state


async def test_a_right_that_is_still_being_written_cannot_be_used(tmp_path, monkeypatch):
    async with scene_in(tmp_path) as scene:
        token, refusals = trio.lowlevel.current_trio_token(), []

        def post():
            try:
                scene.community.submit(scene.sign("outsider", 9, "h=plans"), lambda entry, error: None)
            except Refused as refusal:
                refusals.append(str(refusal))

        fail_next_write(monkeypatch, lambda: trio.from_thread.run_sync(post, trio_token=token))
        with pytest.raises(StorageError):
            await scene.do("admin", 9000, "h=plans p=outsider")
        assert refusals == ["restricted: not a channel member"]
