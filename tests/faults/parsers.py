"""Each parser of ours as a function of bytes, with samples to start from."""

import json
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import msgspec
import trio

from buzznode.agents.activity import Transcript
from buzznode.agents.rules import Rule, check_rules, first_match, parse_rules
from buzznode.agents.sharing.packs.format import FrontMatter, split_front_matter
from buzznode.agents.sharing.snapshot import read_snapshot
from buzznode.community.replication import replicate
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.harness.connection import Connection, _decode
from buzznode.harness.contract import SessionSpec
from buzznode.harness.session import AcpSession
from buzznode.harness.turn import Turn
from buzznode.harness.types import bundled_types
from buzznode.nostr import kinds
from buzznode.nostr.event import encode, parse_event
from buzznode.nostr.filter import parse_filter
from buzznode.nostr.itemset import ItemSet
from buzznode.nostr.negentropy import Initiator, Responder
from buzznode.relay import frames, framing
from buzznode.relay.session import Session
from buzznode.store.entry import Origin
from buzznode.store.mp4 import checked_video
from buzznode.sync.invites import Invite, read_invite
from buzznode.tasks import background
from tests.faults.targets import target

_TESTS = Path(__file__).parents[1]
_ITEMS = [(number // 3, f"{number * 7919:064x}"[::-1]) for number in range(200)]
_EVENT = Signer().sign(kinds.MESSAGE, [["h", "c"], ["t", "x"]], "hello")


class _Socket:
    """What a session writes to, which must be JSON."""

    def send(self, frame):
        json.loads(frame)

    async def drained(self):
        pass

    def __getattr__(self, name):
        return lambda *_, **__: None


_FILTERS = [
    {"kinds": [9, 7], "#h": ["$c"], "#e": ["$m"], "since": 1, "until": 2**32, "limit": 5, "before_id": "$m"},
    {"ids": ["$m"], "authors": ["$o"], "#p": ["$p"], "#d": [""]},
    {"kinds": [9], "search": 'hello "a b" -c hive*'},
]


@target(
    *(["REQ", "s", f] for f in _FILTERS), ["COUNT", "c", *_FILTERS[:2]], ["CLOSE", "s"], ["EVENT", _EVENT]
)
async def relay_frames(world, data):
    start, end = framing.payload_span(data, 0)
    if end <= len(data):
        framing.client_text(data, 0, start, end)
    session = Session(_Socket(), world.hub, "ws://127.0.0.1", {}, None)
    session.pubkey = world.member.pubkey
    await session._take(world.filled(data))
    for name in tuple(session._subscriptions):
        session._unsubscribe(name)


@target(*_FILTERS)
async def filters(world, data):
    parse_filter(frames.decode(data)).matches(_EVENT, None)


_IN_CHANNEL = [["h", "$c"], ["e", "$m", "", "reply"], ["p", "$a"], ["ms", "5"], ["hops", "1"]]


@target(
    *([kind, _IN_CHANNEL, "+"] for kind in sorted(kinds.CHANNEL_CONTENT | {kinds.REACTION, kinds.DELETION})),
    *(
        [kind, [["h", "$c"], ["p", "$a"], ["name", "x"], ["ttl", "9"], ["role", "guest"]], ""]
        for kind in kinds.COMMANDS
    ),
    *(
        [kind, [["d", "x"], ["p", "$a"], ["a", "30023:$p:x"]], '{"name": "x"}']
        for kind in (0, 5, 30023, 30177)
    ),
    [
        9,
        [
            ["h", "$c"],
            ["imeta", "url /media/$m.png", "m image/png", "x $m", "size 1"],
            ["auth", "$o", "", ""],
        ],
        "",
    ],
)
async def signed_events(world, data):
    """Past the signature, which a fuzzer cannot make: live, then from a peer, then read back."""
    try:
        kind, tags, content = msgspec.json.decode(world.filled(data), type=tuple[int, list[list[str]], str])
        live = parse_event(encode(world.member.sign(kind, tags, content)))
    except (ValueError, msgspec.DecodeError):
        return
    with suppress(BuzzError):
        await world.community.publish(live)
    await replicate(
        world.community, [world.member.sign(kind, tags, content, live.created_at - 1)], Origin.SYNCED
    )
    await world.node.texts(limit=3)
    await world.node.call("node.status")


@target(*(bytes.fromhex(Initiator(ItemSet(_ITEMS[start:])).open()) for start in (5, 190, 200)))
async def negentropy(world, data):
    items = ItemSet(_ITEMS)
    with suppress(BuzzError):
        Responder(items, since=2, frame_limit=4096).respond(data.hex())
    initiator = Initiator(items)
    initiator.open()
    initiator.advance(data.hex())


def _update(kind, /, **fields):
    return {"method": "session/update", "params": {"update": {"sessionUpdate": kind, **fields}}}


_DIFF = {"type": "diff", "path": "/a", "oldText": "a", "newText": "b"}
_CALL = {"toolCallId": "1", "title": "t", "kind": "edit", "content": [_DIFF], "locations": [{"path": "a"}]}
_CALL |= {"rawInput": {"command": ["ls"], "cwd": "/"}, "_meta": {"claudeCode": {"toolName": "Bash"}}}
_OPTION = {"id": "m", "category": "model", "currentValue": "a", "options": [{"value": "a", "name": "A"}]}
_USAGE = {"inputTokens": 1, "outputTokens": 2, "cachedReadTokens": 3, "totalTokens": 6}


@target(
    _update("agent_message_chunk", content={"type": "text", "text": "hi"}),
    _update("tool_call", **_CALL),
    _update("tool_call_update", status="completed", **_CALL),
    _update("usage_update", used=1, size=2, cost={"amount": 0.5, "currency": "USD"}),
    _update("config_option_update", configOptions=[_OPTION]),
    _update("current_mode_update", currentModeId="ask"),
    _update("available_commands_update", availableCommands=[{"name": "compact"}]),
    {
        "id": 9,
        "method": "session/request_permission",
        "params": {"toolCall": _CALL, "options": [{"kind": "allow_once"}]},
    },
    {"id": 1, "result": {"stopReason": "end_turn", "usage": _USAGE, "_meta": {"quota": {}}}},
    {"id": 1, "error": {"code": -32603, "message": "m", "data": {"details": "d"}}},
)
async def acp_lines(world, data):
    """As a line in the middle of a turn, for each type of agent."""

    async def permit(action):
        return bool(encode(action.title))

    for kind in bundled_types() if _decode(bytearray(data)) else ():
        folder = world.node.folder
        spec = SessionSpec(
            type=kind.key, cwd=folder, state_dir=folder, system_prompt="", mcp_url="", mcp_token="t"
        )
        transcript = Transcript(SimpleNamespace(doing=""))
        connection = Connection(None)
        connection.serve = lambda handle: trio.sleep_forever()  # noqa: ASYNC105
        async with background() as nursery:
            listener = SimpleNamespace(on_update=transcript.observe, permit=permit)
            session = AcpSession(kind, kind.adapter(spec), connection, listener, nursery)
            turn = session._turn = Turn()
            session._live = turn.prompted = True
            reply = connection.start("session/prompt", {})
            connection._receive(bytearray(data), session._handle)
            await trio.lowlevel.checkpoint()
            encode(transcript.items)
            reply.arrived.set()
            with session._explained():
                result = session._conclude(turn, reply)
            msgspec.json.decode(encode(result), type=type(result))  # as the turn's record is, once saved


_EXPRESSION = 'str_contains(content, "a\\\\") && !(kind % 2 ^ 3 >= -1.5) || "x" + author == ""'


@target(
    _EXPRESSION.encode(),
    f"[[rules]]\nname = 'a'\nkinds = [9]\nchannels = ['c']\nfilter = '{_EXPRESSION}'".encode(),
)
async def rules(world, data):
    text = data.decode(errors="replace")
    found = parse_rules(text) if text.startswith("[") else (Rule("a", filter=text),)
    check_rules(found)
    first_match(found, _EVENT, "c", mentioned=True)


@target(
    *(_TESTS / "faults" / "format-1").glob("export.*"),
    encode(_EVENT) + b"\r\n" + encode(Signer().sign(kinds.CHANNEL_METADATA, [["d", "c"]])),
)
async def history_files(world, data):
    await world.node.call("db.import", path=str(world.file(data)))


@target(*(_TESTS / "life" / "samples").glob("*.agent.*"))
async def agent_files(world, data):
    read_snapshot(data)


@target(*(_TESTS / "life" / "samples").glob("**/*.persona.md"))
async def personas(world, data):
    split_front_matter(data.decode(errors="replace"), FrontMatter)


@target(_TESTS / "relay" / "videos" / "plain.mp4")
async def videos(world, data):
    checked_video(world.file(data))


@target(Invite("node", "wss://hive.example:1/c/x", _EVENT.pubkey, _EVENT).link.encode())
async def invites(world, data):
    read_invite(data.decode(errors="replace"))
