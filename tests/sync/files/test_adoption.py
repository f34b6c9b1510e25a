"""History from another relay, and commands that must do nothing when they arrive in a file."""

from uuid import uuid4

import pytest

from buzznode.chat import channels
from buzznode.community.graph import record_tags
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import encode
from tests.sync.files.team import carry, counts, export, fingerprint, me, take, team


def saved(node, *events):
    path = node.folder / f"{uuid4()}.jsonl"
    path.write_bytes(b"".join(encode(event) + b"\n" for event in events))
    return path


async def test_an_admin_vouches_for_history_from_elsewhere(tmp_path):
    host, guest, lurker, relay = Signer(), Signer(), Signer(), Signer()
    lobby, office, bare, described = (str(uuid4()) for _ in range(4))
    async with team(tmp_path, "Ada", "Bob") as (ada, bob):
        history = [
            host.sign(kinds.CHANNEL_ADD, [["h", office], ["p", ada.owner.pubkey]], created_at=100),
            host.sign(kinds.CHANNEL_CREATE, [["h", lobby], ["name", "lobby"]], created_at=100),
            host.sign(
                kinds.CHANNEL_CREATE, [["h", office], ["name", "office"], ["visibility", "private"]], "", 100
            ),
            host.sign(kinds.CHANNEL_EDIT, [["h", lobby], ["topic", "first"]], created_at=110),
            host.sign(kinds.CHANNEL_EDIT, [["h", lobby], ["topic", "last"]], created_at=120),
            guest.sign(kinds.PROFILE, [], '{"name": "guest"}', 90),
            *(guest.sign(kinds.MESSAGE, [["h", c]], f"in {c}", 130) for c in (lobby, bare, described)),
            host.sign(kinds.MESSAGE, [["h", office]], "in private", 130),
            lurker.sign(kinds.MESSAGE, [["h", office]], "never a member", 130),
            relay.sign(kinds.CHANNEL_METADATA, [["d", described], ["name", "news"], ["public"]], "", 130),
            host.sign(kinds.ROSTER_ADD, [["p", guest.pubkey]], created_at=100),
            ada.owner.sign(kinds.CHANNEL_DELETE, [["h", ada.general]]),
        ]
        path, roster = saved(ada, *reversed(history)), ada.community.state.roster
        with pytest.raises(BuzzError, match="needs an admin"):
            await take(bob, path)
        before = fingerprint(ada)
        preview = await take(ada, path, dry_run=True)
        assert fingerprint(ada) == before

        report = await take(ada, path)
        assert preview == report | {"dry_run": True}
        assert (counts(report), report["vouched"]) == ((10, 0, 1, 3), 3)
        assert report["adopted"] == [f"imported-{bare[:8]}", "lobby", "news", "office"]
        assert ada.community.state.roster == roster
        assert me(ada).channel("lobby").topic == "last"
        assert await ada.texts("office") == ["in private"]
        assert await ada.texts(bare) == [f"in {bare}"]

        before = fingerprint(ada)
        assert counts(await take(ada, path)) == (0, 10, 1, 3)
        assert fingerprint(ada) == before
        assert counts(await carry(ada, bob))[2:] == (0, 0)
        assert [c.name for c in me(bob).channels()] == ["general", "lobby", "news"]
        assert await bob.texts("lobby") == [f"in {lobby}"]
        await ada.call("audit.check")


async def test_vouching_does_not_undo_a_removal(tmp_path, monkeypatch):
    async with team(tmp_path, "Ada", "Bob") as (ada, bob):
        await ada.call("member.remove", member="Bob")
        later = ada.community.state.admitted_until[bob.owner.pubkey] + 60
        monkeypatch.setattr("time.time", lambda: later + 1)
        report = await take(
            ada, saved(ada, bob.owner.sign(kinds.MESSAGE, [["h", ada.general]], "back", later))
        )
        assert (counts(report), report["vouched"], await ada.texts()) == ((0, 0, 1, 0), 0, [])


async def test_a_removed_admins_backdated_commands_do_nothing(tmp_path):
    async with team(tmp_path, "Ada", "Bob", "Cy") as (ada, bob, cy):
        await ada.call("member.add", member="Bob", role="admin")
        await carry(ada, bob)
        await ada.call("member.remove", member="Bob")
        expected, friend = ada.community.state, Signer()
        heads, long_ago, events = bob.community.control.fold.graph.latest(), 1000, []
        for kind, tags in (
            (kinds.ROSTER_ADD, [["p", friend.pubkey]]),
            (kinds.ROSTER_ADD, [["p", bob.owner.pubkey]]),
            (kinds.ROSTER_REMOVE, [["p", cy.owner.pubkey]]),
            (kinds.CHANNEL_CREATE, [["h", str(uuid4())], ["name", "mine"]]),
        ):
            command = me(bob).sign(kind, tags, created_at=long_ago)
            tags = record_tags(bob.community.id, command.id, heads)
            events += [command, bob.owner.sign(kinds.ORDER_RECORD, tags, created_at=long_ago)]
            heads = [events[-1].id]
        await take(cy, await export(bob, cy))
        await take(cy, saved(bob, *events))
        assert friend.pubkey in cy.community.state.roster  # until the removal arrives
        await carry(ada, cy)
        await take(ada, saved(bob, *events))
        for node in (ada, cy):
            state = node.community.state
            assert (state.roster, state.channels) == (expected.roster, expected.channels)


@pytest.mark.parametrize("minted", [True, False])
async def test_a_rival_creation_does_nothing(tmp_path, minted):
    async with team(tmp_path, "Ada", "Bob") as (ada, bob):
        if minted:
            channel = (await channels.create(me(ada), "plans", visibility="private")).id
        else:
            channel = str(uuid4())
            await me(ada).publish(
                kinds.CHANNEL_CREATE, [["h", channel], ["name", "plans"], ["visibility", "private"]]
            )
        await ada.send("SECRET", channel)
        expected = ada.community.state.channels[channel]
        rival = me(bob).sign(kinds.CHANNEL_CREATE, [["h", channel], ["name", "plans"]], created_at=1000)
        tags = record_tags(bob.community.id, rival.id, bob.community.control.fold.graph.latest())
        report = await take(ada, saved(bob, rival, bob.owner.sign(kinds.ORDER_RECORD, tags, created_at=1000)))
        assert report["refused_for"] == {f"invalid: a rival creation of channel {channel}": 1}
        assert ada.community.state.channels[channel] == expected
        assert b"SECRET" not in (await export(ada, bob)).read_bytes()


async def test_a_command_replayed_from_another_community_does_nothing(tmp_path):
    async with team(tmp_path, "Ada", "Bob") as (ada, bob):
        await ada.call("community.create", name="other")
        other = ada.services.communities.find("other")
        await ada.call("member.add", community="other", member=bob.owner.pubkey, role="admin")
        command, record = (
            entry.event for entry in other.log.where("kind IN (9030, 47001) ORDER BY seq")[-2:]
        )
        untagged = ada.owner.sign(
            command.kind, [["p", bob.owner.pubkey], ["role", "admin"]]
        )  # a Buzz client's
        heads = bob.community.control.fold.graph.latest()
        reordered = [
            bob.owner.sign(kinds.ORDER_RECORD, record_tags(ada.community.id, each.id, heads))
            for each in (command, untagged)
        ]
        await take(ada, saved(bob, command, untagged))  # as if it were history from elsewhere
        report = await take(ada, saved(bob, ada.community.founding, command, record, untagged, *reordered))
        assert report["refused_for"] == {"invalid: this event belongs to another community": 2}
        assert ada.community.state.roster[bob.owner.pubkey] == "member"
