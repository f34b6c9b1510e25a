"""Each rule of the fold, with records placed where they would do the most harm."""

from uuid import uuid4

import pytest

from buzznode.community import graph
from buzznode.community.community import open_community
from buzznode.community.replication import replicate
from buzznode.custody.signer import Signer
from buzznode.nostr import kinds
from buzznode.nostr.kinds import (
    CHANNEL_ADD,
    CHANNEL_CREATE,
    CHANNEL_DELETE,
    CHANNEL_EDIT,
    CHANNEL_JOIN,
    CHANNEL_LEAVE,
    CHANNEL_REMOVE,
    MESSAGE,
    ROSTER_ADD,
    ROSTER_LEAVE,
    ROSTER_REMOVE,
    ROSTER_ROLE,
)
from buzznode.store.entry import Origin
from tests.support.community import History, publish, scratch_community


@pytest.fixture
def history():
    return History()


@pytest.fixture
def outcome(history, tmp_path):
    """The state and the shown text, which must not depend on arrival or change on reopening."""

    async def settle():
        results = []
        for batches in ([history.events], [[event] for event in history.events]):
            async with scratch_community(tmp_path, Signer(), history.founding) as node:
                for batch in batches:
                    await replicate(node, batch, Origin.SYNCED)
            async with open_community(node.log.db.path, node.owner, node.relay) as reopened:
                assert reopened.state == node.state
                shown = reopened.log.where("state = 0 AND kind IN (9, 40003)")
                results.append((node.state, {entry.event.content for entry in shown}))
        assert results[0] == results[1]
        return results[0]

    return settle


def p(signer):
    return ["p", signer.pubkey]


def h(channel):
    return ["h", channel]


def keys(*signers):
    return {signer.pubkey for signer in signers}


async def test_removal_beats_a_concurrent_addition(history, outcome):
    owner, member, target = history.founder, history.enrol(), history.enrol()
    channel = history.channel(owner, member)
    fork = history.last
    history.command(owner, CHANNEL_ADD, h(channel), p(target))
    history.command(owner, CHANNEL_REMOVE, h(channel), p(target))
    history.command(member, CHANNEL_ADD, h(channel), p(target), after=fork)
    state, _ = await outcome()
    assert state.channels[channel].members.keys() == keys(owner, member)


async def test_a_grant_that_a_removal_beat_does_not_revive_when_the_member_returns(history, outcome):
    owner, admin, target = history.founder, history.enrol(), history.enrol()
    channel = history.channel(owner, (admin, "admin"), target)
    fork = history.last
    history.command(owner, CHANNEL_REMOVE, h(channel), p(target))
    history.command(owner, CHANNEL_ADD, h(channel), p(target))
    history.command(admin, CHANNEL_ADD, h(channel), p(target), ["role", "admin"], after=fork)
    state, _ = await outcome()
    assert state.channels[channel].members[target.pubkey] == "member"


async def test_a_removal_voids_concurrent_commands_and_what_rested_on_them(history, outcome):
    admin = history.enrol("admin")
    early = history.enrol(by=admin)
    fork = history.last
    late = history.enrol(by=admin)
    channel = history.channel(late, visibility="open")
    history.write(early, MESSAGE, [h(channel)], "in a channel that never was")
    history.command(history.founder, ROSTER_REMOVE, p(admin), after=fork)
    state, shown = await outcome()
    assert (state.roster.keys(), state.channels, shown) == (keys(history.founder, early), {}, set())


async def test_a_demotion_voids_too_and_a_deleted_channel_comes_back(history, outcome):
    creator, owner, member = history.founder, history.enrol(), history.enrol()
    channel = history.channel(creator, (owner, "owner"), member)
    fork = history.last
    history.write(member, MESSAGE, [h(channel)], "kept")
    history.write(member, MESSAGE, [h(channel)], "too late", at=history.now + 100)
    history.command(owner, CHANNEL_DELETE, h(channel))
    removal = history.command(creator, CHANNEL_REMOVE, h(channel), p(member), after=fork)
    history.command(creator, CHANNEL_ADD, h(channel), p(owner), ["role", "member"], after=removal)
    state, shown = await outcome()
    assert state.channels[channel].members == {creator.pubkey: "owner", owner.pubkey: "member"}
    assert shown == {"kept"}


@pytest.mark.parametrize("role", ["admin", "owner"])
async def test_equals_cannot_remove_each_other_even_from_before_a_promotion(history, outcome, role):
    creator, first, second = history.founder, history.enrol(), history.enrol()
    channel = history.channel(creator, (first, role), second)
    before_promotion = history.last
    fork = history.command(creator, CHANNEL_ADD, h(channel), p(second), ["role", role])
    history.command(first, CHANNEL_REMOVE, h(channel), p(second), after=fork)
    history.command(second, CHANNEL_REMOVE, h(channel), p(first), after=fork)
    history.command(first, CHANNEL_REMOVE, h(channel), p(second), after=before_promotion)
    state, _ = await outcome()
    assert state.channels[channel].members == {
        creator.pubkey: "owner",
        first.pubkey: role,
        second.pubkey: role,
    }


async def test_nor_can_admins_of_the_community(history, outcome):
    first = history.enrol("admin")
    fork = history.last
    second = history.enrol("admin")
    history.command(first, ROSTER_REMOVE, p(second))
    history.command(first, ROSTER_REMOVE, p(second), after=fork)
    history.command(first, ROSTER_REMOVE, p(history.founder))
    state, _ = await outcome()
    assert state.roster.keys() == keys(history.founder, first, second)


async def test_a_removed_admin_cannot_return_by_backdating(history, outcome):
    admin, member = history.enrol("admin"), history.enrol()
    channel = history.channel(history.founder, (admin, "admin"), member)
    fork = history.last
    history.command(history.founder, ROSTER_REMOVE, p(admin))
    puppet = history.enrol(by=admin, after=fork)
    history.command(admin, CHANNEL_ADD, h(channel), p(puppet), after=history.last, at=1)
    history.command(admin, ROSTER_REMOVE, p(member), after=history.last, at=1)
    history.command(admin, ROSTER_ADD, p(admin), after=history.last, at=1)
    history.command(admin, ROSTER_ADD, p(admin))
    state, _ = await outcome()
    assert state.roster.keys() == state.channels[channel].members.keys() - keys(admin)
    assert state.roster.keys() == keys(history.founder, member)


async def test_a_command_held_back_until_after_its_authors_removal_does_nothing(history, tmp_path):
    admin = history.enrol("admin")
    puppet = history.enrol(by=admin)
    withheld = history.events.pop(-2)
    async with scratch_community(tmp_path, history.founder, history.founding) as node:
        await replicate(node, history.events, Origin.SYNCED)
        await publish(node, history.founder, ROSTER_REMOVE, [p(admin)])
        await replicate(node, [withheld], Origin.SYNCED)
        assert node.log.trace(withheld.id)
        assert not node.state.admits(puppet.pubkey)


async def test_an_admin_who_left_cannot_backdate_either(history, outcome):
    admin, member = history.enrol("admin"), history.enrol()
    fork = history.last
    history.command(admin, ROSTER_LEAVE, ["-"])
    history.command(admin, ROSTER_REMOVE, p(member), after=fork)
    history.enrol(by=admin, after=history.last)
    history.command(admin, ROSTER_LEAVE, ["-"], after=fork)
    history.command(history.founder, kinds.COMMUNITY_ICON, ["icon", "bee"])
    state, _ = await outcome()
    assert state.roster.keys() == keys(history.founder, member)


async def test_a_backdated_departure_does_not_undo_what_an_admin_has_seen(history, outcome):
    member, friend = history.enrol(), history.enrol()
    fork = history.last
    channel = history.channel(member, friend)
    history.write(friend, MESSAGE, [h(channel)], "our history")
    history.enrol()
    history.command(member, ROSTER_LEAVE, ["-"], after=fork)
    state, shown = await outcome()
    assert (state.admits(member.pubkey), shown) == (False, {"our history"})


@pytest.mark.parametrize("visibility", ["open", "private"])
async def test_a_member_cannot_silence_another_by_adding_them_earlier_as_a_guest(
    history, outcome, visibility
):
    member, other = history.enrol(), history.enrol()
    channel = history.channel(history.founder, member, visibility=visibility)
    fork = history.last
    history.command(history.founder, CHANNEL_ADD, h(channel), p(other))
    history.command(member, CHANNEL_ADD, h(channel), p(other), ["role", "guest"], after=fork)
    state, _ = await outcome()
    assert state.channels[channel].members[other.pubkey] == "member"


async def test_nor_can_they_promote_a_guest_by_adding_them_earlier(history, outcome):
    member, guest = history.enrol(), history.enrol()
    channel = history.channel(history.founder, member)
    fork = history.last
    history.command(history.founder, CHANNEL_ADD, h(channel), p(guest), ["role", "guest"])
    history.command(member, CHANNEL_ADD, h(channel), p(guest), after=fork)
    state, _ = await outcome()
    assert state.channels[channel].members[guest.pubkey] == "guest"


async def test_a_channel_made_private_cannot_be_joined_by_backdating(history, outcome):
    early, late, friend = history.enrol(), history.enrol(), history.enrol()
    channel = history.channel(history.founder, visibility="open")
    fork = history.command(early, CHANNEL_JOIN, h(channel))
    history.write(late, MESSAGE, [h(channel)], "while it was open")
    history.command(history.founder, CHANNEL_EDIT, h(channel), ["visibility", "private"])
    joined = history.command(late, CHANNEL_JOIN, h(channel), after=fork, at=1)
    history.command(late, CHANNEL_ADD, h(channel), p(friend), after=joined)
    history.command(friend, CHANNEL_ADD, h(channel), p(friend), ["role", "bot"], after=fork)
    history.write(late, MESSAGE, [h(channel)], "after it closed")
    state, shown = await outcome()
    assert state.channels[channel].members.keys() == keys(history.founder, early)
    assert shown == {"while it was open"}


@pytest.mark.parametrize("first", ["made a guest", "closed"])
async def test_an_outsider_loses_their_voice_when_made_a_guest_or_shut_out(history, outcome, first):
    outsider, channel = history.enrol(), history.channel(history.founder, visibility="open")
    steps = [
        (CHANNEL_ADD, h(channel), p(outsider), ["role", "guest"]),
        (CHANNEL_EDIT, h(channel), ["visibility", "private"]),
    ]
    for text, step in zip(("in time", "too late"), steps[:: -1 if first == "closed" else 1], strict=True):
        history.write(outsider, MESSAGE, [h(channel)], text)
        history.command(history.founder, *step)
    assert (await outcome())[1] == {"in time"}


async def test_a_former_guest_who_is_a_guest_again_keeps_what_they_wrote_in_between(history, outcome):
    guest, channel = history.enrol(), history.channel(history.founder, visibility="open")
    history.command(history.founder, CHANNEL_ADD, h(channel), p(guest), ["role", "guest"])
    history.command(history.founder, CHANNEL_REMOVE, h(channel), p(guest))
    history.write(guest, MESSAGE, [h(channel)], "in time")
    history.command(history.founder, CHANNEL_EDIT, h(channel), ["join_role", "guest"])
    history.write(guest, MESSAGE, [h(channel)], "too late")
    history.command(guest, CHANNEL_JOIN, h(channel))
    assert (await outcome())[1] == {"in time"}


async def test_closing_a_channel_that_is_closed_already_shows_nothing_written_in_between(history, outcome):
    outsider, channel = history.enrol(), history.channel(history.founder, visibility="open")
    for text, closing in (("in time", ["visibility", "private"]), ("too late", ["join_role", "guest"])):
        history.write(outsider, MESSAGE, [h(channel)], text)
        history.command(history.founder, CHANNEL_EDIT, h(channel), closing)
    assert (await outcome())[1] == {"in time"}


async def test_a_minted_channel_id_has_no_rival(history, outcome):
    rival = history.enrol()
    fork = history.last
    channel = history.channel(history.founder)
    history.events.reverse()
    history.command(rival, CHANNEL_CREATE, h(channel), ["name", "mine"], after=fork, at=1)
    history.events.reverse()
    state, _ = await outcome()
    assert state.channels[channel].members.keys() == keys(history.founder)


async def test_a_node_keeps_the_creation_that_it_has_of_a_client_chosen_id(history, outcome):
    rival, channel = history.enrol(), str(uuid4())
    fork = history.last
    history.command(history.founder, CHANNEL_CREATE, h(channel), ["name", "ours"], ["visibility", "private"])
    history.command(rival, CHANNEL_CREATE, h(channel), ["name", "mine"], after=fork, at=1)
    state, _ = await outcome()
    assert (state.channels[channel].name, state.channels[channel].members.keys()) == (
        "ours",
        keys(history.founder),
    )


async def test_a_creator_who_left_cannot_create_the_channel_again(history, outcome):
    creator, heir, puppet = history.enrol(), history.enrol(), history.enrol()
    fork = history.last
    channel = history.channel(creator, (heir, "owner"))
    history.command(creator, CHANNEL_LEAVE, h(channel))
    history.command(creator, CHANNEL_CREATE, h(channel), ["name", "mine"], [*p(puppet), "owner"], after=fork)
    state, _ = await outcome()
    assert (state.channels[channel].members, state.channels[channel].is_open) == (
        {heir.pubkey: "owner"},
        False,
    )


async def test_a_command_from_another_community_does_nothing(history, outcome):
    admin, other_admin, member = history.enrol("admin"), history.enrol("admin"), history.enrol()
    founder, stranger = history.founder, Signer()
    for signer in (member, admin):
        history.command(founder, ROSTER_ADD, p(stranger), ["community", "e" * 64], signer=signer)
        history.command(founder, ROSTER_ROLE, p(member), ["role", "admin"], signer=signer)
        history.command(founder, ROSTER_REMOVE, p(other_admin), signer=signer)
        history.command(other_admin, ROSTER_LEAVE, ["-"], signer=signer)
    elsewhere = History()
    elsewhere.founder = founder
    elsewhere.enrol("admin")
    history.events += elsewhere.events
    state, _ = await outcome()
    assert sorted(state.roster.values()) == ["admin", "admin", "member", "owner"]


async def test_an_old_removal_cannot_be_ordered_again(history, outcome):
    admin, target = history.enrol("admin"), history.enrol("admin")
    fork, here = history.last, ["community", history.founding.id]
    history.command(history.founder, ROSTER_REMOVE, p(target), here)
    removal = history.events[-2]
    history.command(history.founder, ROSTER_ADD, p(target), ["role", "admin"], here)
    history.order(removal, admin)
    history.order(removal, admin, after=fork)
    state, _ = await outcome()
    assert state.roster[target.pubkey] == "admin"


@pytest.mark.parametrize(
    ("signer", "counts"),
    [
        ("agent", True),
        ("owner", True),
        ("admin", True),
        ("member", False),
        ("stranger", False),
        ("gone", False),
    ],
)
async def test_whose_record_counts(history, outcome, signer, counts):
    people = {"owner": history.enrol(), "member": history.enrol(), "agent": Signer(), "stranger": Signer()}
    people |= {"admin": history.enrol("admin"), "gone": history.enrol("admin")}
    agent, channel = people["agent"], history.channel(history.founder, visibility="open")
    history.write(agent, kinds.PROFILE, [people["owner"].attest(agent.pubkey)], "{}")
    fork = history.last
    history.command(history.founder, ROSTER_REMOVE, p(people["gone"]))
    history.command(agent, CHANNEL_JOIN, h(channel), signer=people[signer], after=fork)
    state, _ = await outcome()
    assert (agent.pubkey in state.channels[channel].members) == counts


async def test_leaving_with_a_future_date_does_not_outlast_a_removal(history, outcome):
    member = history.enrol()
    channel = history.channel(history.founder, member)
    fork = history.last
    history.write(member, MESSAGE, [h(channel)], "before")
    history.command(history.founder, CHANNEL_REMOVE, h(channel), p(member))
    history.command(member, CHANNEL_LEAVE, h(channel), at=2**32, after=fork)
    history.command(member, CHANNEL_JOIN, h(channel))
    history.write(member, MESSAGE, [h(channel)], "after")
    assert (await outcome())[1] == {"before"}


async def test_an_agent_with_no_profile_falls_silent_with_its_owner(history, outcome):
    owner, agent = history.enrol(), Signer()
    tags = [h(history.channel(history.founder, visibility="open")), owner.attest(agent.pubkey)]
    history.write(agent, MESSAGE, tags, "before")
    history.write(agent, MESSAGE, tags, "after", at=history.now + 100)
    history.command(history.founder, ROSTER_REMOVE, p(owner))
    assert (await outcome())[1] == {"before"}


async def test_hiding_a_message_hides_its_edits_until_the_admin_is_voided(history, outcome):
    admin, member = history.enrol(), history.enrol()
    channel = history.channel(history.founder, (admin, "admin"), member)
    message = history.write(member, MESSAGE, [h(channel)], "first")
    history.write(member, kinds.EDIT, [h(channel), ["e", message.id]], "second")
    fork = history.last
    history.command(admin, kinds.MODERATE, h(channel), ["e", message.id])
    assert (await outcome())[1] == set()
    history.command(history.founder, CHANNEL_REMOVE, h(channel), p(admin), after=fork)
    assert (await outcome())[1] == {"first", "second"}


async def test_many_branches_do_not_swell_the_next_record(history, tmp_path, monkeypatch):
    monkeypatch.setattr(graph, "MAX_PREVIOUS", 4)
    member = history.enrol()
    fork = history.last
    for _ in range(6):
        history.command(member, ROSTER_ADD, p(Signer()), after=fork)
    async with scratch_community(tmp_path, history.founder, history.founding) as node:
        await replicate(node, history.events, Origin.SYNCED)
        await publish(node, history.founder, ROSTER_REMOVE, [p(member)])
        await publish(node, history.founder, kinds.COMMUNITY_ICON, [["icon", "bee"]])
        records = node.log.where("kind = ? ORDER BY seq", kinds.ORDER_RECORD)
        assert [len(entry.event.values("prev")) for entry in records[-2:]] == [4, 3]
        assert (node.state.icon, node.state.roster.keys()) == ("bee", keys(history.founder))
