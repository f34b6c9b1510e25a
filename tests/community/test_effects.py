"""What commands leave behind: views, notices, DMs, expiry, and who may read them."""

import json

import pytest
import trio.testing

from buzznode.community.check import check_community
from buzznode.community.gates import check_channel_access, check_filter
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.nostr.filter import Filter
from tests.community.scene import scene_in
from tests.community.test_live_rules import ARCHIVED, NOT_A_MEMBER, SEALED
from tests.support.community import visible


async def test_the_timeline_says_what_changed(tmp_path):
    async with scene_in(tmp_path) as scene:
        for event, what, fields in (
            (("member", 9007, "h=nowhere name=new"), "channel_created", {}),
            (("outsider", 9021, "h=lobby"), "member_joined", {"target": "outsider"}),
            (("outsider", 9022, "h=lobby"), "member_left", {"target": "outsider"}),
            (("admin", 9001, "h=lobby p=guest"), "member_removed", {"target": "guest"}),
            (("member", 9002, "h=lobby topic=bees"), "topic_changed", {"topic": "bees"}),
            (("member", 9002, "h=lobby purpose=honey"), "purpose_changed", {"purpose": "honey"}),
            (("admin", 9002, "h=lobby visibility=private"), "visibility_changed", {"visibility": "private"}),
            (("admin", 9002, "h=lobby ttl=3600"), "ttl_changed", {"ttl_seconds": 3600}),
            (("admin", 9002, "h=lobby archived=true"), "channel_archived", {}),
            (("admin", 9002, "h=lobby archived=false"), "channel_unarchived", {}),
            (("agent", 9005, "h=plans e=reply"), "message_deleted", {"target_event_id": "reply"}),
            (
                ("admin", 9005, "h=plans e=post public_reason=spam"),
                "message_deleted",
                {"target_event_id": "post", "public_reason": "spam"},
            ),
            (("creator", 9008, "h=lobby"), "channel_deleted", {}),
        ):
            before = scene.community.log.head
            await scene.do(*event)
            expected = {"type": what, "actor": scene[event[0]]} | {k: scene[v] for k, v in fields.items()}
            assert [json.loads(e.content) for e in scene.since(before, kinds.SYSTEM_MESSAGE)] == [expected]
        await check_community(scene.community)


async def test_members_are_told_of_joining_leaving_and_unarchiving(tmp_path):
    async with scene_in(tmp_path) as scene:
        for event, kind, told in (
            (("member", 9007, "h=nowhere name=new p=agent"), 44100, {"member", "agent"}),
            (("outsider", 9021, "h=lobby"), 44100, {"outsider"}),
            (("outsider", 9021, "h=lobby"), 44100, set()),
            (("admin", 9001, "h=plans p=guest"), 44101, {"guest"}),
            (
                ("admin", 9002, "h=old archived=false"),
                44100,
                {"creator", "admin", "member", "guest", "agent"},
            ),
            (("creator", 9008, "h=plans"), 44101, set()),
            (("boss", 9030, "p=stranger"), 8000, {"stranger"}),
            (("boss", 9031, "p=stranger"), 8001, {"stranger"}),
        ):
            before = scene.community.log.head
            await scene.do(*event)
            assert sorted(e.tag("p") for e in scene.since(before, kind)) == sorted(
                scene[name] for name in told
            )
        notices = await visible(scene.community, scene.signers["guest"], kinds=[44101])
        assert [notice.tag("h") for notice in notices] == [scene["plans"]]
        assert await visible(scene.community, scene.signers["admin"], kinds=[44101]) == []


async def test_archiving_an_identity_names_whose_consent_it_had(tmp_path):
    async with scene_in(tmp_path) as scene:
        for actor, consent in (("agent", "self"), ("member", "owner"), ("boss", "admin")):
            before = scene.community.log.head
            request = await scene.do(actor, 9035, "- p=agent reason=retired", "Rebuilt.")
            await scene.do(actor, 9035, "- p=agent")
            (delta,) = scene.since(before, 8002)
            assert ["consent", consent, scene[actor]] in delta.tags
            assert (delta.tag("e"), delta.tag("reason"), delta.content) == (request, "retired", "Rebuilt.")
            assert scene.since(before, 13535)[0].values("p") == [scene["agent"]]
            await scene.do(actor, 9036, "- p=agent")
            assert (len(scene.since(before, 8003)), scene.since(before, 13535)[0].values("p")) == (1, [])


async def test_a_dm_is_found_again_grown_and_hidden(tmp_path):
    async with scene_in(tmp_path) as scene:
        community, people = scene.community, scene.signers
        dm, created = await scene.dm("member", 41010, "p=admin")
        scene["dm"] = dm
        assert (created, await scene.dm("admin", 41010, "p=member d=random")) == (True, (dm, False))
        (view,) = await visible(community, people["admin"], kinds=[39000], tags={"d": [dm]})
        assert (view.tag("name"), view.tag("t"), view.has("hidden"), view.has("private")) == (
            "DM",
            "dm",
            True,
            True,
        )
        assert await visible(community, people["founder"], channels=[dm]) == []
        assert await scene.answer("outsider", 41011, "h=dm p=outsider") == NOT_A_MEMBER
        for command in (
            (9000, "h=dm p=guest"),
            (9022, "h=dm"),
            (9002, "h=dm visibility=open"),
            (41010, "p=member"),
        ):
            assert (await scene.answer("member", *command)).startswith("no invalid")

        assert await scene.dm("member", 41011, "h=dm p=agent") == (dm, False)
        assert await scene.dm("admin", 41010, "p=member") == (dm, False)
        group, created = await scene.dm("member", 41011, "h=dm p=guest")
        assert (created, community.state.channels[group].name) == (True, "Group DM (4)")
        assert await scene.dm("member", 41011, "h=dm p=creator history=include") == (dm, False)
        assert (await scene.dm("admin", 41010, "p=member"))[0] not in (dm, group)

        # Someone who was kept out of the history cannot get in by becoming an agent afterwards.
        await community.publish(people["guest"].sign(0, [people["outsider"].attest(scene["guest"])], "{}"))
        assert scene["guest"] not in community.state.channels[dm].members

        async def hidden():
            return [e.values("h") for e in await visible(community, people["admin"], kinds=[30622])]

        await scene.do("admin", 41012, f"h={group}")
        assert await hidden() == [[group]]
        await scene.dm("admin", 41010, "p=member p=guest p=agent")
        assert await hidden() == [[]]


async def test_unlisted_and_system_channels_are_read_only_by_name(tmp_path):
    async with scene_in(tmp_path) as scene:
        await scene.do("admin", 9002, "h=lobby unlisted=true")
        await scene.do("member", 9007, "h=nowhere name=machinery channel_type=system")

        async def listed(reader, **fields):
            views = await visible(scene.community, scene.signers[reader], kinds=[39000], **fields)
            return {view.tag("name") for view in views}

        assert await listed("outsider") == {"news", "old"}
        assert await listed("member") == {"news", "old", "lobby", "plans"}
        named = {"d": [scene["lobby"], scene["nowhere"]]}
        assert await listed("outsider", tags=named) == {"lobby"}
        assert await listed("member", tags=named) == {"lobby", "machinery"}


async def test_private_kinds_reach_only_their_readers(tmp_path):
    async with scene_in(tmp_path) as scene:
        for readers, *event in (
            ({"agent", "member"}, "agent", 30174, "d=nothing p=member", SEALED),
            ({"member"}, "agent", 44200, "p=member agent=agent", SEALED),
            ({"admin"}, "stranger", 1059, "p=admin h=lobby"),
            ({"member"}, "member", 30300, "d=x"),
            ({"member"}, "member", 30175, "d=mine"),
            ({"agent", "member", "admin"}, "member", 30175, "d=ours shared=true"),
            ({"agent", "member", "admin"}, "member", 30177, "d=agent h=nowhere"),
        ):
            ids = [await scene.do(*event)]
            for name in ("agent", "member", "admin"):
                assert bool(await visible(scene.community, scene.signers[name], ids=ids)) == (name in readers)


ME = "a" * 64


@pytest.mark.parametrize(
    ("wanted", "refusal"),
    [
        (Filter(), "p-gated events require #p matching your pubkey"),
        (Filter(kinds=[1059], tags={"p": [ME, "b" * 64]}), "p-gated events require #p matching your pubkey"),
        (Filter(kinds=[30174]), "agent-engram reads require authors=[self] or #p=[self]"),
        (Filter(kinds=[30300]), "author-only kinds require authors=[self]"),
        (Filter(tags={"p": [ME]}), None),
        (Filter(ids=[ME], kinds=[44100]), None),
        (Filter(channels=["any"]), None),
        (Filter(kinds=[30174], authors=[ME]), None),
        (Filter(kinds=[9, 30300]), None),
    ],
)
def test_filters_that_buzz_refuses(wanted, refusal):
    answer = None
    try:
        check_filter(wanted, ME)
    except Refused as error:
        answer = str(error)
    assert answer == (refusal and f"restricted: {refusal}")


async def test_only_a_subscription_to_one_unreadable_channel_is_refused(tmp_path):
    async with scene_in(tmp_path) as scene:
        scope = scene.community.scope(scene["outsider"])
        check_channel_access([Filter(channels=[scene["plans"], scene["lobby"]])], scope)
        with pytest.raises(Refused, match=NOT_A_MEMBER[3:]):
            check_channel_access([Filter(channels=[scene["plans"]])], scope)


async def test_an_idle_channel_is_archived_by_its_ttl(tmp_path, wall_clock, mock_clock):
    async with scene_in(tmp_path) as scene:
        community = scene.community

        async def archived_after(seconds):
            await trio.testing.wait_all_tasks_blocked()
            changed = community.next_change()
            wall_clock.advance(seconds)
            mock_clock.jump(seconds)
            await changed.wait()
            return community.state.channels[scene["lobby"]].archived

        await scene.do("admin", 9002, "h=lobby ttl=100")
        wall_clock.advance(50)
        await scene.do("member", 9, "h=lobby")
        assert not await archived_after(60)
        assert await archived_after(60)
        await scene.do("guest", 9022, "h=lobby")
        assert await scene.answer("member", 9, "h=lobby") == ARCHIVED
        assert (
            community.log.current(community.relay.pubkey, 39000, scene["lobby"]).event.tag("archived")
            == "true"
        )
        await scene.do("admin", 9002, "h=lobby archived=false")
        assert await scene.answer("member", 9, "h=lobby") == ""


async def test_an_agent_cannot_open_two_peoples_dm_ahead_of_them_and_listen_in(tmp_path):
    async with scene_in(tmp_path) as scene:
        trap, _ = await scene.dm("agent", 41010, "p=admin p=guest")
        dm, created = await scene.dm("admin", 41010, "p=guest")
        assert (dm != trap, created) == (True, True)
        assert scene.community.state.channels[dm].members.keys() == {scene["admin"], scene["guest"]}
