"""Sealed mailboxes on an ordinary relay."""

from base64 import b64encode

import pytest

from buzznode.custody.signer import Signer
from buzznode.nostr import kinds
from buzznode.nostr.event import encode
from buzznode.sync.mailbox import outbox
from buzznode.sync.mailbox.parts import MAX_FILE_BYTES
from buzznode.sync.mailbox.wraps import mailbox_key, unwrap, wrap
from tests.support.peers import accept, chatter, history, sync, team_in, until_has
from tests.sync.files.team import carry
from tests.sync.network.ordinary_relay import ordinary_relay
from tests.sync.network.test_direct import send_file


async def pair(team, serve=False, **options):
    relay = await team.enter(ordinary_relay(**options))
    ada = await team.node("Ada", serve=serve)
    assert (await ada.call("peer.add", url=relay.url))["kind"] == "mailbox"
    bo = await team.member(ada, "Bo", serve=serve)
    if not serve:
        await sync(ada, bo, ada, bo)
    return relay, ada, bo


@pytest.mark.parametrize(
    "options", [{}, {"negentropy": False, "page": 3}, {"auth": True}, {"max_bytes": 16_000}]
)
async def test_nodes_that_are_never_online_together_converge(tmp_path, options):
    async with team_in(tmp_path) as team:
        relay, ada, bo = await pair(team, **options)
        await chatter(ada, 60, size=2000)
        await chatter(ada, 1, size=200_000)
        blob = await send_file(bo, 100_000)
        peer = await sync(ada)
        assert (peer["backlog"], peer["detail"]) == (61, "not yet acknowledged by Bo")
        await sync(bo, ada, bo, ada)
        assert history(ada) == history(bo) and ada.community.readable_media(ada.owner.pubkey, blob)
        posted = len(relay.events)
        for node in (bo, ada):
            peer = await sync(node)
            assert (peer["sent"], peer["received"], peer["backlog"]) == (0, 0, 0)
        assert len(relay.events) == posted


async def test_the_relay_learns_no_text_channel_or_author_and_a_member_only_their_share(tmp_path):
    async with team_in(tmp_path) as team:
        relay, ada, bo = await pair(team, auth=True)
        cy = await team.member(ada, "Cy", serve=False)
        plans = (await ada.call("channel.create", name="plans", private=True))["id"]
        await ada.call("channel.add", channel="plans", member=bo.owner.pubkey)
        secret, public = await ada.send("the secret plan", "plans"), await ada.send("an open remark")
        blob = await send_file(ada, 1000, "plans")
        await sync(ada, bo, cy, ada, bo, cy)
        assert {secret, public} <= history(bo) and bo.community.media.get(blob)
        assert (
            public in history(cy) and not cy.community.log.trace(secret) and not cy.community.media.get(blob)
        )
        assert not cy.community.log.db.rows("SELECT 1 FROM waiting")
        heard = "".join(relay.heard)
        keys = [key for node in (ada, bo, cy) for key in (node.owner.pubkey, node.community.relay.pubkey)]
        for private in (
            "secret plan",
            "open remark",
            plans,
            ada.general,
            ada.community.id,
            secret,
            blob,
            *keys,
        ):
            assert private not in heard and b64encode(private.encode()).decode()[:12] not in heard
        wraps = relay.events.values()
        assert {wrap.kind for wrap in wraps} == {kinds.GIFT_WRAP}
        assert len({wrap.pubkey for wrap in wraps}) == len(wraps)
        for_bo = relay.matching({"#p": [mailbox_key(ada.community.id, bo.owner.pubkey).pubkey]})
        assert for_bo and all(unwrap(bo.owner, each) and not unwrap(cy.owner, each) for each in for_bo)


async def test_running_nodes_talk_live(tmp_path):
    async with team_in(tmp_path) as team:
        _, ada, bo = await pair(team, serve=True)
        await until_has(bo, await ada.send("are you there?"))
        await until_has(ada, await bo.send("yes"))


@pytest.mark.parametrize(
    "lost", ["a part", "a letter", "the last letter", "the resend too", "an acknowledgement"]
)
async def test_what_the_relay_loses_is_sent_again(tmp_path, monkeypatch, lost):
    async with team_in(tmp_path) as team:
        relay, ada, bo = await pair(team)

        async def losing(node, *places):
            numbers = iter(range(1000))
            relay.loses = lambda event: next(numbers) in places or not places
            await sync(node)
            relay.loses = lambda event: False

        written = await chatter(ada, 50, size=2000)
        if lost == "an acknowledgement":
            await sync(ada)
            await losing(bo)
        else:
            await losing(ada, *[1] * (lost == "a part"))
            assert (await sync(bo))["received"] == 0
        if lost == "a letter":
            await ada.send("one more")
        elif lost != "a part":
            monkeypatch.setattr(outbox, "FIRST_REMINDER_SECONDS", 0)
        if lost == "the resend too":
            await sync(ada, bo)
            await losing(ada)
        peer = await sync(ada, bo, ada, bo, ada)
        assert written <= history(bo) and peer["backlog"] == 0


async def test_a_newcomer_invited_by_an_admin_reads_everyones_letters(tmp_path):
    async with team_in(tmp_path) as team:
        _, ada, bo = await pair(team)
        await ada.call("member.add", member=bo.owner.pubkey, role="admin")
        cy = await team.member(ada, "Cy", serve=False)
        await sync(ada, bo, cy, ada, bo)
        di = await team.member(bo, "Di", serve=False)
        await sync(bo, cy)
        from_cy = await cy.send("hello, Di")
        await sync(cy, di)
        assert from_cy in history(di)


async def test_the_owners_second_node_syncs_too(tmp_path):
    async with team_in(tmp_path) as team:
        relay = await team.enter(ordinary_relay())
        ada = await team.node("Ada", serve=False)
        laptop = await team.node("Laptop", ada.owner, serve=False)
        await ada.call("peer.add", url=relay.url, mailbox=True)
        await accept(laptop, (await ada.call("peer.invite"))["link"])
        await sync(laptop, ada, laptop)
        written = await ada.send("from the desk"), await laptop.send("from the train")
        await sync(laptop, ada, laptop)
        assert set(written) <= history(ada) & history(laptop)


async def test_a_former_member_is_told_and_no_longer_heard(tmp_path):
    async with team_in(tmp_path) as team:
        _, ada, bo = await pair(team)
        unheard = await bo.send("written before the removal, and posted after it")
        await ada.call("member.remove", member=bo.owner.pubkey)
        later = await ada.send("without Bo")
        await sync(bo, ada, bo, ada)
        assert bo.owner.pubkey not in bo.community.state.roster
        assert later not in history(bo) and unheard not in history(ada)


async def test_junk_at_the_address_is_passed_over(tmp_path):
    async with team_in(tmp_path) as team:
        relay, ada, bo = await pair(team)
        community, member = ada.community.id, bo.owner.pubkey
        address = [["p", mailbox_key(community, member).pubkey]]
        for junk in (
            Signer().sign(kinds.GIFT_WRAP, address, "not encrypted"),
            wrap(Signer(), community, member, b"from a stranger"),
            wrap(ada.owner, community, member, encode({"no": "part"})),
        ):
            relay.events[junk.id] = junk
        written = await ada.send("still works")
        await sync(ada, bo)
        assert written in history(bo)


async def test_a_refusal_is_reported_and_loses_nothing(tmp_path):
    async with team_in(tmp_path) as team:
        relay, ada, bo = await pair(team)
        relay.refuses = lambda event: "blocked: pay first"
        written = await ada.send("held up")
        (peer,) = await ada.call("sync.once")
        assert not peer["in_step"] and peer["problem"] == "the relay refused a letter: blocked: pay first"
        relay.refuses = lambda event: None
        await sync(ada, bo)
        assert written in history(bo)


async def test_a_long_history_waits_until_its_recipient_has_written(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_UNASKED_EVENTS", 20)
    async with team_in(tmp_path) as team:
        relay, ada = await team.enter(ordinary_relay()), await team.node("Ada", serve=False)
        await ada.call("peer.add", url=relay.url, mailbox=True)
        written, bo = await chatter(ada, 30), await team.member(ada, "Bo", serve=False)
        await sync(ada)
        assert not relay.events
        await sync(bo, ada, bo)
        assert written <= history(bo)


@pytest.mark.slow
async def test_an_attachment_of_just_8_mib_travels(tmp_path):
    async with team_in(tmp_path) as team:
        _, ada, bo = await pair(team)
        for extra in (0, 1):
            (file := tmp_path / f"{extra}.bin").write_bytes(b"\1" * (8 * 2**20 + extra))
            sent = await ada.call("message.send", channel="general", text="a dump", files=[str(file)])
            assert bool(sent.get("warning")) == bool(extra)
        await sync(ada, bo, ada, bo)

        assert bo.community.log.db.rows("SELECT size FROM media") == [(8 * 2**20,)]


async def test_both_ends_are_told_of_an_attachment_that_is_too_large(tmp_path):
    async with team_in(tmp_path) as team:
        _, ada, bo = await pair(team)
        (file := tmp_path / "dump.bin").write_bytes(b"\1" * (MAX_FILE_BYTES + 1))
        sent = await ada.call("message.send", channel="general", text="the dump", files=[str(file)])
        assert "no attachment over 8 MiB" in sent["warning"]
        await send_file(ada, 1000)
        await sync(ada, bo, ada, bo)
        for node, outcome in ((ada, "1 not sent"), (bo, "1 not received")):
            (peer,) = await node.call("peer.list")
            assert (
                f"attachments over 8 MiB need a node link or an exchange by folder: {outcome}"
                in peer["detail"]
            )
        for node in (ada, bo):
            await node.call("db.exchange", folder=str(tmp_path))
        assert "not received" not in (await bo.call("peer.list"))[0]["detail"]


async def test_a_former_members_parts_take_no_room(tmp_path):
    async with team_in(tmp_path) as team:
        relay, ada, bo = await pair(team)
        await chatter(bo, 50, size=2000)
        numbers = iter(range(1000))
        relay.loses = lambda event: next(numbers) > 1  # so the letter never ends
        await sync(bo)
        await ada.call("member.remove", member=bo.owner.pubkey)
        await sync(ada)
        assert not ada.services.db.rows("SELECT 1 FROM mailbox_incoming")


async def test_a_letter_from_someone_who_has_not_heard_of_a_deletion_brings_back_no_file(tmp_path):
    async with team_in(tmp_path) as team:
        _, ada, bo = await pair(team)
        blob = await send_file(ada, 1000)
        await carry(ada, bo)
        await ada.call("message.delete", message=ada.community.media.links(blob)[0].event.id)
        await sync(bo, ada)
        assert bo.community.media.get(blob) and not ada.community.media.get(blob)
