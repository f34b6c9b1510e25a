import pytest

from buzznode.community.community import open_community
from buzznode.community.replication import replicate
from buzznode.custody.signer import Signer
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.store.entry import Origin
from tests.support.community import create_channel, enrol, publish, scratch_community, visible


async def test_a_private_channel_is_for_its_members(tmp_path):
    async with scratch_community(tmp_path) as community:
        insider, outsider = await enrol(community), await enrol(community)
        channel = await create_channel(community, community.owner, "plans", insider, visibility="private")
        message = await publish(community, insider, kinds.MESSAGE, [["h", channel]], "the café opens at nine")

        assert await visible(community, community.owner, kinds=[9], channels=[channel]) == [message]
        assert await visible(community, insider, search="cafe") == [message]
        assert await visible(community, outsider, kinds=[9]) == []
        assert await visible(community, outsider, search="cafe") == []
        with pytest.raises(Refused, match="restricted: not a channel member"):
            await publish(community, outsider, kinds.MESSAGE, [["h", channel]], "hello")
        with pytest.raises(Refused, match="restricted: not a relay member"):
            await publish(community, Signer(), kinds.MESSAGE, [["h", channel]], "hello")


async def test_the_state_is_the_same_after_reopening(tmp_path):
    async with scratch_community(tmp_path) as community:
        member = await enrol(community)
        channel = await create_channel(community, community.owner, "plans", member)
        await publish(
            community, community.owner, kinds.CHANNEL_REMOVE, [["h", channel], ["p", member.pubkey]]
        )
    async with open_community(community.log.db.path, community.owner, community.relay) as reopened:
        assert reopened.state == community.state
        assert reopened.log.head == community.log.head


async def test_a_copy_fed_backwards_one_event_at_a_time_ends_up_the_same(tmp_path):
    async with scratch_community(tmp_path) as first:
        member = await enrol(first)
        channel = await create_channel(first, first.owner, "plans", member, visibility="private")
        kept = await publish(first, member, kinds.MESSAGE, [["h", channel]], "kept")
        gone = await publish(first, member, kinds.MESSAGE, [["h", channel]], "gone")
        await publish(first, member, kinds.DELETION, [["e", gone.id]])
        await publish(first, first.owner, kinds.CHANNEL_REMOVE, [["h", channel], ["p", member.pubkey]])
        events = [e.event for e in first.log.where("seq > 1") if e.event.kind not in kinds.LOCAL_ONLY]

        async with scratch_community(tmp_path, Signer(), first.founding) as second:
            for event in [*reversed(events), gone]:
                await replicate(second, [event], Origin.SYNCED)
            assert second.state == first.state
            assert await visible(second, first.owner, kinds=[9]) == [kept]
