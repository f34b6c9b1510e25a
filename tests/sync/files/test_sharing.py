import time

import msgspec
import pytest

from buzznode.community.replication import replicate
from buzznode.custody.signer import Signer
from buzznode.nostr import kinds
from buzznode.store.entry import Origin
from buzznode.sync import sharing
from buzznode.sync.sharing import Mark, share_for
from tests.support.community import create_channel, enrol, picture, publish, scratch_community


@pytest.fixture
async def community(tmp_path, monkeypatch):
    monkeypatch.setattr(sharing, "PAGE_ENTRIES", 5)
    async with scratch_community(tmp_path) as community:
        yield community


async def due(community, member, since=None):
    """The events that a member lacks and their next mark, having checked the paged read against the test."""
    share = await share_for(community, member and member.pubkey)
    entries = [entry async for page in share.pages(since or Mark()) for entry in page]
    assert await share.backlog(since or Mark()) == len(entries)
    if since is None:
        assert entries == [entry for entry in community.log.where("1 ORDER BY seq") if share.allows(entry)]
    saved = msgspec.json.decode(msgspec.json.encode(share.mark), type=Mark)
    return [entry.event for entry in entries], saved


async def say(community, author, channel, text, **options):
    return await publish(community, author, kinds.MESSAGE, [["h", channel]], text, **options)


async def test_each_recipient_gets_what_they_may_read(community):
    owner, bob, carol = community.owner, await enrol(community), await enrol(community)
    agent = Signer()
    await publish(community, agent, kinds.PROFILE, [carol.attest(agent.pubkey)], "{}")
    await say(community, owner, await create_channel(community, owner, "open"), "open")
    for text, member in (("for bob", bob), ("for the agent", agent)):
        await say(
            community, owner, await create_channel(community, owner, "p", member, visibility="private"), text
        )
    await publish(community, bob, kinds.STATUS, [["d", "general"]], "status")
    await publish(community, Signer(), kinds.GIFT_WRAP, [["p", bob.pubkey]], "gift")
    await publish(community, carol, 30300, [["d", "x"]], "reminder")

    for member, texts in (
        (None, {"open"}),
        (bob, {"open", "for bob", "status", "gift"}),
        (carol, {"open", "for the agent", "status", "reminder"}),
    ):
        events, _ = await due(community, member)
        assert {event.content for event in events} - {"", "{}"} == texts
        assert not {event.kind for event in events} & kinds.LOCAL_ONLY
    assert (await due(community, Signer()))[0] == []


async def test_a_newly_readable_channel_goes_whole(community):
    owner, bob = community.owner, await enrol(community)
    channel = await create_channel(community, owner, "plans", visibility="private")
    old = await say(community, owner, channel, "old")
    _, mark = await due(community, bob)
    assert (await due(community, bob, mark))[0] == []

    await publish(community, owner, kinds.CHANNEL_ADD, [["h", channel], ["p", bob.pubkey]])
    events, _ = await due(community, bob, mark)
    assert [e.kind for e in events] == [kinds.CHANNEL_CREATE, old.kind, kinds.CHANNEL_ADD, kinds.ORDER_RECORD]


@pytest.mark.parametrize("loss", ["removal", "deletion", "closing", "expulsion"])
async def test_whoever_loses_access_learns_that_and_no_more(community, tmp_path, loss):
    owner, bob, admin = community.owner, await enrol(community), Signer()
    members, visibility = ((), "open") if loss == "closing" else ((bob,), "private")
    channel = await create_channel(community, owner, "plans", *members, visibility=visibility)
    here, who = ["h", channel], ["p", bob.pubkey]
    async with scratch_community(tmp_path, bob, community.founding) as copy:
        events, mark = await due(community, bob)
        await replicate(copy, events[1:], Origin.SYNCED)
        assert channel in copy.scope(bob.pubkey).channels

        # Bob's node can judge what follows only if it is sent these two as well.
        await publish(community, owner, kinds.ROSTER_ADD, [["p", admin.pubkey], ["role", "admin"]])
        await publish(community, owner, kinds.CHANNEL_ADD, [here, ["p", admin.pubkey], ["role", "owner"]])
        await say(community, owner, channel, "secret")
        kind, tags = {
            "removal": (kinds.CHANNEL_REMOVE, [here, who]),
            "deletion": (kinds.CHANNEL_DELETE, [here]),
            "closing": (kinds.CHANNEL_EDIT, [here, ["visibility", "private"]]),
            "expulsion": (kinds.ROSTER_REMOVE, [who]),
        }[loss]
        await publish(community, admin, kind, tags)
        if loss != "deletion":
            await publish(community, owner, kinds.CHANNEL_EDIT, [here, ["topic", "secret"]])
            await publish(community, owner, kinds.CHANNEL_REMOVE, [here, who], age=1)

        events, _ = await due(community, bob, mark)
        await replicate(copy, events, Origin.SYNCED)
        assert channel not in copy.scope(bob.pubkey).channels
        assert b"secret" not in msgspec.json.encode((await due(community, bob))[0])


async def test_hidden_content_is_held_back_until_it_is_shown(community, tmp_path):
    owner, bob, carol = community.owner, await enrol(community), await enrol(community)
    channel = await create_channel(community, owner, "open")
    late = bob.sign(kinds.MESSAGE, [["h", channel]], "dated after his removal", int(time.time()) + 2 * 86400)
    await replicate(community, [late], Origin.SYNCED)
    await publish(community, owner, kinds.ROSTER_REMOVE, [["p", bob.pubkey]])
    events, mark = await due(community, carol)
    assert late not in events

    await publish(community, owner, kinds.ROSTER_ADD, [["p", bob.pubkey]], age=1)
    assert late in (await due(community, carol, mark))[0]


async def test_quoting_a_hash_does_not_export_the_blob(community):
    owner, bob = community.owner, await enrol(community)
    async with community.media.receiving() as upload:
        await upload.write(picture("PNG"))
        media = await community.media.keep(upload, [owner.pubkey])
    general = await create_channel(community, owner, "general")
    await say(community, owner, await create_channel(community, owner, "p", visibility="private"), media.url)
    await say(community, bob, general, media.url)
    assert (await share_for(community, None)).media(media.sha256) is None
    assert (await share_for(community, bob.pubkey)).media(media.sha256) is None

    await say(community, owner, general, media.url)
    share = await share_for(community, None)
    [shared] = share.media_of(community.log.where("kind = 9"))
    assert shared.media == media
