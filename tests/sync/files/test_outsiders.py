"""What someone outside a private channel is sent of it: that it was closed, and nothing that it holds."""

from contextlib import asynccontextmanager

import msgspec
import pytest

from buzznode.community.check import check_community
from buzznode.community.replication import replicate
from buzznode.custody.signer import Signer
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.store.entry import Origin
from tests.support.community import History, create_channel, enrol, publish, scratch_community, visible
from tests.sync.files import team as files
from tests.sync.files.test_sharing import due, say


@pytest.fixture
async def community(tmp_path):
    async with scratch_community(tmp_path) as community:
        yield community


async def carry(source, target, member):
    return await replicate(target, (await due(source, member))[0][1:], Origin.IMPORTED)


@asynccontextmanager
async def copy_of(community, owner, member):
    async with scratch_community(community.log.db.path.parent, owner, community.founding) as copy:
        await carry(community, copy, member)
        yield copy


async def sent_to(community, member):
    return msgspec.json.encode((await due(community, member))[0]).decode()


@pytest.mark.parametrize("by", ["id", "address"])
async def test_a_deletion_with_no_channel_stays_inside_and_still_deletes(community, by):
    ada, bob, cy, outsider = community.owner, *[await enrol(community) for _ in range(3)]
    channel = await create_channel(community, ada, "plans", bob, cy, visibility="private")
    target = await publish(community, ada, kinds.NOTE, [["h", channel], ["d", "merger"]], "a slip")
    name = ["e", target.id] if by == "id" else ["a", f"{kinds.NOTE}:{ada.pubkey}:merger"]
    async with copy_of(community, bob, bob) as has_it:
        deletion = await publish(community, ada, kinds.DELETION, [name])
        async with copy_of(community, cy, cy) as never_had_it:

            async def check_outsiders():
                for node in (community, never_had_it):
                    assert await visible(node, outsider, kinds=[kinds.DELETION]) == []
                    assert name[1] not in await sent_to(node, outsider) + await sent_to(node, None)

            await check_outsiders()
            shown = []
            with never_had_it.log.listening(shown.extend):
                await carry(has_it, never_had_it, cy)
            assert [entry.event for entry in shown] == [deletion]
            await check_outsiders()
            await carry(never_had_it, has_it, bob)
            for node in (has_it, never_had_it):
                assert await visible(node, bob, kinds=[kinds.NOTE, kinds.DELETION]) == [deletion]
                await check_community(node)


async def test_a_deletion_that_says_it_is_of_no_channel_is_passed_on_without_its_target(community):
    ada, bob = community.owner, await enrol(community)
    status = await publish(community, ada, kinds.STATUS, [["d", "general"]], "away")
    deletions = [
        await publish(community, ada, kinds.DELETION, [["a", f"{kinds.PERSONA}:{ada.pubkey}:scout"]]),
        await publish(community, ada, kinds.DELETION, [["e", status.id], ["k", str(kinds.STATUS)]]),
    ]
    async with copy_of(community, bob, bob) as copy:
        assert [event for event in (await due(copy, ada))[0] if event.kind == kinds.DELETION] == deletions


async def test_a_reaction_or_an_edit_with_no_channel_stays_inside(community):
    ada, bob, outsider = community.owner, await enrol(community), await enrol(community)
    channel = await create_channel(community, ada, "plans", bob, visibility="private")
    async with copy_of(community, bob, bob) as copy:
        target = await say(community, ada, channel, "the plan")
        reaction = await publish(community, ada, kinds.REACTION, [["e", target.id]], "+")
        edit = ada.sign(kinds.EDIT, [["e", target.id]], "another plan")
        for batch, counts in (([reaction, edit], (0, 1, 1)), ([target], (1, 0, 0))):
            tally = await replicate(copy, batch, Origin.SYNCED)
            assert (tally.new, tally.waiting, tally.refused.total()) == counts
            assert await visible(copy, outsider, kinds=[kinds.REACTION, kinds.EDIT]) == []
            assert target.id not in await sent_to(copy, outsider) + await sent_to(copy, None)
        assert await visible(copy, bob, kinds=[kinds.REACTION, kinds.EDIT]) == [reaction]


async def test_what_is_fit_for_anyone_closes_a_channel_and_holds_none_of_its_words(community):
    ada, bob, deputy, closer, bystander = community.owner, *[await enrol(community) for _ in range(4)]
    channel = await create_channel(community, ada, "SECRET-name")
    here = ["h", channel]
    async with copy_of(community, bob, None) as copy:
        await publish(community, ada, kinds.CHANNEL_EDIT, [here, ["topic", "SECRET-topic"]])
        joining = await publish(community, bystander, kinds.CHANNEL_JOIN, [here])
        for by, admin in ((ada, deputy), (deputy, closer)):
            await publish(community, by, kinds.CHANNEL_ADD, [here, ["p", admin.pubkey], ["role", "admin"]])
        await publish(community, closer, kinds.CHANNEL_EDIT, [here, ["visibility", "private"]])

        events, _ = await due(community, None)
        assert joining not in events and "SECRET" not in await sent_to(community, None)
        await carry(community, copy, None)
        with pytest.raises(Refused, match="not a channel member"):
            await say(copy, bob, channel, "still here?")
        async with copy_of(community, Signer(), None) as newcomer, copy_of(copy, Signer(), None) as further:
            for node in (copy, newcomer, further):
                assert channel not in node.scope(bob.pubkey).channels
                await check_community(node)


async def test_a_rename_that_comes_with_the_closing_stays_inside(community):
    ada, bob, admin = community.owner, await enrol(community), await enrol(community)
    channel = await create_channel(community, ada, "plans", tags=[["p", admin.pubkey, "admin"]])
    both = [["h", channel], ["visibility", "private"], ["name", "SECRET"]]
    async with copy_of(community, bob, bob) as copy:
        with pytest.raises(Refused, match="make it private first"):  # this node cannot sign for them
            await publish(community, admin, kinds.CHANNEL_EDIT, both)
        assert community.state.channels[channel].is_open

        await publish(community, ada, kinds.CHANNEL_EDIT, both)
        assert community.state.channels[channel].name == "SECRET"
        assert "SECRET" not in await sent_to(community, bob) + await sent_to(community, None)
        await carry(community, copy, bob)
        assert not copy.state.channels[channel].is_open


async def test_such_a_command_from_another_relays_history_is_held_back(tmp_path):
    history = History()
    bob, channel = history.enrol(), history.channel(history.founder, visibility="open")
    both = ["h", channel], ["visibility", "private"], ["name", "SECRET"]
    history.command(history.founder, kinds.CHANNEL_EDIT, *both)
    async with scratch_community(tmp_path, history.founder, history.founding) as community:
        await replicate(community, history.events, Origin.IMPORTED)
        assert "SECRET" not in await sent_to(community, bob) + await sent_to(community, None)


@pytest.mark.parametrize("is_for_anyone", [False, True])
async def test_whoever_saw_a_channel_opened_by_a_removed_admin_learns_that_it_was_not(
    tmp_path, is_for_anyone
):
    history = History()
    admin, deputy, bob = history.enrol(), history.enrol(), history.enrol()
    here = ["h", channel := history.channel(history.founder, (admin, "admin"))]
    fork = history.last
    history.command(admin, kinds.CHANNEL_ADD, here, ["p", deputy.pubkey], ["role", "admin"])
    history.command(deputy, kinds.CHANNEL_EDIT, here, ["visibility", "open"])
    async with (
        scratch_community(tmp_path, bob, history.founding) as copy,
        scratch_community(tmp_path, history.founder, history.founding) as community,
    ):
        await replicate(copy, history.events, Origin.SYNCED)
        assert copy.state.channels[channel].is_open
        fork = history.command(history.founder, kinds.CHANNEL_EDIT, here, ["topic", "SECRET"], after=fork)
        history.command(history.founder, kinds.CHANNEL_REMOVE, here, ["p", admin.pubkey], after=fork)
        await replicate(community, history.events, Origin.SYNCED)

        await carry(community, copy, recipient := None if is_for_anyone else bob)
        assert not copy.state.channels[channel].is_open
        assert "SECRET" not in await sent_to(community, recipient)


@pytest.mark.parametrize("is_for_anyone", [False, True])
async def test_whoever_saw_a_channel_opened_learns_that_another_admin_kept_it_private(
    tmp_path, is_for_anyone
):
    async with files.team(tmp_path, "Ada", "Bob", "Cy") as (ada, bob, cy):
        await ada.call("channel.create", name="plans", private=True)
        await ada.call("channel.add", channel="plans", member="Bob", role="admin")
        await files.carry(ada, bob)
        await bob.call("channel.edit", channel="plans", visibility="open")
        await files.carry(bob, cy)
        await ada.call("channel.edit", channel="plans", topic="SECRET-topic")
        await ada.call("channel.edit", channel="plans", visibility="private", name="SECRET-name")
        await files.carry(bob, ada)

        path = await files.export(ada, None if is_for_anyone else cy)
        await files.take(cy, path)
        assert b"SECRET" not in path.read_bytes()
        for node in (ada, cy):
            assert [c.name for c in node.community.state.channels.values() if c.is_open] == ["general"]
