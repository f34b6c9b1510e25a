"""Writing offline, and what the relay then gets."""

import json
import shutil

import pytest

from buzznode.chat.channels import open_dm
from buzznode.chat.member import Member
from buzznode.community.community import open_community
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.sync.hosted.bridge import open_bridge
from buzznode.sync.hosted.history import History
from buzznode.sync.hosted.link import confirm
from buzznode.sync.hosted.session import Session
from tests.support.community import picture
from tests.support.hosted_buzz import Cut
from tests.support.hosted_rules import NOT_A_MEMBER, No, is_valid, marked, value

DAY = 86_400


def lose_answers(buzz, when="after"):
    def interfere(path, body, moment):
        if (path, moment) == ("/events", when):
            buzz.interfere = lambda *request: None
            raise Cut

    buzz.interfere = interfere


async def test_a_fresh_message_goes_as_it_was_signed(scene, buzz):
    async with scene.node() as node:
        message = await node.send("hello")
        assert node.delivery(message) == ("waiting", "")
        assert (await node.call("node.status"))["peers"][0]["backlog"] == 1
        await node.sync()
        assert [event["id"] for event in buzz.stored()] == [message]
        assert node.delivery(message) == ("sent", "")
        assert await node.unsent() == []


async def test_a_late_thread_is_signed_again_and_keeps_its_ids_here(scene, buzz, later):
    async with scene.node() as node:
        root = await node.send("plan")
        answer = await node.send("step one", reply_to=root)
        await node.call("message.react", message=answer, emoji="👍")
        await node.call("message.edit", message=root, text="the plan")
        later(DAY)
        await node.sync()

        first, second = buzz.stored()
        assert first["id"] != root and abs(first["created_at"] - buzz.now()) < 30
        assert marked(second, "reply") == first["id"]
        assert [value(event, "e") for event in buzz.stored(7)] == [second["id"]]
        assert [(value(e, "e"), e["content"]) for e in buzz.stored(40003)] == [(first["id"], "the plan")]
        assert buzz.refusals == []

        later(5)
        theirs = buzz.say(scene.grace, scene.general, "agreed", reply_to=first["id"])
        buzz.write(scene.grace, 7, [["e", second["id"]]], "🎉")
        await node.sync()
        assert await node.texts() == await node.texts(thread=root) == ["the plan", "step one", "agreed"]
        assert {message["root"] for message in await node.messages()} == {root}
        reactions = node.community.log.where("kind = 7")
        assert [(e.event.tag("e"), e.channel) for e in reactions] == [(answer, scene.general)] * 2
        assert is_valid(json.loads(node.community.log.get(theirs).json))

        await node.send("good", reply_to=theirs)
        await node.call("message.delete", message=answer)
        await node.sync()
        assert buzz.texts() == ["plan", "agreed", "good"]
        assert marked(buzz.stored()[-1], "reply") == first["id"]


async def test_a_recent_message_stays_behind_the_late_one_before_it(scene, buzz, later):
    async with scene.node() as node:
        await node.send("first")
        later(DAY)
        await node.send("second")
        later(20)
        await node.sync()
    by_date = sorted(buzz.stored(), key=lambda event: (event["created_at"], int(value(event, "ms"))))
    assert [event["content"] for event in by_date] == ["first", "second"]


async def test_what_was_deleted_offline_is_never_sent(scene, buzz):
    async with scene.node() as node:
        message = await node.send("oops, a password")
        await node.call("message.edit", message=message, text="still a password")
        await node.call("message.react", message=message, emoji="😬")
        await node.call("message.delete", message=message)
        offered = []
        buzz.interfere = lambda path, body, when: offered.extend([body] * (path == "/events"))
        await node.sync()
        assert (offered, await node.unsent()) == ([], [])


@pytest.mark.parametrize("wait", [0, DAY])
@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("age", [0, DAY])
async def test_a_lost_answer_doubles_nothing(scene, buzz, later, age, when, wait):
    async with scene.node() as node:
        message = await node.send("once")
        later(age)
        lose_answers(buzz, when)
        with pytest.raises(BuzzError, match="cannot reach"):
            await node.deliver_without_pulling()
        with pytest.raises(BuzzError, match="may have reached the relay"):
            await node.call("outbox.discard", event=message)
        later(wait)
        await node.deliver_without_pulling()
        await node.sync()
        assert buzz.texts() == await node.texts() == ["once"]
        assert node.delivery(message) == ("sent", "")


async def test_a_message_deleted_while_its_answer_was_lost_is_deleted_there(scene, buzz, later):
    async with scene.node() as node:
        message = await node.send("regret")
        later(DAY)
        lose_answers(buzz)
        assert not await node.services.sync.once(node.link)
        assert buzz.texts() == ["regret"]
        await node.call("message.delete", message=message)
        await node.sync()
        assert buzz.texts() == await node.texts() == []


async def test_a_backlog_goes_in_order_within_the_rate_limit(scene, buzz, later):
    buzz.quotas["events"] = (2, 60)  # so that the backlog outlasts the 900 s in which a signature is good
    async with scene.node() as node:
        texts = [f"message {n}" for n in range(40)]
        for text in texts:
            await node.send(text)
            later(1)
        began = buzz.now()
        await node.sync()
        assert buzz.texts() == await node.texts() == texts
        assert set(buzz.refusals) == {"rate-limited"} and buzz.now() - began > 900


@pytest.mark.parametrize("skew", [-3000, 3000])
async def test_a_wrong_clock_is_no_obstacle(scene, buzz, skew):
    buzz.skew = skew
    async with scene.node(serve=True) as node:
        await node.send("on time")
        (event,) = await buzz.until(buzz.stored)
        assert abs(event["created_at"] - buzz.now()) < 30


async def test_refusals_show_the_reason_and_can_be_retried_or_discarded(scene, buzz):
    async with scene.node() as node:
        root, unwanted = await node.send("too late"), await node.send("never mind")
        await node.send("and this", reply_to=root)
        buzz.write(scene.grace, 9002, [["h", scene.general], ["archived", "true"]])
        await node.sync()
        assert await node.unsent() == [
            ("too late", "refused", "invalid: channel is archived"),
            ("never mind", "refused", "invalid: channel is archived"),
            ("and this", "refused", f"It refers to {root[:8]}, which the relay does not have."),
        ]
        assert (await node.call("peer.list"))[0]["detail"] == "3 refused, in the outbox"
        with pytest.raises(BuzzError, match="refused a change: invalid: channel is archived"):
            await confirm(node.services.sync, node.community, 0)

        buzz.write(scene.grace, 9002, [["h", scene.general], ["archived", "false"]])
        await node.call("outbox.discard", event=unwanted[:8])
        assert await node.call("outbox.retry") == 2
        await node.sync()
        assert buzz.texts() == await node.texts() == ["too late", "and this"]
        with pytest.raises(BuzzError, match="nothing in the outbox"):
            await node.call("outbox.discard", event=root)


async def test_a_fault_of_the_relay_is_not_a_refusal(scene, buzz):
    def fail(path, body, when):
        if path == "/events":
            raise No("error: internal server error", 500)

    async with scene.node() as node:
        message = await node.send("patience")
        buzz.interfere = fail
        assert not await node.services.sync.once(node.link)
        assert node.delivery(message) == ("waiting", f"{buzz.origin} answered error: internal server error")
        buzz.interfere = lambda *request: None
        await node.sync()
        assert node.delivery(message) == ("sent", "")


async def test_removal_from_a_channel_refuses_what_waited_and_keeps_its_text(scene, buzz, later):
    async with scene.node() as node:
        vault = buzz.channel(scene.grace, "vault", scene.ada.pubkey, visibility="private")
        await node.sync()
        await node.send("my long essay", "vault")
        buzz.write(scene.grace, 9001, [["h", vault], ["p", scene.ada.pubkey]])
        buzz.say(scene.grace, vault, "while you were out")
        later(DAY)
        await node.sync()
        assert vault not in node.community.state.channels
        assert await node.unsent() == [("my long essay", "refused", NOT_A_MEMBER)]

        buzz.write(scene.grace, 9000, [["h", vault], ["p", scene.ada.pubkey]])
        await node.call("outbox.retry")
        await node.sync()
        assert sorted(await node.texts("vault")) == sorted(buzz.texts(vault))
        assert buzz.texts(vault) == ["while you were out", "my long essay"]


async def test_someone_removed_from_the_community_keeps_their_copy_and_their_outbox(scene, buzz):
    async with scene.node() as node:
        message = await node.send("still here")
        buzz.enrol(scene.ada.pubkey, None)
        assert not await node.services.sync.once(node.link)
        assert "you are not a member" in node.link.peer.problem
        assert (await node.texts(), node.delivery(message)) == (["still here"], ("waiting", ""))
        await node.call("hosted.join", url=buzz.invite())
        assert buzz.texts() == ["still here"]


async def test_a_channel_made_offline_works_at_once_and_after_a_restart(scene, buzz, later):
    async with scene.node() as node:
        channel = (await node.call("channel.create", name="trip", private=True))["id"]
        await node.call("channel.add", channel="trip", member="Grace")
    async with scene.node() as node:
        await node.send("@Grace look", "trip")
        later(DAY)
        await node.sync()
        members = {scene.ada.pubkey: "owner", scene.grace.pubkey: "member"}
        assert (
            buzz.channels[channel]["members"] == node.community.replica.confirmed[channel].members == members
        )
        assert buzz.texts(channel) == ["@Grace look"]


async def test_a_refused_channel_takes_its_messages_with_it(scene, buzz):
    async with scene.node() as node:
        await node.call("channel.create", name="plans")
        await node.send("mine", "plans")
        theirs = buzz.channel(scene.grace, "Plans")
        await node.sync()
        creation, message = await node.unsent()
        assert creation == ("new channel", "refused", 'invalid: an open channel named "plans" already exists')
        assert message[:2] == ("mine", "refused")
        assert node.community.state.channels.keys() == {scene.general, theirs}


async def test_words_written_after_a_refused_removal_are_held_back(scene, buzz):
    async with scene.node() as node:
        linus = buzz.person("Linus")
        vault = buzz.channel(scene.grace, "vault", linus.pubkey, visibility="private")
        buzz.set_role(vault, scene.ada.pubkey, "admin")
        await node.sync()
        await node.send("before", "vault")
        await node.call("channel.remove", channel="vault", member="Linus")
        await node.send("now that Linus has gone", "vault")
        buzz.set_role(vault, scene.ada.pubkey, "member")
        await node.sync()
        assert buzz.texts(vault) == ["before"]
        assert [state for _, state, _ in await node.unsent()] == ["refused", "refused"]
        assert linus.pubkey in node.community.state.channels[vault].members


async def test_commands_are_judged_here_first(scene, buzz):
    async with scene.node() as node:
        me = Member(node.community, node.owner)
        with pytest.raises(BuzzError, match="not authorized"):
            await me.publish(kinds.CHANNEL_DELETE, [["h", scene.general]])
        linus = buzz.person("Linus")
        await node.sync()
        with pytest.raises(BuzzError, match="not authorized"):
            await node.call("member.remove", member="Linus")
        buzz.enrol(scene.ada.pubkey, "admin")
        await node.sync()
        await node.call("member.remove", member="Linus")
        await node.sync()
        assert linus.pubkey not in buzz.roster | node.community.state.roster


@pytest.mark.parametrize("meanwhile", ["nothing", "they open it", "the answer is lost"])
async def test_a_dm_opened_offline_is_the_relays_dm(scene, buzz, later, meanwhile):
    async with scene.node() as node:
        here = (await open_dm(Member(node.community, node.owner), [scene.grace.pubkey])).id
        await node.send("psst", here)
        later(DAY)
        if meanwhile == "they open it":
            buzz.dm(scene.grace, scene.ada.pubkey)
        elif meanwhile == "the answer is lost":
            lose_answers(buzz)
            assert not await node.services.sync.once(node.link)
        await node.sync()
        there = buzz.dm(scene.grace, scene.ada.pubkey)
        buzz.say(scene.grace, there, "yes?")
        await node.sync()
        assert buzz.texts(there) == await node.texts(here) == ["psst", "yes?"]
        assert node.community.state.channels.keys() == {scene.general, here}


async def test_a_late_profile_does_not_beat_a_newer_one(scene, buzz, later):
    async with scene.node() as node, scene.node("desk") as desk:
        await node.call("member.rename", name="Older")
        later(DAY)
        await desk.call("member.rename", name="Newer")
        await desk.sync()
        later(DAY)
        await node.deliver_without_pulling()
        profiles = [event["content"] for event in buzz.stored(0) if event["pubkey"] == scene.ada.pubkey]
        assert json.loads(*profiles)["name"] == (await node.call("node.status"))["name"] == "Newer"
        assert await node.unsent() == []


async def test_canvas_revisions_go_through_the_map(scene, buzz, later):
    async with scene.node() as node:
        me, revision = Member(node.community, node.owner), "none"
        for text in ("one", "two"):
            later(5)
            tags = [["h", scene.general], ["expected-revision", revision]]
            revision = (await me.publish(kinds.CANVAS, tags, text)).id
        later(DAY)
        await node.sync()
        assert [event["content"] for event in buzz.stored(40100)] == ["one", "two"]


async def test_attachments_go_both_ways(scene, buzz, later, tmp_path):
    (tmp_path / "a.png").write_bytes(picture("PNG"))
    (tmp_path / "notes.txt").write_text("ours")
    async with scene.node() as node:
        await node.send("look", files=[str(tmp_path / "a.png"), str(tmp_path / "notes.txt")])
        theirs = buzz.keep_blob(b"theirs")
        blob = theirs["sha256"]
        imeta = ["imeta", f"url {theirs['url']}", "m text/plain", f"x {blob}", "size 6"]
        message = buzz.say(scene.grace, scene.general, f"and /media/{'0' * 64}.png is gone", imeta)
        later(DAY)
        await node.sync()

        sent = [
            dict(i.split(" ", 1) for i in tag[1:]) for tag in buzz.stored()[1]["tags"] if tag[0] == "imeta"
        ]
        assert [(f["m"], f["filename"]) for f in sent] == [
            ("image/png", "a.png"),
            ("text/plain", "notes.txt"),
        ]
        assert all(f["url"].startswith(buzz.origin) for f in sent) and buzz.blobs[sent[1]["x"]][0] == b"ours"
        media = node.community.readable_media(scene.ada.pubkey, blob)
        assert media.path.read_bytes() == b"theirs"
        assert node.community.log.get(message).event.tag("imeta") == f"url {media.url}"


async def test_a_restored_node_does_not_send_what_its_original_did(scene, buzz, later):
    async with scene.node() as node:
        message, path = await node.send("once"), node.community.log.db.path
    shutil.copy(path, scene.folder / "backup.db")
    later(DAY)
    async with (
        scene.node() as node,
        open_community(scene.folder / "backup.db", scene.ada, Signer()) as restored,
        open_bridge(buzz.origin) as bridge,
    ):
        outbox = restored.replica.outbox
        assert outbox.next_waiting() is None and "restored" in outbox.deliveries([message])[message].reason
        await node.sync()
        await History(Session(restored, None, bridge), lambda count: None).pull_remaining()
        assert outbox.deliveries([message])[message].state == "sent"
        assert len(restored.log.where("kind = 9")) == 1


async def test_confirming_delivers_unless_the_peer_is_off(scene, buzz):
    async with scene.node() as node:
        await node.send("goodbye")
        await node.call("peer.pause")
        with pytest.raises(BuzzError, match="is off"):
            await confirm(node.services.sync, node.community, 0)
        assert buzz.texts() == []
        await node.call("peer.pause", paused=False)
        await confirm(node.services.sync, node.community, 0)
        assert buzz.texts() == ["goodbye"]


async def test_a_retry_is_delivered_by_a_link_that_is_live(scene, buzz):
    def refuse(path, body, when):
        if path == "/events":
            raise No("restricted: you are timed out until 1")

    async with scene.node(serve=True) as node:
        buzz.interfere = refuse
        message = await node.send("again")
        await node.eventually(lambda: node.delivery(message)[0] == "refused")
        buzz.interfere = lambda *request: None
        await node.call("outbox.retry", event=message)
        await buzz.until(buzz.texts)


async def test_deleting_a_refused_message_clears_it(scene, buzz):
    async with scene.node() as node:
        message = await node.send("no")
        buzz.set_role(scene.general, scene.ada.pubkey, "guest")
        await node.sync()
        buzz.set_role(scene.general, scene.ada.pubkey, "member")
        await node.sync()
        await node.call("message.delete", message=message)
        await node.sync()
        assert (await node.unsent(), await node.link.remarks()) == ([], "")
