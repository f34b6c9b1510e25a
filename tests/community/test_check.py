import apsw
import pytest

from buzznode.chat.attachments import imeta_tag, store_media
from buzznode.community.check import check_community
from buzznode.community.community import open_community
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from tests.support.community import create_channel, enrol, publish, scratch_community


async def fill(community):
    member = await enrol(community)
    channel = await create_channel(community, member, "plans", visibility="private")
    media = await store_media(community, member.pubkey, b"the plans")
    tags = [["h", channel], ["p", member.pubkey], imeta_tag(media, None)]
    message = await publish(community, member, kinds.MESSAGE, tags, "meet at nine")
    await publish(community, member, kinds.REACTION, [["e", message.id]], "+")
    gone = await publish(community, member, kinds.MESSAGE, [["h", channel]], "never mind")
    await publish(community, member, kinds.DELETION, [["e", gone.id]])
    await publish(community, member, kinds.DM_OPEN, [["p", community.owner.pubkey]])
    await community.log.index()
    return community.log.get(message.id).seq, media


async def test_a_sound_community_passes(tmp_path):
    async with scratch_community(tmp_path) as community:
        await fill(community)
        checked = await check_community(community)
        assert (checked.events, checked.channels, checked.media) == (community.log.head, 2, 1)
        assert checked.signatures == community.log.db.value("SELECT count(*) FROM events WHERE state != 2")
        await publish(community, community.owner, kinds.PROFILE, [], "{}")
        assert (await check_community(community)).chain != checked.chain


CHANGE = "UPDATE events SET {} WHERE seq = :seq".format
DAMAGE = {
    "text": (CHANGE("json = CAST(replace(json, 'nine', 'noon') AS BLOB)"), "{row}event id does not match"),
    "signature": (
        CHANGE("json = CAST(json_set(CAST(json AS TEXT), '$.sig', lower(hex(zeroblob(64)))) AS BLOB)"),
        "{row}bad signature",
    ),
    "body": (CHANGE("json = x'00'"), "{row}its body is not an event"),
    "swap": (CHANGE("json = (SELECT json FROM events WHERE seq = 1)"), "{row}its body is another event's"),
    "author": (CHANGE("author = 1"), "{row}the audit chain breaks"),
    "date": (CHANGE("created_at = 5"), "{row}the audit chain breaks"),
    "row": ("DELETE FROM events WHERE seq = :seq", "row {seq} is missing"),
    "channel": (CHANGE("channel = 0"), "{row}it is stored in the wrong channel"),
    "audience": (CHANGE("audience = 1"), "{row}its columns disagree"),
    "state": (CHANGE("state = 1"), "{row}it should be shown"),
    "tags": ("DELETE FROM tags WHERE seq = :seq", "{row}the tag index"),
    "search": (
        "INSERT INTO search (search, rowid, text) VALUES ('delete', :seq, 'meet at nine')",
        "{row}the search index",
    ),
    "words": (
        "INSERT INTO search (search, rowid, text) VALUES ('delete', :seq, 'meet at nine');"
        "INSERT INTO search (rowid, text) VALUES (:seq, 'meet at noon')",
        "the words in the search index",
    ),
    "deletions": ("DELETE FROM deletions", "the table of deletions lacks it"),
    "view": ("UPDATE events SET state = 1 WHERE kind = 39002 AND state = 0", "kind 39002 view of channel"),
}


@pytest.mark.parametrize("name", DAMAGE)
async def test_damage_is_named(tmp_path, name):
    sql, problem = DAMAGE[name]
    async with scratch_community(tmp_path) as community:
        seq, _ = await fill(community)
    db = apsw.Connection(str(community.log.db.path))
    db.execute(sql, {"seq": seq})
    db.close()
    async with open_community(community.log.db.path, community.owner, community.relay) as reopened:
        with pytest.raises(BuzzError, match=problem.format(seq=seq, row=rf"row {seq} \(event \w+\): ")):
            await check_community(reopened)


async def test_a_changed_or_lost_file_is_named(tmp_path):
    async with scratch_community(tmp_path) as community:
        _, media = await fill(community)
        media.path.write_bytes(b"the plant")
        with pytest.raises(BuzzError, match=f"{media.sha256} has changed"):
            await check_community(community)
        media.path.unlink()
        with pytest.raises(BuzzError, match=f"cannot read .*{media.sha256}"):
            await check_community(community)
