import json
import time

import pytest
import trio

from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.auth import relay_auth_tags
from buzznode.nostr.event import encode
from buzznode.relay import limits
from buzznode.relay.websocket import SocketClosed
from tests.support.community import create_channel, enrol, publish
from tests.support.relay_client import ids, plain, running_relay

P_GATED = "restricted: p-gated events require #p matching your pubkey"


async def test_nothing_works_before_auth_and_a_socket_gets_one_attempt(tmp_path):
    async with running_relay(tmp_path) as site:
        client = await site.open(site.owner)
        refusal = "auth-required: not authenticated"
        assert await client.fetch({"kinds": [1]}) == refusal
        assert await client.count({"kinds": [1]}) == refusal
        assert await client.offer(site.owner.sign(1, [])) == [False, refusal]
        (challenge,) = await client.expect("AUTH")
        for url, reason in (
            ("ws://elsewhere", "verification failed"),
            (site.url, "authentication already failed"),
        ):
            event = site.owner.sign(kinds.RELAY_AUTH, relay_auth_tags(challenge, url))
            client.send("AUTH", event)
            assert await client.expect("OK", event.id) == [False, f"auth-required: {reason}"]
        client = await site.join(site.owner)
        client.send("AUTH", event)
        assert await client.expect("OK", event.id) == [False, "auth-required: already authenticated"]


async def test_a_socket_that_does_not_authenticate_is_closed(tmp_path, mock_clock):
    async with running_relay(tmp_path) as site:
        idle, member = await site.open(), await site.join(site.owner)
        await idle.expect("AUTH")
        mock_clock.jump(limits.AUTH_SECONDS + 1)
        with pytest.raises(SocketClosed, match="not authenticated"):
            await idle.socket.receive()
        assert await member.count({"kinds": [1]}) == 0


async def test_an_agent_is_admitted_only_by_a_members_attestation(tmp_path):
    async with running_relay(tmp_path) as site:
        agent, stranger = Signer(), Signer()
        expired = site.owner.attest(agent.pubkey, "created_at<1000")
        for tags in ([], [stranger.attest(agent.pubkey)], [site.owner.attest(stranger.pubkey)], [expired]):
            client = await site.open(agent)
            assert await client.authenticate(*tags) == [False, "restricted: not a relay member"]
        client = await site.join(agent, site.owner.attest(agent.pubkey, "kind=9"))
        await client.post(1)
        assert site.community.state.owners[agent.pubkey] == site.owner.pubkey
        assert agent.pubkey not in site.community.state.roster


async def test_only_ones_own_events_and_gift_wraps_are_taken(tmp_path):
    async with running_relay(tmp_path) as site:
        client, other = await site.join(site.owner), await enrol(site.community)
        mismatch = [False, "invalid: event pubkey does not match authenticated identity"]
        to_other = [["p", other.pubkey]]
        assert await client.offer(other.sign(1, [])) == mismatch
        assert await client.offer(Signer().sign(kinds.GIFT_WRAP, [*to_other, ["-"]])) == mismatch
        assert await client.offer(Signer().sign(kinds.GIFT_WRAP, to_other)) == [True, ""]
        protected = await client.post(1, [["-"]])
        assert await client.offer(protected) == [True, "duplicate:"]


async def test_stored_events_come_once_each_in_order_and_limits_are_per_filter(tmp_path):
    async with running_relay(tmp_path) as site:
        client, now = await site.join(site.owner), int(time.time())
        notes = [await client.post(1, [["t", "ab"[n % 2]]], str(n), now - n // 3) for n in range(9)]
        notes.sort(key=lambda event: (-event.created_at, event.id))
        assert await client.fetch({"kinds": [1]}) == list(map(plain, notes))
        tagged = [note for note in notes if note.tag("t") == "a"]
        found = await client.fetch({"kinds": [1], "limit": 4}, {"kinds": [1], "#t": ["a"], "limit": 4})
        assert sorted(ids(found)) == sorted({*ids(notes[:4]), *ids(tagged[:4])})
        assert await client.count({"kinds": [1], "limit": 1}, {"kinds": [1], "#t": ["a"]}) == 9


@pytest.mark.parametrize("field", ["ids", "authors", "kinds", "#h", "#t"])
async def test_an_empty_list_matches_nothing(tmp_path, field):
    async with running_relay(tmp_path) as site:
        client = await site.join(site.owner)
        await client.post(1, [["t", "a"]], "stored")
        assert await client.subscribe("s", {"kinds": [1], field: []}) == []
        await client.post(1, [["t", "a"]], "live")
        assert await client.delivered("s") == []


async def test_limit_zero_gives_only_live_events_until_replaced_or_closed(tmp_path):
    async with running_relay(tmp_path) as site:
        client = await site.join(site.owner)
        await client.post(1, [], "old")
        assert await client.subscribe("s", {"kinds": [1], "limit": 0}) == []
        new = await client.post(1, [], "new")
        assert await client.delivered("s") == [plain(new)]
        assert await client.subscribe("s", {"kinds": [2]}) == []
        await client.post(1, [], "replaced")
        other = await client.post(2)
        assert await client.delivered("s") == [plain(other)]
        client.send("CLOSE", "s")
        await client.post(2, [], "closed")
        assert await client.delivered("s") == []


async def test_no_event_is_lost_or_doubled_while_a_slow_query_runs(tmp_path, monkeypatch):
    async with running_relay(tmp_path) as site:
        community, client = site.community, await site.join(site.owner)
        events = [await client.post(1, [], "before")]
        read = community.log.db.read

        async def read_amid_writes(work):
            events.append(await publish(community, site.owner, 1, [], "just before the read"))
            rows = await read(work)
            events.append(await publish(community, site.owner, 1, [], "just after it"))
            return rows

        with monkeypatch.context() as patch:
            patch.setattr(community.log.db, "read", read_amid_writes)
            assert ids(await client.subscribe("s", {"kinds": [1]})) == ids(events[:1])
        events.append(await client.post(1, [], "live"))
        assert ids(await client.delivered("s")) == ids(events[1:])
        assert len(events) == 4


async def test_a_history_of_large_events_waits_for_its_reader(tmp_path, monkeypatch):
    monkeypatch.setattr("buzznode.relay.outbox.MAX_UNSENT_BYTES", 2**20)
    async with running_relay(tmp_path) as site:
        client, now = await site.join(site.owner), int(time.time())
        events = [await client.post(1, [], "x" * (200_000 if n % 3 else 5), now - n) for n in range(24)]
        assert await client.fetch({"kinds": [1]}) == list(map(plain, events))
        assert ids(await site.query(site.owner, {"kinds": [1]})) == ids(events)


async def test_filters_for_other_peoples_private_kinds_are_refused(tmp_path):
    async with running_relay(tmp_path) as site:
        member = await enrol(site.community)
        private = await create_channel(site.community, site.owner, "private", visibility="private")
        client = await site.join(member)
        for wanted, reason in (
            ({}, P_GATED),
            ({"kinds": [1059]}, P_GATED),
            ({"kinds": [44100], "#p": [member.pubkey, site.owner.pubkey]}, P_GATED),
            ({"kinds": [30174]}, "restricted: agent-engram reads require authors=[self] or #p=[self]"),
            ({"kinds": [30300]}, "restricted: author-only kinds require authors=[self]"),
        ):
            assert await client.fetch(wanted) == await client.count(wanted) == reason
            for path in ("/query", "/count"):
                response = await site.call(member, path, [wanted])
                assert (response.status_code, response.json()) == (403, {"error": reason})
        assert await client.fetch({"#h": [private]}) == "restricted: not a channel member"


async def test_search_gives_stored_matches_and_nothing_live(tmp_path):
    async with running_relay(tmp_path) as site:
        client = await site.join(site.owner)
        await client.post(1, [], "tea")
        weak = await client.post(1, [], "a café, among a great many other words")
        strong = await client.post(1, [], "cafe cafe")
        assert ids(await client.subscribe("s", {"kinds": [1], "search": "CAFE"})) == ids([strong, weak])
        await client.post(1, [], "one more cafe")
        assert await client.delivered("s") == []
        assert await client.count({"kinds": [1], "search": "cafe"}) == 3
        assert await client.fetch({"kinds": [1], "search": '" OR NEAR( * -'}) == []
        mixed = await client.fetch({"kinds": [1], "search": "cafe"}, {"kinds": [1]})
        assert mixed == "error: mixed search and non-search filters not supported"


@pytest.mark.parametrize("how", ["removed", "turned private", "deleted"])
async def test_losing_a_channel_ends_its_subscriptions_and_no_others(tmp_path, how):
    async with running_relay(tmp_path) as site:
        community, owner, member = site.community, site.owner, await enrol(site.community)
        kept = await create_channel(community, owner, "kept")
        if how == "turned private":
            lost = await create_channel(community, owner, "lost")
        else:
            lost = await create_channel(community, owner, "lost", member, visibility="private")
        client = await site.join(member)
        for name, channels in (("lost", {"#h": [lost]}), ("both", {"#h": [lost, kept]}), ("all", {})):
            await client.subscribe(name, {"kinds": [9], **channels})
        kind, *tags = {
            "removed": (kinds.CHANNEL_REMOVE, ["p", member.pubkey]),
            "turned private": (kinds.CHANNEL_EDIT, ["visibility", "private"]),
            "deleted": (kinds.CHANNEL_DELETE,),
        }[how]
        await publish(community, owner, kind, [["h", lost], *tags])
        assert await client.expect("CLOSED", "lost") == ["restricted: channel access revoked"]
        if how != "deleted":
            await publish(community, owner, 9, [["h", lost]])
        message = await publish(community, owner, 9, [["h", kept]])
        assert await client.delivered("both") == await client.delivered("all") == [plain(message)]
        assert client.unclaimed == []


async def test_a_removed_member_and_their_agent_get_nothing_more(tmp_path):
    async with running_relay(tmp_path) as site:
        member, agent = await enrol(site.community), Signer()
        clients = [await site.join(member), await site.join(agent, member.attest(agent.pubkey))]
        for client in clients:
            await client.subscribe("s", {"kinds": [1, kinds.ROSTER, kinds.ROSTER_REMOVE]})
        await publish(site.community, site.owner, kinds.ROSTER_REMOVE, [["p", member.pubkey]])
        await publish(site.community, site.owner, 1)
        for client in clients:
            assert await client.expect() == ["CLOSED", "s", "restricted: not a relay member"]
            with pytest.raises(SocketClosed, match="not a relay member"):
                await client.socket.receive()


async def test_leaving_the_roster_is_acknowledged_before_the_socket_closes(tmp_path):
    async with running_relay(tmp_path) as site:
        client = await site.join(await enrol(site.community))
        await client.post(kinds.ROSTER_LEAVE, [["-"]])
        with pytest.raises(SocketClosed):
            await client.socket.receive()


async def test_typing_and_observer_frames_reach_only_their_audience_and_are_not_kept(tmp_path):
    async with running_relay(tmp_path) as site:
        channel, agent_key = await create_channel(site.community, site.owner, "c"), Signer()
        owner, bystander = await site.join(site.owner), await site.join(await enrol(site.community))
        agent = await site.join(agent_key, site.owner.attest(agent_key.pubkey))
        for client in (owner, bystander):
            await client.subscribe(
                "s", {"#h": [channel], "limit": 0}, {"kinds": [24200], "#p": [client.pubkey]}
            )
        typing = await agent.post(kinds.TYPING, [["h", channel]])
        tags = [["p", owner.pubkey], ["agent", agent.pubkey], ["frame", "telemetry"], ["h", channel]]
        frame = await agent.post(kinds.OBSERVER_FRAME, tags, agent_key.encrypt(owner.pubkey, "{}"))
        assert ids(await owner.delivered("s")) == ids([typing, frame])
        assert ids(await bystander.delivered("s")) == ids([typing])
        assert await owner.fetch({"ids": ids([typing, frame])}) == []


async def test_bad_frames_are_refused_with_a_reason_and_disturb_nobody(tmp_path):
    async with running_relay(tmp_path) as site:
        client, watcher = await site.join(site.owner), await site.join(site.owner)
        await watcher.subscribe("s", {"kinds": [1]})
        good = site.owner.sign(1, [], "good")
        deep = b"[" * 100_000 + b"]" * 100_000
        for frame in (
            *(b"", b"hello", b"{}", b"[]", b"[1]", b'["EVENT"]', b'["EVENT",7]', b'["NOPE"]', b'["REQ"]'),
            *(b'["REQ",1,{}]', b'["REQ","",{}]', b'["CLOSE"]', b'["REQ","\\ud800",{}]', b'["AUTH","text"]'),
            *(
                deep,
                b'["REQ","s",{"x":%b}]' % deep,
            ),
        ):
            client.socket.send(frame)
            verb, reason = await client.expect()
            assert (verb, reason[:17]) == ("NOTICE", "invalid message: "), frame[:40]
        for change in (
            *({"created_at": value} for value in (True, 1.5, -1, 2**70, "1")),
            *({"tags": value} for value in ([[]], [["t", 1]], None)),
            *(
                {"kind": 65536},
                {"content": "altered"},
                {"content": "\ud800"},
                {"sig": "0" * 128},
                {"sig": "z" * 128},
            ),
        ):
            client.socket.send(json.dumps(["EVENT", plain(good) | change]).encode())
            *verdict, reason = await client.expect()
            assert (verdict, reason[:8]) == (["OK", good.id, False], "invalid:"), change
        for filters in (
            [],
            [1],
            [{"kinds": 1}],
            [{"kinds": [True]}],
            [{"limit": -1}],
            [{"since": 2**70}],
            [{"#e": [1]}],
        ):
            assert (await client.fetch(*filters)).startswith("invalid: "), filters
        assert await client.offer(good) == [True, ""]
        assert await watcher.delivered("s") == [plain(good)]


async def test_the_limits_that_nip_11_states_are_the_ones_enforced(tmp_path):
    async with running_relay(tmp_path) as site:
        stated = (await site.http.get("/info")).json()["limitation"]
        client, notes = await site.join(site.owner), {"kinds": [1]}
        for n in range(stated["max_limit"] + 1):
            client.send("EVENT", site.owner.sign(1, [], str(n)))
        await client.post(2)
        client.unclaimed.clear()
        assert len(await client.fetch(notes | {"limit": 10**6})) == stated["max_limit"]
        assert len(await site.query(site.owner, notes)) == stated["default_limit"]
        none = {"kinds": [3]}
        for name, filters in {
            "max_filters": lambda n: [none] * n,
            "max_filter_values": lambda n: [none | {"#t": list(map(str, range(n - 1)))}],
            "max_search_length": lambda n: [none | {"search": "x" * n}],
        }.items():
            assert await client.fetch(*filters(stated[name])) == []
            assert (await client.fetch(*filters(stated[name] + 1))).startswith("invalid: ")
        for name, fields in {
            "max_content_length": lambda n: ([], "x" * n),
            "max_event_tags": lambda n: ([["zz"]] * n, ""),
        }.items():
            await client.post(4, *fields(stated[name]))
            assert not (await client.offer(site.owner.sign(4, *fields(stated[name] + 1))))[0]
        longest = "s" * stated["max_subid_length"]
        client.send("REQ", longest + "s", none)
        assert "subscription id" in (await client.expect("NOTICE"))[0]
        for n in range(stated["max_subscriptions"] - 1):
            client.send("REQ", str(n), none)
        assert await client.subscribe(longest, none) == await client.subscribe(longest, none) == []
        assert await client.fetch(none) == "error: too many subscriptions"
        client.socket.send(b'["COUNT","big",{"kinds":[3]}]'.ljust(stated["max_message_length"]))
        assert await client.expect("COUNT", "big") == [{"count": 0}]
        client.socket.send(b" " * (stated["max_message_length"] + 1))
        assert "exceeds" in (await client.expect("NOTICE"))[0]
        with pytest.raises(SocketClosed):
            await client.socket.receive()


@pytest.mark.parametrize("public", [True, False])
async def test_rate_limits_bind_a_key_on_a_public_listener_only(tmp_path, mock_clock, public):
    async with running_relay(tmp_path, public=public) as site:
        first, second = await site.join(site.owner), await site.join(site.owner)
        for n in range(50):
            await first.post(1, [], str(n))
        limited = "rate-limited: quota exceeded; retry in {}s"
        assert await second.count({"kinds": [2]}) == (limited.format(5) if public else 0)
        mock_clock.jump(5)
        for n in range(10):
            await second.post(2, [], str(n))
        assert await first.offer(site.owner.sign(4, [])) == (
            [False, limited.format(55)] if public else [True, ""]
        )
        response = await site.call(site.owner, "/events", site.owner.sign(6, []))
        assert response.status_code == (429 if public else 200)
        await (await site.join(await enrol(site.community))).post(1)


async def test_an_added_verb_serves_authenticated_sessions_and_its_tasks_end_with_the_socket(tmp_path):
    ended = trio.Event()

    async def echo(session, frame):
        async def later():
            try:
                await session.drained()
                session.send(encode([*frame, session.pubkey, session.community.id]))
                await trio.sleep_forever()
            finally:
                ended.set()

        if len(frame) != 2:
            raise BuzzError("invalid: one item")
        session.spawn(later)

    async with running_relay(tmp_path) as site:
        site.relay.verbs["ECHO"] = echo
        site.relay.extra_nips.add(77)
        assert 77 in (await site.http.get("/info")).json()["supported_nips"]
        client = await site.open(site.owner)
        client.send("ECHO", 1)
        assert await client.expect("NOTICE") == ["auth-required: not authenticated"]
        await client.authenticate()
        client.send("ECHO")
        assert await client.expect("NOTICE") == ["invalid: one item"]
        client.send("ECHO", 1)
        assert await client.expect("ECHO") == [1, site.owner.pubkey, site.community.id]
        client.socket.abort()
        await ended.wait()


async def test_a_gift_wrap_may_be_backdated_by_two_days(tmp_path):
    async with running_relay(tmp_path) as site:
        client, now = await site.join(site.owner), int(time.time())
        for kind, hours, is_taken in ((1059, 48, True), (1059, 49, False), (1059, -1, False), (1, 1, False)):
            event = site.owner.sign(kind, [["p", site.owner.pubkey]], "", now - hours * 3600)
            assert (await client.offer(event))[0] == is_taken
