"""Seeded: three nodes act at random, and sync by a mailbox that loses wraps and by one direct link."""

import random
from contextlib import suppress

import pytest

from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.filter import Filter
from buzznode.sync.mailbox import outbox
from tests.support.peers import sync, team_in
from tests.sync.network.ordinary_relay import ordinary_relay


def messages(node, channel):
    return {
        entry.event.id for entry in node.community.log.find(Filter(kinds=[kinds.MESSAGE], channels=[channel]))
    }


@pytest.mark.parametrize("seed", range(2))
async def test_each_node_ends_with_what_its_owner_may_read(tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    async with team_in(tmp_path) as team:
        relay, ada = await team.enter(ordinary_relay()), await team.node("Ada")
        await ada.call("peer.add", url=relay.url, mailbox=True)
        await ada.call("peer.pause")
        nodes = [ada, *[await team.member(ada, name, serve=False) for name in ("Bo", "Cy")]]
        for node in nodes * 2:
            await node.call("sync.once", peer="1")
        await nodes[1].call("peer.add", url=f"ws://127.0.0.1:{ada.services.port}")
        written, readers = {ada.general: set()}, {ada.general: set(nodes)}
        relay.loses = lambda event: chance.random() < 0.3
        for step in range(60):
            node, channel = chance.choice(nodes), chance.choice(list(written))
            with suppress(BuzzError):  # it may not have heard of the channel yet
                match chance.choice(
                    ["send", "send", "send", "delete", "create", "add", "sync", "sync", "sync"]
                ):
                    case "send":
                        written[channel].add(await node.send(f"step {step}", channel))
                    case "delete":
                        slip = await node.send(f"slip {step}", channel)
                        await node.call("sync.once", peer="1")
                        await node.call("message.delete", message=slip)
                    case "create":
                        channel = (await node.call("channel.create", name=f"c{step}", private=True))["id"]
                        written[channel], readers[channel] = set(), {node}
                    case "add":
                        other = chance.choice(nodes)
                        await node.call("channel.add", channel=channel, member=other.owner.pubkey)
                        readers[channel].add(other)
                    case "sync":
                        await node.call("sync.once", peer=chance.choice("12"))
        relay.loses = lambda event: False
        monkeypatch.setattr(outbox, "FIRST_REMINDER_SECONDS", 0)
        for node in nodes * 5:
            await node.call("sync.once", peer="1")
        assert sum(map(len, written.values())) > 3
        for node in nodes:
            for channel, ids in written.items():
                assert messages(node, channel) == (ids if node in readers[channel] else set())
            assert not node.community.log.db.rows("SELECT 1 FROM waiting")
            assert (await node.call("peer.list"))[0]["backlog"] == 0
        await sync(nodes[1])
