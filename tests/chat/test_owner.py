"""What the UI and the command line ask of chat."""

import time
from base64 import b64encode

import pytest

from buzznode.chat import canvas, posting, presence, responses
from buzznode.chat.attachments import attach, attachments_of, blob_in
from buzznode.chat.member import Member
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from tests.support.tools import caller, person, png


@pytest.fixture
def me(node):
    return Member(node.community, node.owner)


async def test_reactions_and_replies_are_summed_for_a_page(node, me):
    bo, root, quiet = await person(node, "Bo"), await node.send("root"), await node.send("quiet")
    for emoji in ("👍", "👍", "🎉"):
        await node.call("message.react", message=root, emoji=emoji)
    await posting.react(bo, bo.message(root), "👍")
    await node.call("message.react", message=root, emoji="🎉", off=True)
    assert await responses.reactions(me, [root, quiet]) == {root: {"👍": [me.pubkey, bo.pubkey]}}
    first = await node.send("one", reply_to=root)
    await posting.send(bo, bo.channel("general"), "two", root=root, parent=first)
    ((found, summary),) = (await responses.thread_summaries(me, [root, quiet, first])).items()
    assert (found, summary.replies, summary.participants) == (root, 2, [bo.pubkey, me.pubkey])


async def test_a_forum_has_posts_comments_and_one_vote_each(node, me):
    bo = await person(node, "Bo")
    await node.call("channel.create", name="ideas", type="forum", members=["Bo"])
    post = await node.send("An idea", "ideas")
    comment = await node.send("A comment", "ideas", reply_to=post)
    assert [me.message(key).event.kind for key in (post, comment)] == [kinds.FORUM_POST, kinds.FORUM_COMMENT]
    await posting.vote(bo, bo.message(post), 1)
    for direction, expected in [(1, (2, 1)), (1, (2, 1)), (-1, (0, -1)), (0, (1, 0))]:
        await node.call("message.vote", message=post, direction=direction)
        assert await responses.votes(me, [post, comment]) == {post: expected}
    with pytest.raises(BuzzError, match="forum post"):
        await node.call("message.vote", message=await node.send("chat"), direction=1)


async def test_edits_and_deletions_of_ones_own_and_of_others(node):
    bo, mine = await person(node, "Bo"), await node.send("frist")
    theirs = (await posting.send(bo, bo.channel("general"), "spam")).event.id
    await node.call("message.edit", message=mine, text="first")
    with pytest.raises(BuzzError, match="not editable"):
        await node.call("message.edit", message=theirs, text="ham")
    with pytest.raises(BuzzError, match="not deletable"):
        await posting.delete(bo, bo.message(mine))
    await node.call("message.delete", message=theirs)
    assert await node.texts() == ["first"]


async def test_a_dm_grows_for_an_agent_forks_for_a_person_and_hides(node):
    await person(node, "Bo"), await person(node, "Cy"), await caller(node)
    dm = (await node.call("channel.dm", members=["Bo"]))["id"]
    assert (await node.call("channel.dm_add", channel=dm, members=["Cy"]))["id"] != dm
    assert (await node.call("channel.dm_add", channel=dm, members=["Quill"]))["id"] == dm
    for _ in range(2):
        await node.call("channel.dm_hide", channel=dm)
        assert (await node.call("channel.show", channel=dm))["hidden"]
        assert not (await node.call("channel.dm", members=["Bo"]))["hidden"]


async def test_a_solo_chat_with_a_stranger_is_not_left_half_made(node):
    with pytest.raises(BuzzError, match="not in this community"):
        await node.call("channel.create", name="side", solo=True, members=["ab" * 32])
    assert [channel["name"] for channel in await node.call("channel.list")] == ["general"]


async def test_a_canvas_is_saved_only_over_the_revision_that_was_edited(node, me):
    first = await node.call("channel.canvas_set", channel="general", text="one", expected="none")
    await node.call("channel.canvas_set", channel="general", text="two", expected=first)
    with pytest.raises(BuzzError, match="conflict"):
        await node.call("channel.canvas_set", channel="general", text="three", expected=first)
    history = await canvas.history(me, me.channel("general"), 9)
    assert [revision.content for revision in history] == ["two", "one"]


async def test_an_upload_is_attached_by_its_tag(node, me):
    tag = await attach(me, png(), "../chart.png")
    (attached,) = attachments_of(me, me.message(await node.send("", tags=[tag])).event)
    assert (attached.name, attached.media.type) == (".._chart.png", "image/png")


async def test_profile_status_and_presence(node, me):
    bo, heard = await person(node, "Bo"), []
    await node.call("member.about", text="Builds things")
    await node.call("picture.set", data=b64encode(png()).decode())
    await node.call("member.status", text="At lunch", emoji="🥪")
    shown = me.directory.profile(me.pubkey)
    assert (shown.name, shown.about) == ("Ada", "Builds things")
    assert presence.status_of(me, me.pubkey) == ("At lunch", "🥪")
    assert node.community.readable_media(bo.pubkey, blob_in(shown.picture))
    with pytest.raises(BuzzError, match="must be a PNG"):
        await node.call("picture.set", data=b64encode(b"<svg/>").decode())
    await node.call("picture.clear")
    assert me.directory.profile(me.pubkey).picture == ""
    with node.community.log.listening(heard.extend):
        await node.call("member.announce", state="away")
        await node.call("message.typing", channel="general")
    assert [entry.event.kind for entry in heard] == [kinds.PRESENCE, kinds.TYPING]
    assert node.services.relay.hub(node.community).presence.status(node.owner.pubkey) == "away"


async def test_a_burst_within_one_millisecond_reads_back_in_order(node, monkeypatch):
    now = int(time.time())
    monkeypatch.setattr(time, "time_ns", lambda: now * 10**9)
    sent = [str(number) for number in range(80)]
    for text in sent:
        await node.send(text)
    assert await node.texts() == sent
