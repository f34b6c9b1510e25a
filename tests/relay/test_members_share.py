"""What a member on another machine can make the relay do, however many keys, sockets and tags they use."""

import pytest

from buzznode.community.replication import replicate
from buzznode.custody.signer import Signer
from buzznode.nostr import kinds
from buzznode.relay import hub, rates, wide
from buzznode.relay.websocket import SocketClosed
from buzznode.store.entry import Origin
from tests.support.community import enrol
from tests.support.relay_client import ids, running_relay

LIMITED = "rate-limited: quota exceeded; retry in {}s"


async def agent_of(site, owner):
    agent = Signer()
    return await site.join(agent, owner.attest(agent.pubkey))


@pytest.mark.parametrize("is_remote", [True, False])
async def test_a_remote_members_agents_share_one_quota(tmp_path, mock_clock, is_remote):
    async with running_relay(tmp_path, public=True) as site:
        site.relay._rates.frames = rates.Quota(2, 5)
        owner = await enrol(site.community) if is_remote else site.owner
        for _ in range(rates.AGENTS_SHARE):
            agent = await agent_of(site, owner)
            assert [await agent.count({"kinds": [2]}) for _ in range(3)] == [0, 0, LIMITED.format(5)]
        one_more = await agent_of(site, owner)

        assert await one_more.count({"kinds": [2]}) == (LIMITED.format(5) if is_remote else 0)
        assert await (await site.join(owner)).count({"kinds": [2]}) == 0
        assert await (await agent_of(site, await enrol(site.community))).count({"kinds": [2]}) == 0
        mock_clock.jump(6)
        assert await one_more.count({"kinds": [2]}) == 0
        assert len(site.relay._rates.frames._times) <= 2  # keys that were made and dropped are forgotten


async def test_a_member_brings_only_so_many_new_agents_a_minute(tmp_path, mock_clock):
    async with running_relay(tmp_path, public=True) as site:
        site.relay._rates.new_agents = rates.Quota(1, 60)
        owner, second = await enrol(site.community), Signer()
        await agent_of(site, owner)

        refusal = await (await site.open(second)).authenticate(owner.attest(second.pubkey))

        assert refusal == [False, LIMITED.format(60)] and second.pubkey not in site.community.state.owners


async def test_open_filters_are_counted_across_a_members_sockets_and_agents(tmp_path, monkeypatch):
    monkeypatch.setattr(rates, "MAX_SUBSCRIBED_FILTERS", 3)
    async with running_relay(tmp_path, public=True) as site:
        member, wanted = await enrol(site.community), {"kinds": [2]}
        own, agent = await site.join(member), await agent_of(site, member)
        assert await own.subscribe("a", wanted, wanted) == await agent.subscribe("b", wanted) == []

        assert await agent.subscribe("c", wanted) == rates.TOO_MANY_SUBSCRIPTIONS
        assert await (await site.join(site.owner)).subscribe("a", wanted) == []
        assert await own.subscribe("a", wanted) == await agent.subscribe("c", wanted) == []


class CountedTags(list):
    passes = 0

    def __iter__(self):
        CountedTags.passes += 1
        return super().__iter__()


async def test_an_events_many_tags_are_not_read_again_for_each_filter(tmp_path):
    async with running_relay(tmp_path) as site:
        member = await enrol(site.community)
        client, other = await site.join(member), await site.join(site.owner)
        tags = CountedTags([["t", str(number)] for number in range(wide.WIDE_TAGS)] + [["p", member.pubkey]])
        to_me = {"kinds": [kinds.GIFT_WRAP], "#p": [member.pubkey]}

        async def passes_over_one_event():
            event, CountedTags.passes = Signer().sign(kinds.GIFT_WRAP, tags, "sealed"), 0
            await site.community.publish(event)
            return event, CountedTags.passes

        await client.subscribe("hit", to_me | {"#t": ["3"]})
        _, with_one_filter = await passes_over_one_event()
        for number in range(5):
            await client.subscribe(f"miss {number}", *[to_me | {"#t": ["none"]}] * 10)
            await client.subscribe(f"hit {number}", *[to_me] * 10)
        second = Signer().sign(kinds.GIFT_WRAP, tags, "not for the owner")
        await other.subscribe("by id", {"ids": [second.id]})

        assert 0 < (await passes_over_one_event())[1] == with_one_filter
        await site.community.publish(second)
        assert len(await client.delivered("hit")) == 3 and ids(await client.delivered("miss 0")) == []
        assert await other.delivered("by id") == []


async def test_a_burst_drops_only_the_member_whose_filters_cost_too_much(tmp_path, monkeypatch):
    monkeypatch.setattr(hub, "MAX_MATCHES_AT_ONCE", 20)
    async with running_relay(tmp_path) as site:
        modest, greedy = [await site.join(await enrol(site.community)) for _ in range(2)]
        await modest.subscribe("all", *[{"kinds": [1]}] * 2)
        await greedy.subscribe("all", *[{"kinds": [1]}] * 3)

        await replicate(site.community, [site.owner.sign(1, [], str(n)) for n in range(10)], Origin.IMPORTED)

        assert len(await modest.delivered("all")) == 10
        with pytest.raises(SocketClosed):
            await greedy.delivered("all")
