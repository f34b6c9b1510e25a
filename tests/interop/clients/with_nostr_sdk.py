"""A conversation through rust-nostr's client, which authenticates when it is challenged."""

import asyncio
import json
import sys
import uuid
from datetime import timedelta
from urllib.request import urlopen

import nostr_sdk as sdk

URL, OWNER, MEMBER, STRANGER, NODE_AGENT = sys.argv[1:]
RELAY = sdk.RelayUrl.parse(URL)
PATIENCE = timedelta(seconds=60)


def wanted(**fields):
    return sdk.Filter.from_json(json.dumps({name.replace("tag_", "#"): v for name, v in fields.items()}))


def builder(kind, content="", *tags):
    return sdk.EventBuilder(sdk.Kind(kind), content).tags([sdk.Tag.parse(tag) for tag in tags])


class Person(sdk.HandleNotification):
    def __init__(self, secret):
        self.keys = sdk.Keys.parse(secret)
        self.pubkey = self.keys.public_key().to_hex()
        self.client = sdk.Client(sdk.NostrSigner.keys(self.keys))
        self._frames = []
        self._loop, self._arrived = asyncio.get_running_loop(), asyncio.Event()

    async def connect(self):
        """The relay's verdict on the AUTH."""
        await self.client.add_relay(RELAY)
        self._listening = asyncio.create_task(self.client.handle_notifications(self))
        await asyncio.sleep(0)
        await self.client.connect()
        return (await self.expect("OK"))[1:]

    async def handle(self, relay_url, subscription_id, event):
        pass

    async def handle_msg(self, relay_url, msg):
        self._frames.append(json.loads(msg.as_json()))
        self._loop.call_soon_threadsafe(self._arrived.set)

    async def expect(self, *start):
        while not (found := [frame for frame in self._frames if frame[: len(start)] == list(start)]):
            await self._arrived.wait()
            self._arrived.clear()
        self._frames.remove(found[0])
        return found[0][len(start) :]

    async def send(self, draft):
        event = await self.client.sign_event_builder(draft)
        sent = await self.client.send_event(event)
        assert sent.success and not sent.failed, sent
        return event

    async def refusal(self, draft):
        return (await self.client.send_event_builder(draft)).failed[RELAY]

    async def subscribe(self, name, **fields):
        await self.client.subscribe_with_id(name, wanted(**fields))
        await self.expect("EOSE", name)

    async def fetch(self, **fields):
        events = (await self.client.fetch_events(wanted(**fields), PATIENCE)).to_vec()
        assert all(event.verify() for event in events)
        return events

    async def count(self, **fields):
        # The library's `count_events` can miss a prompt answer, and then times out.
        await self.client.send_msg_to([RELAY], sdk.ClientMessage.count("count", wanted(**fields)))
        return (await self.expect("COUNT", "count"))[0]["count"]

    async def texts(self, **fields):
        return sorted(event.content() for event in await self.fetch(**fields))


def information():
    with urlopen(URL.replace("ws", "http", 1) + "/info") as response:
        return sdk.RelayInformationDocument.from_json(response.read().decode())


async def introductions(ada, bob):
    assert {42, 45, 50} <= set(information().supported_nips())
    assert await Person(STRANGER).connect() == [False, "restricted: not a relay member"]
    assert await ada.connect() == await bob.connect() == [True, ""]
    await bob.client.set_metadata(sdk.Metadata.from_json('{"name":"bob"}'))
    assert (
        json.loads((await ada.client.fetch_metadata(bob.keys.public_key(), PATIENCE)).as_json())["name"]
        == "bob"
    )

    now = sdk.Timestamp.now().as_secs()
    for text, age in (("second", 1), ("third", 0), ("first", 2)):
        await bob.send(
            builder(30023, text, ["d", "notes"]).custom_created_at(sdk.Timestamp.from_secs(now - age))
        )
    assert await ada.texts(kinds=[30023], tag_d=["notes"]) == ["third"]

    await bob.client.send_private_msg(ada.keys.public_key(), "Sealed")
    (wrap,) = await ada.fetch(kinds=[1059], tag_p=[ada.pubkey])
    assert (await ada.client.unwrap_gift_wrap(wrap)).rumor().content() == "Sealed"
    assert await bob.fetch(ids=[wrap.id().to_hex()]) == []


async def private_channel(ada, bob):
    channel = str(uuid.uuid4())
    h = ["h", channel]
    await ada.send(builder(9007, "", h, ["name", "plans"], ["visibility", "private"]))
    assert await bob.refusal(builder(9, "Knock", h)) == "restricted: not a channel member"
    await ada.send(builder(9000, "", h, ["p", bob.pubkey]))
    await bob.subscribe("plans", kinds=[5, 7, 9, 20002, 40003], tag_h=[channel])

    async def heard(draft):
        event = await ada.send(draft)
        assert await bob.expect("EVENT", "plans") == [json.loads(event.as_json())]
        return event

    await heard(builder(20002, "", h))
    root = await heard(builder(9, 'Ship "it"?\n\t🐝 \x01', h, ["p", bob.pubkey]))
    e = ["e", root.id().to_hex()]
    await heard(builder(9, "final words", h, [*e, "", "reply"], ["-"]))
    await heard(builder(40003, "Ship it!", h, e))
    await heard(sdk.EventBuilder.reaction(root, "🎉").tags([sdk.Tag.parse(h)]))
    regret = await heard(builder(9, "regret", h))
    await heard(
        sdk.EventBuilder.delete(sdk.EventDeletionRequest(ids=[regret.id()], coordinates=[])).tags(
            [sdk.Tag.parse(h)]
        )
    )
    await bob.send(builder(9, "Agreed", h, [*e, "", "reply"]))

    assert await ada.texts(kinds=[9], tag_e=e[1:]) == ["Agreed", "final words"]
    assert await bob.texts(kinds=[9], search="FINAL") == ["final words"]
    assert await bob.count(kinds=[9], tag_h=[channel]) == 3

    await ada.send(builder(9001, "", h, ["p", bob.pubkey]))
    assert await bob.expect("CLOSED", "plans") == ["restricted: channel access revoked"]
    assert await bob.count(kinds=[9]) == 0


async def ask_the_nodes_agent(ada):
    (members,) = await ada.fetch(kinds=[39002], tag_p=[NODE_AGENT])
    general = members.tags().identifier()
    await ada.subscribe("answers", kinds=[9], tag_h=[general], authors=[NODE_AGENT])
    await ada.send(builder(9, "@Echo ping from nostr-sdk", ["h", general], ["p", NODE_AGENT]))
    assert (await ada.expect("EVENT", "answers"))[0]["content"] == "pong to nostr-sdk"


async def main():
    sdk.uniffi_set_event_loop(asyncio.get_running_loop())
    ada, bob = Person(OWNER), Person(MEMBER)
    async with asyncio.timeout(100):
        await introductions(ada, bob)
        await private_channel(ada, bob)
        await ask_the_nodes_agent(ada)
    for person in (ada, bob):
        await person.client.shutdown()


asyncio.run(main())
