import json
import time

import trio.testing

from buzznode.custody.signer import Signer
from buzznode.nostr import kinds
from buzznode.nostr.event import encode, parse_event, verify
from buzznode.nostr.threads import reply_tags
from buzznode.relay.limits import MAX_BODY_BYTES
from buzznode.relay.presence import LAPSE_SECONDS
from tests.support.community import create_channel, enrol, publish
from tests.support.relay_client import ids, plain, running_relay


def answer(response):
    return response.status_code, response.json()


async def test_a_request_needs_its_own_unused_signature_from_a_member(tmp_path):
    async with running_relay(tmp_path) as site:
        body = b'[{"kinds":[1]}]'
        signed = site.authorization(site.owner, "/count", body)

        async def post(headers, path="/count", content=body):
            return answer(await site.http.post(path, content=content, headers=headers))

        assert await post({"x-pubkey": site.owner.pubkey}) == (401, {"error": "missing Nostr auth"})
        assert (await post(signed, "/query"))[0] == (await post(signed, content=b"[]"))[0] == 401
        assert await post(signed) == (200, {"count": 0})
        assert await post(signed) == (401, {"error": "NIP-98: replay detected"})
        status, refusal = await post(site.authorization(Signer(), "/count", body))
        assert (status, refusal["error"]) == (403, "relay_membership_required")


async def test_an_agent_shows_its_attestation_once(tmp_path):
    async with running_relay(tmp_path) as site:
        agent = Signer()
        attested = {"x-auth-tag": json.dumps(site.owner.attest(agent.pubkey))}
        for headers, status in (({}, 403), ({"x-auth-tag": "{"}, 401), (attested, 200), ({}, 200)):
            assert (await site.call(agent, "/query", [], headers)).status_code == status


async def test_events_are_answered_with_buzzs_statuses(tmp_path):
    async with running_relay(tmp_path) as site:
        me, h = site.owner, ["h", await create_channel(site.community, site.owner, "c")]
        message = me.sign(9, [h])
        await publish(site.community, me, kinds.CANVAS, [h], "first")
        for event, accepted, text in (
            (message, True, ""),
            (message, True, "duplicate:"),
            (me.sign(kinds.TYPING, [h]), True, ""),
            (me.sign(7, [["e", message.id]], "+"), True, ""),
            (me.sign(7, [["e", message.id]], ""), False, "duplicate: reaction already exists"),
        ):
            expected = {"event_id": event.id, "accepted": accepted, "message": text}
            assert answer(await site.call(me, "/events", event)) == (200, expected)
        for event, status, text in (
            (me.sign(9, []), 400, "invalid: channel-scoped events must include an h tag"),
            (me.sign(20001, []), 400, "invalid: kind 20001 is only accepted via WebSocket"),
            (me.sign(1059, []), 400, "invalid: kind 1059 is only accepted via WebSocket"),
            (Signer().sign(1, []), 403, "invalid: event pubkey does not match authenticated identity"),
            (
                me.sign(40100, [h, ["expected-revision", "none"]]),
                409,
                "conflict: canvas changed since it was loaded",
            ),
        ):
            assert answer(await site.call(me, "/events", event)) == (status, {"error": text})


async def test_bad_bodies_are_refused_with_a_reason(tmp_path):
    async with running_relay(tmp_path) as site:
        bodies = [b"", b"\xff", b"{}", b"[1]", b"[" * 100_000, b'[{"kinds":[1],"search":"\\ud800"}]']
        for path in ("/events", "/query", "/count"):
            for body in bodies:
                status, refusal = answer(await site.call(site.owner, path, body))
                assert (status, refusal["error"][:8]) == (400, "invalid:"), (path, body[:40])
        for extra in (
            *({"before_id": "0" * 64}, {"until": 1, "before_id": "x"}, {"page": "1"}, {"page": 2**62}),
            *({"top_level": True}, {"top_level": True, "#h": ["a"], "until": 1}, {"feed_types": "mentions"}),
        ):
            assert (await site.call(site.owner, "/query", [{"kinds": [1], **extra}])).status_code == 400, (
                extra
            )
        assert (await site.call(site.owner, "/query", b"[]".ljust(MAX_BODY_BYTES))).status_code == 200
        assert (await site.call(site.owner, "/query", b"[]".ljust(MAX_BODY_BYTES + 1))).status_code == 413


async def test_cursors_and_pages_cross_a_crowded_second(tmp_path):
    async with running_relay(tmp_path) as site:
        client, now = await site.join(site.owner), int(time.time())
        notes = [await client.post(1, [], f"note {n}", now - n // 7) for n in range(10)]
        expected = ids(sorted(notes, key=lambda event: (-event.created_at, event.id)))
        wanted, found, cursor = {"kinds": [1], "limit": 3}, [], {}
        while page := await site.query(site.owner, wanted | cursor):
            found += page
            cursor = {"until": page[-1]["created_at"], "before_id": page[-1]["id"]}
        assert ids(found) == expected
        assert ids(await site.query(site.owner, *(wanted | {"page": n} for n in range(1, 6)))) == expected
        search = wanted | {"search": "no", "search_mode": "prefix", "search_sort": "newest", "page": 2}
        assert ids(await site.query(site.owner, search)) == expected[3:6]
        assert (await site.call(site.owner, "/count", [wanted, wanted])).json() == {"count": 20}


async def test_threads_feeds_and_windows(tmp_path):
    async with running_relay(tmp_path) as site:
        me, other = site.owner, await enrol(site.community)
        channel = await create_channel(site.community, me, "c")
        ages = iter(range(100, 0, -2))

        async def post(author, kind, *tags):
            return await publish(site.community, author, kind, [["h", channel], *tags], age=next(ages))

        oldest, root = await post(me, 9), await post(me, 9)
        direct = await post(other, 9, *reply_tags(root.id), ["p", me.pubkey])
        deep = await post(me, 9, *reply_tags(root.id, direct.id))
        broadcast = await post(other, 9, *reply_tags(root.id), ["broadcast", "1"])
        edit, undone = await post(me, kinds.EDIT, ["e", root.id]), await post(me, 7, ["e", oldest.id])
        reminder = await post(other, kinds.REMINDER, ["p", me.pubkey])

        thread = {"kinds": [9], "#e": [root.id], "depth_limit": 5}
        assert await site.query(me, thread) == list(map(plain, [direct, deep, broadcast]))
        assert ids(await site.query(me, thread | {"depth_limit": 1})) == ids([direct, broadcast])
        cursor = {"thread_cursor": direct.created_at, "thread_cursor_id": direct.id, "limit": 1}
        assert ids(await site.query(me, thread | cursor)) == [deep.id]

        feed = {
            "#p": [me.pubkey],
            "feed_types": ["mentions", "needs_action", "unknown", "activity"],
            "limit": 4,
        }
        assert ids(await site.query(me, feed)) == ids([direct, reminder, broadcast, deep])

        window = {"kinds": [9], "#h": [channel], "top_level": True, "limit": 2}
        window |= {"include_aux": True, "include_summaries": True}
        *events, summary, bounds = await site.query(me, window)
        assert ids(events) == ids([broadcast, root, edit])
        for overlay in (summary, bounds):
            verify(parse_event(encode(overlay)))
            assert overlay["pubkey"] == site.community.relay.pubkey
        assert (summary["kind"], summary["tags"]) == (39005, [["e", root.id], ["d", root.id], ["h", channel]])
        assert json.loads(summary["content"]) == {
            "reply_count": 2,
            "descendant_count": 3,
            "last_reply_at": broadcast.created_at,
            "participants": [other.pubkey, me.pubkey],
        }
        assert (bounds["kind"], bounds["tags"]) == (39006, [["d", f"{channel}:head"], ["h", channel]])
        next_cursor = {"created_at": root.created_at, "id": root.id}
        assert json.loads(bounds["content"]) == {"has_more": True, "next_cursor": next_cursor}
        *events, bounds = await site.query(me, window | {"until": root.created_at, "before_id": root.id})
        assert ids(events) == ids([oldest, undone])
        assert bounds["tags"][0] == ["d", f"{channel}:{root.created_at}:{root.id}"]
        assert json.loads(bounds["content"]) == {"has_more": False, "next_cursor": None}


async def test_presence_lapses_with_time_or_the_last_socket(tmp_path, mock_clock):
    async with running_relay(tmp_path) as site:
        member = await enrol(site.community)

        async def present():
            found = await site.query(
                site.owner, {"kinds": [20001], "authors": [member.pubkey, site.owner.pubkey]}
            )
            assert all(event["pubkey"] == site.community.relay.pubkey for event in found)
            return [(event["tags"], event["content"]) for event in found]

        await publish(site.community, member, kinds.PRESENCE, [["status", "away"]], "away")
        mock_clock.jump(LAPSE_SECONDS + 1)
        first, second = await site.join(member), await site.join(member)
        assert await present() == []
        await first.post(kinds.PRESENCE, [["status", "online"]], "online")
        for client, left in ((first, [([["p", member.pubkey]], "online")]), (second, [])):
            client.socket.abort()
            await trio.testing.wait_all_tasks_blocked(0.02)
            assert await present() == left


async def test_the_unsigned_header_cannot_make_one_member_the_owner_of_another(tmp_path):
    """Whoever is shown a member's proof, such as another media server, can add a header to it."""
    async with running_relay(tmp_path) as site:
        member, claimant = await enrol(site.community), await enrol(site.community)
        claim = {"x-auth-tag": encode(claimant.attest(member.pubkey)).decode()}
        response = await site.call(member, "/count", [], headers=claim)
        assert (response.status_code, site.community.state.owners) == (200, {})
