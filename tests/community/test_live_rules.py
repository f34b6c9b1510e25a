"""What the relay answers to one live event, in Buzz's words."""

import time
from base64 import b64encode

import pytest

from tests.community.scene import scene_in

NOT_A_MEMBER = "no restricted: not a channel member"
NOT_AUTHORIZED = "no invalid: actor not authorized"
READ_ONLY = "no restricted: only members can post in this channel"
ARCHIVED = "no invalid: channel is archived"
LAST_OWNER = "no invalid: cannot remove the last owner"
NOT_EDITABLE = "no invalid: edit target not found or not editable by you"
NOT_DELETABLE = "no invalid: deletion target not found or not deletable by you"
NO_PARENT = "no invalid: reply parent not found"
NO_BANS = "no restricted: this relay has no bans or timeouts; remove the member instead"
INVALID = "no invalid: *"
SEALED = b64encode(b"\2" + bytes(98)).decode()
DIFF = "h=plans repo=https://example.org/r commit=0123abc"

#: Rows of the expected answer, the author, the kind, the tags and the content. Those of a table run in order.
TABLES = {
    "posting": [
        ("", "outsider", 9, "h=lobby"),
        (NOT_A_MEMBER, "outsider", 9, "h=plans"),
        (NOT_A_MEMBER, "founder", 9, "h=plans"),
        (NOT_A_MEMBER, "member", 9, "h=nowhere"),
        ("no restricted: not a relay member", "stranger", 9, "h=lobby"),
        (READ_ONLY, "guest", 9, "h=lobby"),
        (READ_ONLY, "outsider", 9, "h=news"),
        (READ_ONLY, "guest", 20002, "h=plans"),
        ("", "agent", 20002, "h=plans"),
        (ARCHIVED, "creator", 9, "h=old"),
        ("no invalid: channel-scoped events must include an h tag", "member", 9),
        (INVALID, "member", 9, "h=lobby h=plans"),
        (INVALID, "member", 9, "h=lobby", "x" * (256 * 1024 + 1)),
        ("", "member", 40008, DIFF, "x" * 61440),
        (INVALID, "member", 40008, DIFF, "x" * 61441),
        (INVALID, "member", 40008, "h=plans repo=git@example.org commit=0123abc"),
        (INVALID, "member", 40008, "h=plans repo=https://example.org/r commit=012"),
    ],
    "bans and timeouts": [(NO_BANS, "founder", kind, "p=member") for kind in range(9040, 9045)],
    "threads": [
        ("", "admin", 9, "h=plans e=post,,root e=reply,,reply"),
        ("", "admin", 9, "h=plans e=nothing,,root"),
        (NO_PARENT, "admin", 9, "h=plans e=nothing,,reply"),
        (NO_PARENT, "admin", 9, "h=lobby e=post,,reply"),
        ("no invalid: root tag does not match thread ancestry", "admin", 9, "h=plans e=reply,,reply"),
        ("", "member", 5, "e=post"),
        ("", "admin", 9, "h=plans e=post,,reply"),
    ],
    "edits and deletions": [
        ("", "agent", 40003, "h=plans e=reply"),
        ("", "member", 40003, "h=plans e=reply"),
        (NOT_EDITABLE, "agent", 40003, "h=plans e=post"),
        (NOT_EDITABLE, "creator", 40003, "h=plans e=post"),
        (NOT_EDITABLE, "member", 40003, "h=lobby e=post"),
        (NOT_DELETABLE, "creator", 5, "e=post"),
        (NOT_DELETABLE, "outsider", 5, "e=post"),
        (NOT_DELETABLE, "member", 5, "e=nothing"),
        (NOT_DELETABLE, "member", 5, "a=nonsense"),
        (INVALID, "member", 5, "a="),
        (INVALID, "member", 5, "e=post e=reply"),
        (NOT_DELETABLE, "agent", 9005, "h=plans e=post"),
        (NOT_DELETABLE, "member", 9005, "h=plans e=post public_reason=spam"),
        (NOT_DELETABLE, "admin", 9005, "h=lobby e=post"),
        ("", "admin", 9005, "h=plans e=post public_reason=spam"),
        ("", "member", 9005, "h=plans e=reply"),
        (NOT_EDITABLE, "agent", 40003, "h=plans e=reply"),
    ],
    "reactions and votes": [
        ("", "admin", 7, "e=nothing e=post"),
        ("no duplicate: reaction already exists", "admin", 7, "e=post", "+"),
        ("", "admin", 7, "e=post h=plans", "🐝"),
        ("no invalid: reaction target event not found", "outsider", 7, "e=post"),
        ("no invalid: reaction target event not found", "member", 7, "e=post h=lobby"),
        (READ_ONLY, "guest", 7, "e=post"),
        (INVALID, "admin", 7, "e=post", "x" * 65),
        ("", "outsider", 45002, "h=lobby e=question", "-"),
        (INVALID, "outsider", 45002, "h=lobby e=question", "?"),
        (INVALID, "member", 45002, "h=plans e=post", "+"),
        ("", "outsider", 45003, "h=lobby e=question,,reply"),
    ],
    "canvases": [
        ("", "member", 40100, "h=plans expected-revision=none"),
        ("no conflict: canvas changed since it was loaded", "admin", 40100, "h=plans expected-revision=none"),
        ("", "admin", 40100, "h=plans"),
    ],
    "creating and editing": [
        ("no invalid: channel name is required", "member", 9007, "h=nowhere name=##"),
        ('no invalid: an open channel named "OLD" already exists', "member", 9007, "h=nowhere name=#OLD"),
        ("no duplicate: channel already exists", "member", 9007, "h=plans name=mine"),
        (INVALID, "member", 9007, "h=00000000-0000-8000-8000-000000000000 name=mine"),
        (INVALID, "member", 9007, "h=nowhere name=mine channel_type=dm"),
        (INVALID, "member", 9007, "h=nowhere name=mine t=forum"),
        ("no invalid: channel not found", "member", 9002, "h=nowhere topic=x"),
        ("", "agent", 9007, "h=nowhere name=plans"),
        ("", "member", 9002, "h=nowhere about=mine"),
        ("", "member", 9002, "h=plans topic=x purpose=y"),
        (NOT_AUTHORIZED, "guest", 9002, "h=plans topic=x"),
        (NOT_AUTHORIZED, "member", 9002, "h=plans topic=x name=y"),
        (
            'no invalid: an open channel named "plans" already exists',
            "admin",
            9002,
            "h=plans visibility=open",
        ),
        (INVALID, "admin", 9002, "h=plans ttl=0"),
        (ARCHIVED, "admin", 9002, "h=old topic=x"),
        ("", "guest", 9022, "h=old"),
        ("", "admin", 9002, "h=old archived=false"),
        (NOT_AUTHORIZED, "admin", 9008, "h=plans"),
        ("", "member", 9008, "h=nowhere"),
        ("no duplicate: channel already exists", "member", 9007, "h=nowhere name=again"),
        (NOT_A_MEMBER, "agent", 9, "h=nowhere"),
    ],
    "membership": [
        ("no restricted: channel is private", "outsider", 9021, "h=plans"),
        (NOT_A_MEMBER, "outsider", 9000, "h=plans p=outsider"),
        (NOT_A_MEMBER, "outsider", 9022, "h=lobby"),
        (NOT_AUTHORIZED, "guest", 9000, "h=plans p=outsider"),
        (NOT_AUTHORIZED, "member", 9000, "h=plans p=outsider role=admin"),
        (NOT_AUTHORIZED, "member", 9000, "h=plans p=guest role=member"),
        (NOT_AUTHORIZED, "member", 9000, "h=lobby p=outsider role=guest"),
        (NOT_AUTHORIZED, "admin", 9000, "h=plans p=member role=owner"),
        (NOT_AUTHORIZED, "admin", 9001, "h=plans p=creator"),
        (NOT_AUTHORIZED, "member", 9001, "h=plans p=guest"),
        (LAST_OWNER, "creator", 9022, "h=plans"),
        (LAST_OWNER, "creator", 9001, "h=plans p=creator"),
        (LAST_OWNER, "creator", 9000, "h=plans p=creator role=member"),
        ("", "outsider", 9000, "h=news p=outsider role=bot"),
        (READ_ONLY, "outsider", 9, "h=news"),
        ('members: {"added":*', "member", 9000, "h=plans p=outsider p=admin p=guest,member"),
        ("", "outsider", 9, "h=plans"),
        ("", "member", 9001, "h=plans p=agent"),
        ("", "agent", 10100, "", '{"channel_add_policy":"owner_only"}'),
        ("no restricted: *", "admin", 9000, "h=plans p=agent"),
        ("", "member", 9000, "h=plans p=agent"),
        ("", "creator", 9000, "h=plans p=admin role=owner"),
        ("", "creator", 9022, "h=plans"),
    ],
    "the roster": [
        (NOT_AUTHORIZED, "member", 9030, "p=stranger"),
        (NOT_AUTHORIZED, "boss", 9030, "p=stranger role=admin"),
        (NOT_AUTHORIZED, "boss", 9032, "p=member role=admin"),
        (INVALID, "boss", 9031, "p=founder"),
        (INVALID, "founder", 28936, "-"),
        ("", "boss", 9030, "p=stranger"),
        ("", "stranger", 28936, "-"),
        ("no restricted: not a relay member", "stranger", 9, "h=lobby"),
        (NOT_AUTHORIZED, "outsider", 9035, "- p=agent"),
        (INVALID, "member", 9035, "p=agent"),
        (INVALID, "member", 9035, "- p=agent replaced-by=agent"),
        ("", "member", 9035, "- p=agent"),
        ("", "agent", 9036, "- p=agent"),
        ("", "boss", 9031, "p=member"),
        ("no restricted: not a relay member", "agent", 9, "h=plans"),
    ],
    "agents": [
        ("no invalid: kind:0 content must be valid JSON", "member", 0, "", "{"),
        ("", "agent", 30174, "d=nothing p=member", SEALED),
        (INVALID, "agent", 30174, "d=core p=member", SEALED),
        (INVALID, "agent", 30174, "d=nothing p=member", "plain"),
        ("", "member", 30175, "d=helper shared=true", "{}"),
        (INVALID, "member", 30175, "d=Helper", "{}"),
        (INVALID, "member", 30175, "d=helper shared=false", "{}"),
        ("", "agent", 24200, "p=member agent=agent frame=telemetry", SEALED),
        ("", "member", 24200, "p=agent agent=agent frame=control", SEALED),
        ("", "agent", 24200, "p=member agent=agent frame=novel", SEALED),
        ("", "member", 24200, "p=agent agent=agent frame=novel", SEALED),
        ("no restricted: *", "admin", 24200, "p=agent agent=agent frame=control", SEALED),
        ("no restricted: *", "agent", 24200, "p=admin agent=agent frame=telemetry", SEALED),
        ("", "agent", 44200, "p=member agent=agent", SEALED),
        ("no restricted: *", "agent", 44200, "p=admin agent=agent", SEALED),
    ],
    "reserved kinds": [
        *(
            ("no restricted: relay-only kind", "founder", k)
            for k in (13534, 30622, 39000, 39005, 40099, 40902)
        ),
        ("no invalid: membership notifications are relay-signed only", "founder", 44100),
        ("no restricted: *", "founder", 47001),
        (INVALID, "founder", 22242),
    ],
}


@pytest.mark.parametrize("table", TABLES)
async def test_answers(tmp_path, table):
    async with scene_in(tmp_path) as scene:
        for expected, *event in TABLES[table]:
            answer = await scene.answer(*event)
            matches = answer.startswith(expected[:-1]) if expected.endswith("*") else answer == expected
            assert matches, (event[:3], answer)


async def test_each_kind_has_its_window_of_time(tmp_path, wall_clock):
    async with scene_in(tmp_path) as scene:
        for author, kind, tags, content, limit in (
            ("member", 9, "h=lobby", "", -900),
            ("member", 9, "h=lobby", "", 900),
            ("member", 40100, "h=lobby", "", 300),
            ("founder", 9030, "p=stranger", "", -120),
            ("agent", 24200, "p=member agent=agent frame=telemetry", SEALED, -300),
        ):
            edge = time.time() + limit
            assert await scene.answer(author, kind, tags, content, edge) == ""
            refusal = await scene.answer(author, kind, tags, content, edge + limit // abs(limit))
            assert refusal == "no invalid: event timestamp too far from server time"


async def test_a_thread_is_at_most_100_deep(tmp_path):
    async with scene_in(tmp_path) as scene:
        for _ in range(99):
            scene["reply"] = await scene.do("member", 9, "h=plans e=post,,root e=reply,,reply")
        answer = await scene.answer("member", 9, "h=plans e=post,,root e=reply,,reply")
        assert answer == "no invalid: thread depth limit exceeded"


async def test_a_repeat_is_a_duplicate(tmp_path):
    async with scene_in(tmp_path) as scene:
        for answer, *event in (
            ("duplicate:", "member", 9, "h=lobby"),
            ("duplicate:", "member", 7, "e=post"),
            ("duplicate:", "member", 5, "e=post"),
            ("duplicate:", "member", 0, "", "{}"),
            ("duplicate:", "member", 40100, "h=plans expected-revision=none"),
            ("duplicate:", "member", 9022, "h=plans"),
            ("duplicate: already processed", "member", 41010, "p=admin"),
        ):
            signed = scene.sign(*event)
            await scene.community.publish(signed)
            head = scene.community.log.head
            assert (await scene.community.publish(signed), scene.community.log.head) == (answer, head)
