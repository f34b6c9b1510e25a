"""Local agents in a hosted community."""

import json

import pytest

from buzznode.errors import BuzzError
from buzznode.sync import reconnection
from tests.support.hosted_buzz import Cut
from tests.support.hosted_rules import marked, value
from tests.support.node import on_request, reply

DAY = 86_400
PONG = on_request("ping", reply("pong"))


def answers(buzz, agent):
    return [event for event in buzz.stored() if event["pubkey"] == agent.pubkey]


async def test_a_hosted_members_mention_is_answered_exactly_once(scene, buzz, later):
    async with scene.node(serve=True) as node:
        agent = await node.add_agent("Echo", PONG, respond_to="anyone")
        await buzz.until(lambda: agent.pubkey in buzz.channels[scene.general]["members"])
        linus = buzz.person("Linus")  # news of whom may come after their message
        original = ["original", "ab" * 32, "1"]
        mention = buzz.say(linus, scene.general, "ping", ["p", agent.pubkey], original)
        (answer,) = await buzz.until(lambda: answers(buzz, agent))
        assert marked(answer, "reply") == value(answer, "w") == mention
        await node.wake_in(mention, "answered")

    later(100)
    copy = buzz.say(linus, scene.general, "ping", ["p", agent.pubkey], original)
    buzz.say(scene.grace, scene.general, "under the copy", reply_to=copy)
    async with scene.node(serve=True) as node:
        await node.sync()
        await node.runner.catch_up(node.community)
        assert await node.texts(thread=mention) == await node.texts() == ["ping", "pong", "under the copy"]
        assert not node.wakes(copy) and len(node.prompts("Echo")) == len(answers(buzz, agent)) == 1


async def test_a_conversation_held_offline_is_delivered_and_not_held_again(scene, buzz, later):
    async with scene.node(serve=True) as node:
        buzz.go_offline()
        agent = await node.add_agent("Echo", PONG, respond_to="anyone")
        question = await node.ask("@Echo ping")
        assert await node.texts() == ["@Echo ping", "pong"] and not buzz.stored()
        later(DAY)
        buzz.online = True
        await node.sync()
        asked, answered = buzz.stored()
        assert asked["id"] != question and answered["pubkey"] == agent.pubkey
        assert marked(answered, "reply") == value(answered, "w") == asked["id"]
        assert buzz.owners == {agent.pubkey: scene.ada.pubkey} and await node.unsent() == []

        later(5)
        again = buzz.say(scene.grace, scene.general, "ping", ["p", agent.pubkey], reply_to=asked["id"])
        assert (await node.wake_in(again, "answered")).root == question
        await buzz.until(lambda: len(answers(buzz, agent)) == 2)
        await node.sync()
        assert await node.texts() == buzz.texts() == ["@Echo ping", "pong", "ping", "pong"]
        assert len(node.prompts("Echo")) == 2


async def test_an_agent_reads_where_its_owner_cannot(scene, buzz):
    async with scene.node(serve=True) as node:
        agent = await node.add_agent("Echo", PONG, respond_to="anyone")
        await buzz.until(lambda: agent.pubkey in buzz.channels[scene.general]["members"])
        vault = buzz.channel(scene.grace, "vault", agent.pubkey, visibility="private")
        buzz.say(scene.grace, vault, "ping", ["p", agent.pubkey])
        await buzz.until(lambda: buzz.texts(vault) == ["ping", "pong"])
        assert [channel["name"] for channel in await node.call("channel.list")] == ["general"]
        assert await node.call("message.search", text="pong") == []


async def test_a_relay_that_bars_agents_still_serves_their_owner(scene, buzz):
    buzz.admits_agents = False
    async with scene.node(serve=True) as node:
        await node.add_agent("Echo", channels=[])
        await node.send("only me")
        await node.sync()
        assert buzz.texts() == ["only me"]
        assert await node.unsent() == [("profile", "refused", "relay_membership_required")]


@pytest.mark.parametrize("moment", ["before", "after"])
async def test_a_live_link_that_keeps_dropping_answers_each_mention_once(scene, buzz, monkeypatch, moment):
    cuts = set()
    monkeypatch.setattr(reconnection, "FIRST_PAUSE_SECONDS", 0)

    def interfere(path, body, when):
        """Once for each answer."""
        if (path, when) == ("/events", moment) and (event := json.loads(body)["id"]) not in cuts:
            cuts.add(event)
            raise Cut

    async with scene.node(serve=True) as node:
        agent = await node.add_agent("Echo", PONG, respond_to="anyone")
        await buzz.until(lambda: agent.pubkey in buzz.channels[scene.general]["members"])
        buzz.interfere, mentions = interfere, []
        for n in range(6):
            mentions.append(buzz.say(scene.grace, scene.general, "ping", ["p", agent.pubkey], ["ms", str(n)]))
            await buzz.until(lambda: len(answers(buzz, agent)) >= len(mentions))
        buzz.interfere = lambda *request: None
        await node.sync()
        assert [value(answer, "w") for answer in answers(buzz, agent)] == mentions and len(cuts) >= 6
        assert sorted(await node.texts()) == ["ping"] * 6 + ["pong"] * 6


async def test_deleting_an_agent_waits_for_the_relay(scene, buzz):
    async with scene.node() as node:
        agent = await node.add_agent("Echo")
        await node.sync()
        buzz.go_offline()
        with pytest.raises(BuzzError, match="cannot reach"):
            await node.call("life.delete", agent="Echo")
        assert node.services.keys.signer(agent.pubkey)
        buzz.online = True
        await node.call("life.delete", agent="Echo")
        assert agent.pubkey not in buzz.channels[scene.general]["members"]
        assert node.runner.agents.get(agent.pubkey) is None
