import pytest

from buzznode.chat.member import Member
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.attestation import owner_of_event
from tests.support.community import enrol, publish, visible
from tests.support.node import on_request, reply, running_node


async def test_two_agents_hand_work_to_each_other(node):
    await node.add_agent(
        "Planner",
        on_request("build a shed", reply("@Builder follow the plan")),
        on_request("built", reply("All done.")),
    )
    await node.add_agent(
        "Builder", on_request("follow", {"write": "shed.txt", "text": "walls"}, reply("@Planner it is built"))
    )

    request = await node.ask("@Planner build a shed")

    assert await node.texts(thread=request) == [
        "@Planner build a shed",
        "@Builder follow the plan",
        "@Planner it is built",
        "All done.",
    ]
    assert [file.read_text() for file in node.services.home.workspaces.glob("*/shed.txt")] == ["walls"]


async def test_each_agent_that_a_message_names_gets_its_own_wake_and_outcome(node):
    await node.add_agent("Keen", on_request("", reply("here")))
    await node.add_agent("Broken", on_request("", {"fail": "out of ink"}))

    message = await node.ask("@Keen and @Broken, hello")

    assert [wake.state for wake in node.wakes(message)] == ["answered", "failed"]
    assert [(w["name"], w["actions"]) for w in await node.call("wake.why", event=message[:8])] == [
        ("Keen (scripted)", []),
        ("Broken (scripted)", ["retry"]),
    ]


async def test_only_a_tag_wakes_and_an_edit_is_the_same_mention(node):
    await node.add_agent("Echo", on_request("", reply("heard")))
    await node.add_agent("Late", on_request("(second)", reply(r"late heard \1")))
    mention = await node.ask("@Echo first")

    await node.ask("an untagged reply, and `@Echo` in code", reply_to=mention)
    await node.call("message.edit", message=mention, text="@Echo @Late second")
    await node.until(lambda: [wake.state for wake in node.wakes(mention)] == ["answered", "answered"])

    assert len(node.prompts("Echo")) == 1
    assert (await node.texts(thread=mention))[-1] == "late heard second"


@pytest.mark.parametrize(
    "kind", [kinds.MESSAGE_V2, kinds.FORUM_POST, kinds.REMINDER, kinds.WORKFLOW_APPROVAL]
)
async def test_every_chat_kind_can_carry_a_mention(node, kind):
    agent = await node.add_agent("Echo", on_request("", reply("heard")))
    event = await publish(node.community, node.owner, kind, [["h", node.general], ["p", agent.pubkey]], "hi")

    await node.wake_in(event.id, "answered")


async def test_a_plain_message_wakes_in_a_one_to_one_dm_but_not_in_a_group(node):
    await node.add_agent("Echo", on_request("", reply("heard")))
    await node.add_agent("Other", on_request("", reply("heard")))
    dm = await node.call("channel.dm", members=["Echo"])
    group = await node.call("channel.dm", members=["Echo", "Other"])

    await node.ask("just us", dm["id"])
    await node.ask("anyone?", group["id"])

    assert await node.texts(dm["id"]) == ["just us", "heard"]
    assert await node.texts(group["id"]) == ["anyone?"]


async def test_a_solo_chat_is_answered_at_the_top_level_in_one_conversation(node):
    await node.call("channel.create", name="solo", solo=True)
    agent = await node.add_agent("Echo", on_request("", reply("heard")), channels=["solo"])

    await node.ask("@Echo one", "solo")
    await node.ask("@Echo two", "solo")

    answers = await visible(node.community, node.owner, kinds=[9], authors=[agent.pubkey])
    assert [answer.values("e") for answer in answers] == [[], []]
    assert len(node.prompts("Echo", "system")) == 1


async def test_a_reply_carries_the_owners_attestation(node):
    agent = await node.add_agent("Echo", on_request("", reply("heard")))
    await node.ask("@Echo hello")

    events = await visible(node.community, node.owner, kinds=[0, 9], authors=[agent.pubkey])
    assert {(event.kind, owner_of_event(event)) for event in events} == {
        (k, node.owner.pubkey) for k in (0, 9)
    }


async def test_mentions_of_a_stopped_agent_say_so_and_run_in_order_after_a_restart(tmp_path):
    async with running_node(tmp_path) as node:
        await node.add_agent("Echo", on_request(r"(\d)", reply(r"heard \1")), stopped=True)
        first = await node.ask("@Echo 1")
        second = await node.ask("@Echo 2", reply_to=first)
        assert "Echo is stopped" in (await node.call("wake.why", event=first))[0]["reason"]

    async with running_node(tmp_path) as node:
        await node.call("agent.edit", agent="Echo", settings={"stopped": False})
        await node.wake_in(second, "answered")
        assert await node.texts() == ["@Echo 1", "@Echo 2", "heard 1", "heard 2"]

    async with running_node(tmp_path) as node:
        await node.ask("@Echo 3")
        assert (await node.texts())[4:] == ["@Echo 3", "heard 3"]


async def test_a_mention_is_refused_with_a_reason_if_it_cannot_be_answered(node):
    agent = await node.add_agent("Echo", on_request("", reply()), stopped=True)
    private = await node.call("channel.create", name="private", private=True)
    outside = await publish(node.community, node.owner, 9, [["h", private["id"]], ["p", agent.pubkey]], "hi")
    deleted = await node.ask("@Echo never mind")
    await node.call("message.delete", message=deleted)

    await node.call("agent.edit", agent="Echo", settings={"stopped": False})

    assert "cannot post in this channel" in (await node.wake_in(outside.id, "refused")).reason
    assert "deleted" in (await node.wake_in(deleted, "refused")).reason
    assert node.prompts("Echo") == []


async def test_only_its_home_node_runs_an_agent(node):
    agent = await node.add_agent("Echo", on_request("", reply("heard")))
    owner = Member(node.community, node.owner)
    await owner.replace(kinds.AGENT_RECORD, agent.pubkey, [["home", Signer().pubkey]], "{}")

    message = await node.ask("@Echo hello")
    assert "another node" in (await node.call("wake.why", event=message))[0]["reason"]
    assert node.prompts("Echo") == []

    await node.runner.agents.announce(agent, node.community, claim=True)
    await node.wake_in(message, "answered")


async def test_a_second_agent_cannot_take_the_name_of_the_first(node):
    await node.add_agent("Écho")
    with pytest.raises(BuzzError, match="already have an agent"):
        await node.add_agent("e\u0301CHO")


async def test_a_solo_chat_needs_no_mention_unless_it_is_for_someone_else(node):
    await node.call("channel.create", name="solo", solo=True)
    await node.add_agent("Echo", on_request("", reply("heard")), channels=["solo"])
    teammate = await enrol(node.community)
    await node.call("channel.add", channel="solo", member=teammate.pubkey)

    await node.ask("for you", "solo", mentions=[teammate.pubkey])
    await node.ask("plain", "solo")

    assert await node.texts("solo") == ["for you", "plain", "heard"]


async def test_a_deleted_agent_leaves_nothing_waiting_for_the_owner(node):
    await node.add_agent("Echo", respond_to="nobody")
    message = await node.ask("@Echo hello")

    await node.call("life.delete", agent="Echo")

    assert "no longer" in (await node.wake_in(message, "refused")).reason
