"""A conversation through every method of buzzkit's client, except those for huddles and invites."""

import asyncio
import json
import sys
import uuid

import buzzkit

URL, OWNER, MEMBER, STRANGER, NODE_AGENT = sys.argv[1:]
UNUSED = {name for name in vars(buzzkit.BuzzClient) if name[0] != "_"} - {"start_huddle", "claim_invite"}


class Client(buzzkit.BuzzClient):
    def __getattribute__(self, name):
        UNUSED.discard(name)
        return super().__getattribute__(name)


async def accepted(call):
    answer = await call
    assert answer["accepted"], answer
    return answer["event_id"]


async def refused(call, reason):
    try:
        answer = await call
        assert not answer["accepted"], answer
    except RuntimeError as error:
        answer = error
    assert reason in str(answer), answer


async def read(client, **wanted):
    events = await client.query([{name.replace("tag_", "#"): value for name, value in wanted.items()}])
    assert all(buzzkit.verify_event(json.dumps(event)) for event in events)
    return events


async def texts(client, **wanted):
    return sorted(event["content"] for event in await read(client, **wanted))


async def listening(client, stream):
    """A queue of a subscription's events, which ends with `None`. The relay has it when this returns."""
    queue = asyncio.Queue()

    async def pump():
        async for event in stream:
            queue.put_nowait(event)
        queue.put_nowait(None)

    queue.task = asyncio.create_task(pump())
    await asyncio.sleep(0)
    async for _ in client.subscribe([{"ids": ["0" * 64]}], sub_id="barrier", close_on_eose=True):
        pass
    return queue


async def channel_named(client, name):
    return next((found for found in await client.list_channels() if found["name"] == name), None)


async def introductions(ada, bob, bot):
    await refused(Client(URL, STRANGER).connect(), "restricted: not a relay member")
    await refused(Client(URL, STRANGER).list_channels(), "403")
    await accepted(bob.set_profile("Bob", about="Tests things", picture="https://example.com/bob.png"))
    await accepted(bot.set_profile("Robo"))
    assert bot.owner_pubkey_hex == bot.verified_owner_hex == bob.pubkey_hex
    (profile,) = await read(ada, kinds=[0], search="Robo")
    assert buzzkit.verify_agent_profile(profile, bob.pubkey_hex) == "verified"

    # buzzkit reads agent records and cannot write one. This is the node's own, for its agent.
    (found,) = await bob.resolve_agent("echo (scripted)", ada.pubkey_hex)
    assert (found["pubkey"], found["verification"]) == (NODE_AGENT, "verified")

    await accepted(bob.set_status("At lunch", emoji="🥪"))
    assert await texts(ada, kinds=[30315], authors=[bob.pubkey_hex]) == ["At lunch"]
    await accepted(bob.publish_presence("away"))
    assert await texts(ada, kinds=[20001], authors=[bob.pubkey_hex, bot.pubkey_hex]) == ["away"]
    await refused(bob.post_event(buzzkit.build_presence_event(MEMBER)), "only accepted via WebSocket")


async def open_channel(ada, bob, bot):
    channel = str(uuid.uuid4())
    creation = buzzkit.build_create_channel_event(MEMBER, channel, "plans", "open", "stream", "What is next")
    await accepted(bob.publish(creation))
    rival = buzzkit.build_create_channel_event(OWNER, channel, "other")
    await refused(ada.publish(rival), "duplicate: channel already exists")
    notices = await listening(bot, bot.subscribe([{"kinds": [44100, 44101], "#p": [bot.pubkey_hex]}]))
    await accepted(bot.join_channel(channel))
    assert json.loads((await notices.get())["content"])["channel_id"] == channel
    (members,) = await read(bot, kinds=[39002], tag_d=[channel])
    assert ["p", bot.pubkey_hex, "", "bot"] in members["tags"]
    await accepted(bot.set_topic(channel, "Launch"))
    assert ["topic", "Launch"] in (await channel_named(ada, "plans"))["event"]["tags"]

    live = await listening(bot, bot.subscribe_channel(channel, kinds=[5, 7, 9, 40003], sub_id="plans"))

    async def heard(call):
        event_id, event = await accepted(call), await live.get()
        assert event["id"] == event_id
        return event

    root = (await heard(bob.send_message(channel, 'Ship "it"?\n\t🐝 \x01', [bot.pubkey_hex])))["id"]
    answer = (await heard(bot.send_message(channel, "Tomorrow", reply_to=root)))["id"]
    await heard(bob.send_message(channel, "final words", reply_to=answer, reply_root=root))
    await refused(bob.send_message(channel, "Lost", reply_to="1" * 64), "reply parent not found")
    assert await texts(ada, kinds=[9], tag_e=[root]) == ["Tomorrow", "final words"]
    assert await texts(bot, kinds=[9], tag_p=[bot.pubkey_hex]) == ['Ship "it"?\n\t🐝 \x01']

    reaction = (await heard(bot.react(root, "🎉")))["id"]
    assert await texts(ada, kinds=[7], tag_h=[channel]) == ["🎉"]
    await heard(bot.remove_reaction(reaction))
    assert await texts(ada, kinds=[7], tag_h=[channel]) == []
    await heard(bot.edit_message(channel, answer, "Today"))
    await refused(ada.edit_message(channel, answer, "Never"), "not editable by you")
    *rows, summary, bounds = await read(
        ada, kinds=[9], tag_h=[channel], top_level=True, include_summaries=True
    )
    assert [row["id"] for row in rows] == [root]
    assert json.loads(summary["content"])["descendant_count"] == 2
    assert json.loads(bounds["content"])["has_more"] is False

    regret = (await heard(bot.send_message(channel, "regret")))["id"]
    spam = (await heard(ada.send_message(channel, "spam")))["id"]
    await refused(bot.delete_message(channel, spam), "not deletable by you")
    await accepted(bot.delete_message(channel, regret))
    await accepted(bob.delete_message(channel, spam, reason="Off topic"))
    assert await read(ada, ids=[regret, spam]) == []
    assert any("Off topic" in text for text in await texts(ada, kinds=[40099], tag_h=[channel]))

    order = await heard(bob.send_message(channel, "!shutdown", [bot.pubkey_hex]))
    assert buzzkit.parse_owner_command(order, bot.pubkey_hex) == "shutdown"
    await accepted(bot.leave_channel(channel))
    assert (await notices.get())["kind"] == 44101
    await refused(bob.leave_channel(channel), "cannot remove the last owner")


async def private_channel(ada, bob):
    channel = str(uuid.uuid4())
    await accepted(bob.publish(buzzkit.build_create_channel_event(MEMBER, channel, "diary", "private")))
    await accepted(bob.send_message(channel, "secret"))
    assert await texts(bob, kinds=[9], search="secret") == ["secret"]
    assert await texts(ada, kinds=[9], search="secret") == await texts(ada, kinds=[9], tag_h=[channel]) == []
    assert await channel_named(ada, "diary") is None
    assert [event async for event in ada.subscribe_channel(channel)] == []
    await refused(ada.join_channel(channel), "restricted")
    await refused(ada.send_message(channel, "Knock"), "restricted: not a channel member")


async def ask_the_nodes_agent(ada):
    general = (await channel_named(ada, "general"))["channel_id"]
    await accepted(ada.send_message(general, "@Echo ping from buzzkit", [NODE_AGENT]))
    answers = await listening(ada, ada.subscribe([{"kinds": [9], "#h": [general], "authors": [NODE_AGENT]}]))
    assert (await answers.get())["content"] == "pong to buzzkit"


async def main():
    secret, _, pubkey = buzzkit.generate_keypair()
    bot = Client(URL, secret, auth_tag=buzzkit.compute_auth_tag(MEMBER, pubkey))
    async with asyncio.timeout(150), Client(URL, OWNER) as ada, Client(URL, MEMBER) as bob, bot:
        await introductions(ada, bob, bot)
        await open_channel(ada, bob, bot)
        await private_channel(ada, bob)
        await ask_the_nodes_agent(ada)
    assert not UNUSED, UNUSED


asyncio.run(main())
