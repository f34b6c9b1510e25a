"""A relay that knows nothing of buzznode, with the limits and faults that real ones have."""

import json
from contextlib import asynccontextmanager, suppress

from trio_websocket import ConnectionClosed, serve_websocket

from buzznode.nostr.event import encode, parse_event, verify
from buzznode.nostr.filter import parse_filter
from buzznode.nostr.itemset import ItemSet
from buzznode.nostr.negentropy import Responder
from buzznode.tasks import background


class OrdinaryRelay:
    def __init__(self, negentropy=True, page=500, max_bytes=65536, auth=False):
        self.negentropy, self.page, self.max_bytes, self.auth = negentropy, page, max_bytes, auth
        self.events = {}
        self.heard = []  # every frame that any client sent
        self.loses = lambda event: False  # accepted, and not kept
        self.refuses = lambda event: None
        self._live = {}

    def matching(self, wanted):
        found = [event for event in self.events.values() if parse_filter(wanted).matches(event, None)]
        return sorted(found, key=lambda event: (-event.created_at, event.id))

    async def serve(self, request):
        socket, state = await request.accept(), {"key": None}
        try:
            with suppress(ConnectionClosed):
                if self.auth:
                    await socket.send_message('["AUTH","challenge"]')
                while True:
                    self.heard.append(text := await socket.get_message())
                    for answer in await self._answers(socket, state, *json.loads(text)):
                        await socket.send_message(encode(answer).decode())
        finally:
            self._live = {key: filters for key, filters in self._live.items() if key[0] is not socket}

    async def _answers(self, socket, state, verb, first, *rest):
        is_locked = self.auth and not state["key"]
        if verb == "AUTH":
            state["key"] = first["pubkey"]
            return [["OK", first["id"], True, ""]]
        if verb == "EVENT":
            problem = "auth-required: sign in" if is_locked else await self._store(first)
            return [["OK", first["id"], not problem, problem or ""]]
        if verb == "REQ":
            if is_locked or (self.auth and any(f.get("#p", [state["key"]]) != [state["key"]] for f in rest)):
                return [["CLOSED", first, "auth-required: sign in"]]
            self._live[socket, first] = [parse_filter(wanted) for wanted in rest]
            found = [e for f in rest for e in self.matching(f)[: min(f.get("limit", self.page), self.page)]]
            return [*(["EVENT", first, event] for event in found), ["EOSE", first]]
        if verb == "CLOSE":
            self._live.pop((socket, first), None)
            return []
        if self.negentropy is not True:
            return [["NOTICE", "unknown command"]] if self.negentropy is False else []
        if verb == "NEG-OPEN":
            state[first] = Responder(ItemSet((e.created_at, e.id) for e in self.matching(rest[0])))
        return [["NEG-MSG", first, state[first].respond(rest[-1])]] if rest else []

    async def _store(self, fields):
        event = parse_event(json.dumps(fields))
        verify(event)
        if len(encode(event)) > self.max_bytes:
            return "invalid: event too large"
        if problem := self.refuses(event):
            return problem
        if not self.loses(event):
            self.events[event.id] = event
            for (socket, name), filters in list(self._live.items()):
                if any(wanted.matches(event, None) for wanted in filters):
                    with suppress(ConnectionClosed):
                        await socket.send_message(encode(["EVENT", name, event]).decode())
        return None


@asynccontextmanager
async def ordinary_relay(**options):
    """`negentropy=None` is a relay that ignores NIP-77 in silence."""
    relay = OrdinaryRelay(**options)
    async with background() as nursery:
        server = await nursery.start(serve_websocket, relay.serve, "127.0.0.1", 0, None)
        relay.port, relay.url = server.port, f"ws://127.0.0.1:{server.port}"
        yield relay
