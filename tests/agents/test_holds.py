"""Whom an agent answers, and what waits for its owner."""

import time

import pytest

from buzznode.agents.holds import HELD_EMOJI
from buzznode.community.replication import replicate
from buzznode.nostr import kinds
from buzznode.store.entry import Origin
from tests.support.community import enrol, publish, visible
from tests.support.node import on_request, reply


def mention(node, author, agent, text="hello", age=0):
    return author.sign(9, [["h", node.general], ["p", agent.pubkey]], text, int(time.time()) - age)


async def test_a_strangers_mention_is_held_where_they_can_see_it_and_released_alone(node):
    agent = await node.add_agent("Echo", on_request("", reply("heard")))
    teammate = await enrol(node.community)
    first, second = mention(node, teammate, agent, "one"), mention(node, teammate, agent, "two")
    for event in (first, second):
        await node.community.publish(event)
    await node.runner.catch_up(node.community)

    async def marked():
        reactions = await visible(node.community, teammate, kinds=[kinds.REACTION])
        return {reaction.tag("e") for reaction in reactions if reaction.content == HELD_EMOJI}

    assert await marked() == {first.id, second.id}
    await node.call("wake.act", action="release", wakes=[node.wakes(first.id)[0].id])
    await node.wake_in(first.id, "answered")

    assert await marked() == {second.id}
    assert [(w["event"], w["hold"]) for w in await node.call("wake.list")] == [(second.id, "sender")]


@pytest.mark.parametrize(
    ("mode", "listed", "unlisted", "owner"),
    [
        ("owner-only", "held", "held", "answered"),
        ("allowlist", "answered", "held", "answered"),
        ("anyone", "answered", "answered", "answered"),
        ("nobody", "held", "held", "held"),
    ],
)
async def test_respond_to(node, mode, listed, unlisted, owner):
    friend, other = await enrol(node.community), await enrol(node.community)
    agent = await node.add_agent("Echo", on_request("", reply()), respond_to=mode, allowlist=[friend.pubkey])

    for author, expected in ((friend, listed), (other, unlisted), (node.owner, owner)):
        await node.community.publish(event := mention(node, author, agent))
        assert (await node.wake_in(event.id, "held", "answered")).state == expected


async def test_in_a_dm_an_agent_answers_only_its_owner_whatever_its_mode(node):
    agent, teammate = await node.add_agent("Echo", respond_to="anyone"), await enrol(node.community)
    opened = await node.community.publish(teammate.sign(kinds.DM_OPEN, [["p", agent.pubkey]]))
    event = await publish(node.community, teammate, 9, [["h", opened.split('"')[3]]], "psst")

    assert "in a DM" in (await node.wake_in(event.id, "held")).reason


@pytest.mark.parametrize(
    ("origin", "age", "hold"),
    [(Origin.IMPORTED, 0, "import"), (Origin.SYNCED, 3700, "late"), (Origin.SYNCED, 3000, None)],
)
async def test_a_mention_that_is_imported_or_late_is_held_and_never_wakes_twice(node, origin, age, hold):
    agent = await node.add_agent("Echo", on_request("", reply()))
    event = mention(node, node.owner, agent, age=age)

    for _ in range(2):
        await replicate(node.community, [event], origin)
        assert (await node.wake_in(event.id, "held", "answered")).hold == hold
    assert len(node.wakes(event.id)) == 1
    assert len(node.prompts("Echo")) == (hold is None)


async def test_a_mention_that_arrives_with_its_answer_does_not_run(node):
    agent = await node.add_agent("Echo", on_request("", reply()))
    event = mention(node, node.owner, agent)
    answer = node.runner.agents.member(agent, node.community).sign(
        9, [["h", node.general], ["w", event.id]], "done"
    )

    await replicate(node.community, [event, answer], Origin.SYNCED)

    await node.wake_in(event.id, "answered")
    assert node.prompts("Echo") == []


async def test_a_removed_member_cannot_wake_an_agent_by_backdating(node):
    agent, former = await node.add_agent("Echo", respond_to="anyone"), await enrol(node.community)
    await node.call("member.remove", member=former.pubkey)

    await replicate(node.community, [event := mention(node, former, agent, age=60)], Origin.SYNCED)

    assert "can no longer post" in (await node.wake_in(event.id, "refused")).reason


async def test_an_answer_from_another_node_settles_a_wake_that_waits_here(node):
    agent = await node.add_agent("Echo", on_request("", reply()), stopped=True)
    message = await node.send("@Echo hello")
    await node.wake_in(message, "queued")
    signer = node.services.keys.signer(agent.pubkey)

    answer = signer.sign(9, [["h", node.general], ["w", message], agent.attestation], "from elsewhere")
    await replicate(node.community, [answer], Origin.SYNCED)

    await node.wake_in(message, "answered")


async def test_a_late_arrival_reaches_the_next_prompt_however_busy_the_channel(node):
    teammate = await enrol(node.community)
    await node.add_agent("Echo", on_request("", reply()), scope="channel")
    agent = node.runner.agents.find("Echo")
    await node.runner.wake(agent, node.community, source="plugin:x", text="look", channel=node.general)
    await node.call("wake.settle")
    now = int(time.time())
    chat = [teammate.sign(9, [["h", node.general]], f"chat {number}", now) for number in range(30)]
    late = teammate.sign(9, [["h", node.general]], "written long ago", now - 86400)
    await replicate(node.community, [*chat, late], Origin.IMPORTED)

    await node.runner.wake(agent, node.community, source="plugin:x", text="again", channel=node.general)
    await node.call("wake.settle")

    assert "written long ago" in node.prompts("Echo")[-1]


async def test_a_release_does_not_cover_what_the_sender_edits_in_afterwards(node):
    agent = await node.add_agent("Echo", on_request(r"(\w+)", reply(r"heard \1")), stopped=True)
    teammate = await enrol(node.community)
    await node.community.publish(event := mention(node, teammate, agent, "typo"))
    tags = [["h", node.general], ["e", event.id]]
    await publish(node.community, teammate, kinds.EDIT, [*tags, ["ms", "1"]], "harmless")
    await node.call("wake.act", action="release")

    await publish(node.community, teammate, kinds.EDIT, [*tags, ["ms", "2"]], "harmful")
    await node.call("agent.edit", agent="Echo", settings={"stopped": False})

    await node.wake_in(event.id, "answered")
    assert (await node.texts())[-1] == "heard harmless"


async def test_a_waiting_mention_is_held_once_the_agent_no_longer_answers_its_sender(node):
    agent = await node.add_agent("Echo", on_request("", reply()), respond_to="anyone", stopped=True)
    await node.community.publish(event := mention(node, await enrol(node.community), agent))
    await node.wake_in(event.id, "queued")

    await node.call("agent.edit", agent="Echo", settings={"respond_to": "owner-only", "stopped": False})

    assert (await node.wake_in(event.id, "held", "answered")).hold == "sender"
