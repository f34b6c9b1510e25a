"""The HTTP bridge: `/events`, `/query` and `/count`, for callers who sign each request (NIP-98)."""

import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from typing import Any, NamedTuple

import trio
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from buzznode.community.community import Community
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.nostr.auth import HTTP_WINDOW_SECONDS, check_http_auth
from buzznode.nostr.event import parse_event
from buzznode.nostr.filter import Filter
from buzznode.relay import access, frames
from buzznode.relay.hub import Hub
from buzznode.relay.limits import MAX_BODY_BYTES
from buzznode.relay.lookups import look_up
from buzznode.relay.rates import RateLimited, Rates
from buzznode.relay.results import Body, runs
from buzznode.relay.streaming import ClosingResponse
from buzznode.store.database import ReadTimeout, StorageError

BODY_SECONDS = 60
_JSON = "application/json"

logger = logging.getLogger(__name__)


class _Call(NamedTuple):
    hub: Hub
    pubkey: str
    body: bytes
    rates: Rates | None


class _Replays:
    """The auth events that have been used, for as long as their dates would let them pass."""

    def __init__(self) -> None:
        self._used: set[str] = set()
        self._expiries: deque[tuple[float, str]] = deque()

    def use(self, event_id: str) -> None:
        now = time.time()
        while self._expiries and self._expiries[0][0] < now:
            self._used.remove(self._expiries.popleft()[1])
        if event_id in self._used:
            raise HTTPException(401, "NIP-98: replay detected")
        self._used.add(event_id)
        self._expiries.append((now + 2 * HTTP_WINDOW_SECONDS, event_id))


def routes(hub_of: Callable[[Request], Hub], rates: Rates) -> list[BaseRoute]:
    replays = _Replays()

    def route(path: str, answer: Callable[[_Call], Awaitable[Response]]) -> Route:
        async def endpoint(request: Request) -> Response:
            try:
                hub, body = hub_of(request), await _read_body(request)
                its_rates = rates if request.state.public else None
                pubkey = await _caller(request, body, hub.community, replays, its_rates)
                if its_rates:
                    its_rates.http_calls.spend(hub.community, pubkey)
                return await answer(_Call(hub, pubkey, body, its_rates))
            except Exception as error:
                return _error_response(error)

        return Route(path, endpoint, methods=["POST"])

    return [route("/events", _publish), route("/query", _query), route("/count", _count)]


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    try:
        with trio.fail_after(BODY_SECONDS):
            async with aclosing(request.stream()) as chunks:
                async for chunk in chunks:
                    body += chunk
                    if len(body) > MAX_BODY_BYTES:
                        raise HTTPException(413, f"the body exceeds {MAX_BODY_BYTES} bytes")
    except (ClientDisconnect, trio.TooSlowError):
        raise HTTPException(408, "the body stopped before its end") from None
    return bytes(body)


async def _caller(
    request: Request, body: bytes, community: Community, replays: _Replays, rates: Rates | None
) -> str:
    header = request.headers.get("authorization")
    try:
        proof = check_http_auth(header, request.method, str(request.url), body, time.time())
        attestation = access.header_attestation(request.headers)
    except Refused as refusal:
        raise HTTPException(401, str(refusal)) from None
    if rates:
        rates.spend_sign_in(community, proof, attestation)
    await access.admit(community, proof, attestation)
    replays.use(proof.id)  # only now, so that strangers cannot fill it
    return proof.pubkey


def _error_response(error: Exception) -> Response:
    text = str(error)
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code)
    if isinstance(error, ReadTimeout):
        return JSONResponse({"error": text}, 500)
    if isinstance(error, StorageError):
        return JSONResponse({"error": access.NOT_SAVED}, 500)
    if not isinstance(error, Refused):
        logger.error("a request to the bridge failed", exc_info=error)
        return JSONResponse({"error": access.INTERNAL_ERROR}, 500)
    if text == access.NOT_ADMITTED:
        return JSONResponse({"error": "relay_membership_required", "message": text}, 403)
    if isinstance(error, RateLimited):
        return JSONResponse({"error": text}, 429)
    status = 403 if text == access.NOT_THE_AUTHOR else 409 if text.startswith("conflict:") else 400
    return JSONResponse({"error": text}, status)


async def _publish(call: _Call) -> Response:
    event, community = parse_event(call.body), call.hub.community
    if event.kind == kinds.GIFT_WRAP or (kinds.is_ephemeral(event.kind) and event.kind != kinds.TYPING):
        raise Refused(f"invalid: kind {event.kind} is only accepted via WebSocket")
    access.check_author(event, call.pubkey)
    if call.rates:
        call.rates.spend_event(community, call.pubkey, event.kind)
    try:
        accepted, message = True, await community.publish(event)
    except Refused as refusal:
        accepted, message = False, str(refusal)
        if not message.startswith("duplicate:"):
            raise
    return JSONResponse({"event_id": event.id, "accepted": accepted, "message": message})


def _filters(call: _Call) -> list[tuple[Filter, Any]]:
    """Each filter, with the JSON that it came from."""
    values = frames.decode(call.body)
    if not isinstance(values, list):
        raise Refused("invalid: the body must be an array of filters")
    filters = access.bounded_filters(values) if values else []
    try:
        access.check_filters(filters, call.pubkey)
    except Refused as refusal:
        raise HTTPException(403, str(refusal)) from None
    return list(zip(filters, values, strict=True))


async def _count(call: _Call) -> Response:
    community = call.hub.community
    queries = [access.gated(community, call.pubkey, wanted) for wanted, _ in _filters(call)]
    return JSONResponse({"count": sum([await community.log.count([query]) for query in queries])})


async def _query(call: _Call) -> Response:
    bodies: list[Body] = []
    for wanted, fields in _filters(call):
        bodies += await look_up(call.hub, call.pubkey, wanted, fields)
    small = [body for body in bodies if isinstance(body, bytes)]
    if len(small) == len(bodies):
        return Response(b"[%b]" % b",".join(small), media_type=_JSON)

    async def chunks() -> AsyncIterator[bytes]:
        yield b"["
        for index, run in enumerate(runs(call.hub.community.log, bodies)):
            yield b"," * bool(index) + b",".join(run)
        yield b"]"

    return ClosingResponse(chunks(), media_type=_JSON)
