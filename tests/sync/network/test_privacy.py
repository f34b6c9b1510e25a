"""A peer gets only what its member may read: as events, as ids and as files."""

import time
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError, Refused
from buzznode.nostr import kinds
from buzznode.nostr.event import encode
from buzznode.nostr.itemset import ItemSet
from buzznode.sync import client
from buzznode.sync.client import connect
from buzznode.sync.direct import link as direct
from buzznode.sync.direct import protocol
from buzznode.sync.direct.link import dial
from buzznode.sync.invites import Invite
from buzznode.sync.reconciliation import NoNegentropy, differences
from tests.support.peers import accept, history, link_of, sync, team_in, until_has, until_state
from tests.sync.network.test_direct import send_file


async def secrets_of(node):
    """The ids of a private channel's events, and the hash of its file."""
    channel = (await node.call("channel.create", name="plans", private=True))["id"]
    await node.send("the secret plan", "plans")
    blob = await send_file(node, 1000, "plans")
    number = node.community.log.names.number(channel)
    return {entry.event.id for entry in node.community.log.where("channel = ?", number)}, blob


async def ids_from(relay, wanted):
    found = set()

    async def note(have, need):
        found.update(need)

    await differences(relay, wanted, ItemSet(), note)
    return found


@asynccontextmanager
async def as_member(node):
    member = Signer()
    await node.call("member.add", member=member.pubkey)
    async with dial(f"ws://127.0.0.1:{node.services.port}", "", member) as (relay, _):
        yield relay


@pytest.mark.parametrize("keeper", ["the host", "the dialler"])
async def test_a_private_channel_crosses_only_while_the_peer_is_in_it(tmp_path, keeper):
    async with team_in(tmp_path) as team:
        ada = await team.node("Ada")
        bo = await team.member(ada, "Bo")
        await sync(bo)
        insider, outsider = (ada, bo) if keeper == "the host" else (bo, ada)

        def leaked(ids):
            log = outsider.community.log
            waiting = {row[0].hex() for row in log.db.rows("SELECT id FROM waiting")}
            return {each for each in ids if log.trace(each) or each in waiting}

        private, blob = await secrets_of(insider)
        await outsider.send(f"quoting /media/{blob}.bin")
        await until_has(outsider, await insider.send("in the open"))
        await sync(bo)
        assert not leaked(private) and not outsider.community.media.get(blob)

        await insider.call("channel.add", channel="plans", member=outsider.owner.pubkey)
        await until_has(outsider, await insider.send("welcome", "plans"))
        assert "the secret plan" in await outsider.texts("plans")
        await sync(bo)
        assert outsider.community.readable_media(outsider.owner.pubkey, blob)

        await insider.call("channel.remove", channel="plans", member=outsider.owner.pubkey)
        later = await insider.send("now that they are gone", "plans")
        await sync(bo)
        assert not leaked([later])
        assert "plans" not in [channel["name"] for channel in await outsider.call("channel.list")]


async def test_asking_by_id_or_hash_gives_nothing_private(node):
    private, blob = await secrets_of(node)
    public, public_blob = await node.send("in the open"), await send_file(node, 1000, seed=1)
    async with as_member(node) as relay:
        offered = await ids_from(relay, {})
        assert public in offered and not offered & private
        with relay.expecting(protocol.EVENTS, protocol.PART, protocol.FILE) as answers:
            relay.send(encode([protocol.WANT, [*private, public]]))
            relay.send(encode([protocol.START]))
            assert [event["id"] for event in (await answers.next())[1]] == [public]
            for asked, size in ((blob, 0), (public_blob, 1000), ("../../node.db", 0)):
                relay.send(encode([protocol.FILE, asked, 0]))
                assert (await answers.next())[:4] == [protocol.PART, asked, 0, size]


async def test_kept_ids_follow_deletions_and_lost_rights(node):
    member, url = Signer(), f"ws://127.0.0.1:{node.services.port}"
    await node.call("member.add", member=member.pubkey)
    await node.call("channel.create", name="plans", private=True)
    await node.call("channel.add", channel="plans", member=member.pubkey)

    async def offered():
        async with dial(url, "", member) as (relay, _):
            return await ids_from(relay, {})

    slip = await node.send("a slip")
    assert slip in await offered()
    secret = await node.send("the secret plan", "plans")
    await node.call("message.delete", message=slip)
    assert {slip, secret} & await offered() == {secret}
    await node.call("channel.remove", channel="plans", member=member.pubkey)
    assert secret not in await offered()


async def test_a_clients_negentropy_is_gated_as_its_queries_are(node):
    private, _ = await secrets_of(node)
    public, member = await node.send("in the open"), Signer()
    plans = next(channel.id for channel in node.community.state.channels.values() if not channel.is_open)
    await node.call("member.add", member=member.pubkey)
    async with connect(f"ws://127.0.0.1:{node.services.port}", member) as relay:
        with pytest.raises(NoNegentropy, match="auth-required"):
            await ids_from(relay, {"kinds": [9]})
        await relay.authenticate()
        for wanted in ({"kinds": [9]}, {"kinds": [9], "ids": [*private, public]}):
            found = await ids_from(relay, wanted)
            assert public in found and not found & private
            assert found == {event.id for event in await relay.query(wanted)}
        with pytest.raises(NoNegentropy, match="restricted"):
            await ids_from(relay, {"kinds": [9], "#h": [plans]})
        with relay.request("NEG-CLOSE") as (name, answers):
            relay.send(encode(["NEG-OPEN", name, {"kinds": [9]}, "zz"]))
            assert (await answers.next())[::2] == [
                "NEG-ERR",
                "invalid: malformed negentropy message: not hex",
            ]


async def test_an_invite_gives_a_stranger_nothing(tmp_path):
    async with team_in(tmp_path) as team:
        ada, eve = await team.node("Ada"), await team.node("Eve", serve=False)
        await accept(eve, (await ada.call("peer.invite"))["link"])
        (peer,) = await eve.call("sync.once")
        assert "does not know you as a member" in peer["problem"] and history(eve) == {ada.community.id}


async def test_nothing_goes_to_a_node_that_is_not_the_one_invited(tmp_path):
    async with team_in(tmp_path) as team:
        ada = await team.node("Ada")
        bo = await team.member(ada, "Bo", serve=False)
        await sync(bo)
        unsent = await bo.send("for someone else's node")
        await accept(bo, Invite("node", link_of(bo).peer.url, Signer().pubkey, ada.community.founding).link)
        (peer,) = await bo.call("sync.once")
        assert "that node is now" in peer["problem"] and unsent not in history(ada)


async def test_a_removed_dialler_learns_of_it_and_nothing_else_until_added_again(tmp_path):
    async with team_in(tmp_path) as team:
        ada = await team.node("Ada")
        bo = await team.member(ada, "Bo")
        await sync(bo)
        await until_state(link_of(bo), "live")
        before = history(ada)
        await ada.call("member.remove", member=bo.owner.pubkey)
        removal = history(ada) - before
        later = await ada.send("without Bo")
        await ada.call("member.add", member=Signer().pubkey)
        for _ in range(2):
            (peer,) = await bo.call("sync.once")
            assert "you were removed from Ada" in peer["problem"]
        assert bo.owner.pubkey not in bo.community.state.roster and history(bo) == before | removal
        with pytest.raises(BuzzError, match="no longer a member of Ada"):
            await bo.send("anyone there?")
        await ada.call("member.add", member=bo.owner.pubkey)
        await sync(bo)
        assert later in history(bo)


@pytest.mark.parametrize(("lead", "remark"), [(3 * 3600, "3 hours ahead of"), (-900, "15 minutes behind")])
async def test_nodes_sync_whatever_their_clocks_and_say_how_far_apart(tmp_path, monkeypatch, lead, remark):
    async with team_in(tmp_path) as team:
        ada = await team.node("Ada")
        bo, written = await team.member(ada, "Bo", serve=False), await ada.send("hello")
        clock = SimpleNamespace(time=lambda: time.time() - lead)
        for module in (client, direct):  # the dialler's side
            monkeypatch.setattr(module, "time", clock)
        assert (await sync(bo))["detail"] == f"its clock is {remark} this machine's" and written in history(
            bo
        )
        async with connect(link_of(bo).peer.url, bo.owner) as relay:
            with pytest.raises(Refused, match="verification failed"):  # a client is held to NIP-42's window
                await relay.authenticate()


async def test_a_removed_host_learns_of_it_and_can_pass_on_no_message(tmp_path):
    async with team_in(tmp_path) as team:
        ada = await team.node("Ada")
        bo = await team.member(ada, "Bo")
        await sync(bo)
        await bo.call("peer.pause")
        await ada.call("peer.add", url=f"ws://127.0.0.1:{bo.services.port}")
        await ada.call("peer.pause")
        await ada.call("member.remove", member=bo.owner.pubkey)
        later = await ada.send("without Bo")
        date = ada.community.state.admitted_until[bo.owner.pubkey] - 1
        backdated = bo.owner.sign(kinds.MESSAGE, [["h", bo.general]], "I was here", date)
        await bo.community.publish(backdated)
        await ada.call("peer.pause", paused=False)
        assert "not a member" in (await sync(ada))["detail"]
        assert bo.owner.pubkey not in bo.community.state.roster
        assert later not in history(bo) and backdated.id not in history(ada)
