"""Stated limits on how much goes on at once, or is given back. test_stated_limits.py has the sizes."""

from types import SimpleNamespace

import pytest
import trio

from buzznode.agents.activity import Transcript
from buzznode.nostr.itemset import ItemSet
from buzznode.nostr.negentropy import Initiator
from buzznode.relay.websocket import SocketClosed
from buzznode.store.search import match_expression
from buzznode.sync.direct import host
from buzznode.sync.direct.neighbours import Neighbours
from buzznode.tasks import background
from buzznode.web import server
from tests.relay.test_blossom import ORIGIN, credentials, serving
from tests.support.community import publish
from tests.support.relay_client import running_relay


async def test_the_public_listener_takes_only_so_many_connections(tmp_path, monkeypatch):
    assert server.MAX_PUBLIC_CONNECTIONS == 512
    monkeypatch.setattr(server, "MAX_PUBLIC_CONNECTIONS", 2)
    async with running_relay(tmp_path, public=True) as site:
        first, _ = await site.join(site.owner), await site.join(site.owner)

        with pytest.raises(SocketClosed):
            await site.open(site.owner)

        assert await first.count({"kinds": [2]}) == 0


@pytest.mark.slow
async def test_a_sockets_subscriptions_hold_4_mib(tmp_path):
    def request(name, size):
        return f'["REQ","{name}",{{"kinds":[2]}}]'.encode().ljust(size)

    async with running_relay(tmp_path) as site:
        client = await site.join(site.owner)
        for number in range(8):
            client.socket.send(request(number, 2**19))
            await client.expect("EOSE", str(number))

        client.socket.send(request(0, 2**19 + 1))

        assert await client.expect("CLOSED", "0") == ["error: too many subscriptions"]


async def test_a_member_has_8_uploads_at_a_time(tmp_path):
    class Stalled:
        def __aiter__(self):
            return self

        async def __anext__(self):
            await begun.send(None)
            await trio.sleep_forever()

    begun, beginnings = trio.open_memory_channel(0)
    async with serving(tmp_path) as (client, owner), background() as nursery:
        headers = credentials(owner, "upload", "a" * 64)
        for _ in range(8):
            nursery.start_soon(
                lambda: client.http.put(f"{ORIGIN}/upload", headers=headers, content=Stalled())
            )
            await beginnings.receive()

        assert (await client.put(owner, b"a ninth")).status_code == 429


async def test_a_reconciliation_covers_only_so_many_events(tmp_path, monkeypatch):
    assert host.MAX_RECONCILED_EVENTS == 500_000
    monkeypatch.setattr(host, "MAX_RECONCILED_EVENTS", 2)
    async with running_relay(tmp_path) as site:
        host.Host(Neighbours).attach(site.relay)
        client = await site.join(site.owner)
        for number, answer in enumerate(["NEG-MSG", "NEG-MSG", "NEG-ERR"]):
            await publish(site.community, site.owner, 1, [], str(number))
            client.send("NEG-OPEN", "n", {"kinds": [1]}, Initiator(ItemSet()).open())
            (said,) = await client.expect(answer, "n")

        assert "narrow the filter" in said


def test_only_the_first_32_terms_of_a_search_count():
    def expression(terms):
        return match_expression(" ".join(f"w{number}" for number in range(terms)))

    assert expression(31) != expression(32) == expression(33)


@pytest.mark.parametrize("number", [2000, 2001, 2100])
def test_a_transcript_is_cut_at_2000_items(number):
    transcript = Transcript(SimpleNamespace(doing=""))
    for each in range(number):
        transcript.observe({"sessionUpdate": "tool_call", "toolCallId": each, "title": str(each)})
    transcript.observe({"sessionUpdate": "tool_call_update", "toolCallId": 1999, "status": "completed"})

    assert transcript.items[1999] == {"type": "tool", "title": "1999", "status": "completed"}
    assert [item["type"] for item in transcript.items[2000:]] == ["note"] * (number > 2000)
