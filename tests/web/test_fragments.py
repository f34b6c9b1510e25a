"""States of the chat pages that need no browser to see."""

import json
import re
import time
from functools import partial
from html import unescape

import trio
from starlette.requests import Request

from buzznode.agents import approvals
from buzznode.agents.activity import Transcript
from buzznode.agents.life.pictures import set_picture
from buzznode.chat.member import Member
from buzznode.community.replication import replicate
from buzznode.nostr import kinds
from buzznode.nostr.threads import reply_tags
from buzznode.store.entry import Origin
from buzznode.web.pages import answer, route_for
from buzznode.web.views import notices
from tests.support.community import picture
from tests.support.hosted_buzz import hosted_buzz
from tests.support.node import on_request, reply
from tests.support.ui_scene import add_person
from tests.sync.hosted.scene import Scene


async def get(node, url, status=200):
    path, _, query = url.partition("?")
    scope = {"type": "http", "method": "GET", "path": path, "headers": []}
    scope["query_string"] = f"community={node.community.id}&{query}".encode()
    response = await answer(node.services, Request(scope), route_for(Request(scope)))
    assert response.status_code == status, response.body
    return unescape(response.body.decode())


async def test_a_message_shows_whether_a_hosted_relay_has_it(tmp_path):
    async with hosted_buzz() as buzz, (scene := Scene(buzz, tmp_path)).node() as node:
        await node.send("too late")
        assert "waiting for the relay" in await get(node, "/chat/general")
        buzz.write(scene.grace, 9002, [["h", scene.general], ["archived", "true"]])
        await node.sync()
        shown = await get(node, f"/chat/{scene.general}")
        assert "invalid: channel is archived" in shown
        assert 'data-op="outbox.retry"' in shown
        assert "composer" not in shown


async def test_a_long_thread_is_paged_and_reaches_back_to_a_wanted_reply(node):
    mira, root = await add_person(node, "Mira"), await node.send("the root")
    tags, start = [["h", node.general], *reply_tags(root)], node.community.founding.created_at
    replies = [mira.sign(kinds.MESSAGE, tags, f"needle {n}.", start - 200 + n) for n in range(120)]
    await replicate(node.community, replies, Origin.SYNCED)
    shown = await get(node, f"/threads/{root}")
    assert shown.index("the root") < shown.index("Show earlier replies") < shown.index("needle 20.")
    assert "needle 19." not in shown
    assert "needle 3." in await get(node, f"/threads/{root}?at={replies[3].id}")
    assert "count=60" in await get(node, "/search/results?q=needle")
    assert (await get(node, "/search/results?q=needle&count=240")).count("<mark>") == 120
    await node.call("message.delete", message=root)
    assert "The first message was deleted" in await get(node, f"/threads/{root}")


async def test_the_inbox_offers_to_resume_an_expired_request_and_to_enable_attention(node, monkeypatch):
    monkeypatch.setattr(approvals, "APPROVAL_SECONDS", 0)
    arguments = {"id": "a", "instructions": "Watch.", "expected_state": "object-v1:absent"}
    watch = on_request("watch", {"tool": "interest_set", "args": arguments}, reply())
    await node.add_agent("Scout", watch, on_request("run", {"run": ["true"]}, denied=[reply()]))
    await node.ask("@Scout run")
    await node.ask("@Scout watch")
    shown = await get(node, "/inbox")
    assert "Approve and resume" in shown
    assert "Enable and retry" in shown


async def test_an_approval_shows_a_command_s_other_arguments(node):
    await node.add_agent("Scout", on_request("run", {"run": ["true"]}))
    await node.send("@Scout run")
    (request,) = await node.until(node.runner.approvals.waiting)
    assert (await get(node, "/inbox")).count("<pre") == 1
    request.detail = '{"command": "true", "run_in_background": true}'
    assert "run_in_background" in await get(node, "/inbox")


async def test_a_transcript_shows_a_plan_and_takes_any_shape_of_tool_call(node):
    await node.add_agent("Planner", on_request("go", reply()))
    (wake,) = node.wakes(await node.ask("@Planner go"))
    transcript = Transcript(node.runner.activity.transcript(wake.turn).record)
    transcript.observe({"sessionUpdate": "plan", "entries": [{"content": "Weigh", "status": "completed"}, 7]})
    transcript.observe({"sessionUpdate": "tool_call", "title": 345, "kind": [], "content": "odd"})
    for piece in ("Ran 1 ", "test"):
        printed = {"terminal_output_delta": {"data": piece}}
        transcript.observe({"sessionUpdate": "tool_call_update", "toolCallId": "a", "_meta": printed})
    node.runner.activity.running[wake.turn] = transcript
    shown = await get(node, f"/turns/{wake.turn}")
    assert "Done:</span> Weigh" in shown
    assert ">345<" in shown
    assert ">Ran 1 test<" in shown


async def test_only_a_stored_picture_is_shown(node):
    mira = await add_person(node, "Mira")
    await mira.update_profile(picture="https://pictures.example/mira.png")
    assert "<img" not in await get(node, f"/people/{mira.pubkey}")
    await set_picture(mira, picture("PNG"))
    assert f'<img src="/pictures/{mira.pubkey}/' in await get(node, f"/people/{mira.pubkey}")


async def test_the_audit_page_goes_back_through_each_act_once(node):
    mira, now = await add_person(node, "Mira", channel=None), int(time.time())
    said = [
        mira.sign(kinds.MESSAGE, [["h", node.general]], f"act {n}.", now - 99 + n // 7) for n in range(320)
    ]
    await replicate(node.community, said, Origin.SYNCED)
    seen, older = [], [f"/settings/audit?member={mira.pubkey}"]
    while older:
        shown = await get(node, older[0])
        seen += re.findall(r"act (\d+)\.", shown)
        older = re.findall(r'href="([^"]*&seq=\d+)"', shown)
    assert sorted(map(int, seen)) == list(range(320))
    assert [int(n) // 7 for n in seen] == [n // 7 for n in reversed(range(320))]
    assert "Nothing in these days" in await get(node, "/settings/audit?since=2030-01-02&until=2030-01-01")


async def test_a_wrong_address_is_refused_in_words(node):
    for url, words in (
        ("/chat/absent", "no channel is called"),
        ("/chat/general/stretch?after=x", "not a position"),
        ("/threads/x", "has not reached this node"),
        ("/turns/x", "not valid"),
        ("/messages/x", "no message has"),
    ):
        assert words in await get(node, url, 400)


async def test_two_tabs_whose_attempts_overlap_store_one_message(node):
    send = partial(node.call, "compose.send", channel="general", text="once", nonce="overlapping")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(send)
        for _ in range(2):
            nursery.start_soon(partial(send, tried_at=int(time.time())))
    await send()  # the first attempt can also be the last to arrive
    assert await node.texts() == ["once"]


async def test_a_notice_with_no_target_is_about_its_actor(node):
    left = json.dumps({"type": "member_left", "actor": node.owner.pubkey})
    event = node.community.relay.sign(kinds.SYSTEM_MESSAGE, [["h", node.general]], left)
    assert notices._words(Member(node.community, node.owner), event) == "Ada left"
