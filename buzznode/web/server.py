"""One port for everything: a WebSocket upgrade goes to the relay, and any other request to the app."""

import errno
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import h11
import trio
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from buzznode.errors import BuzzError
from buzznode.relay.relay import Relay
from buzznode.web.guard import LOOPBACK_HOST, is_foreign_page
from buzznode.web.http import serve_http

HEAD_SECONDS = 20
MAX_HEAD_BYTES = 2**16
MAX_PUBLIC_CONNECTIONS = 512
_FOREIGN_HOST = "this node does not answer to that host name"
Hosts = Callable[[str], object]

logger = logging.getLogger(__name__)


async def listen(port: int) -> list[trio.SocketListener]:
    """On loopback. Port 0 picks a free one."""
    try:
        return await trio.open_tcp_listeners(port, host="127.0.0.1")
    except OSError as error:
        problem = "it is in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise BuzzError(f"cannot listen on port {port}: {problem}; choose another with --port") from None


def copies_of(listeners: Sequence[trio.SocketListener]) -> list[trio.SocketListener]:
    """To serve on and close, while the port stays ours and connections wait for whatever serves it next."""
    return [trio.SocketListener(listener.socket.dup()) for listener in listeners]


async def serve(
    listeners: Sequence[trio.abc.Listener[Any]],
    app: ASGIApp,
    relay: Relay,
    *,
    public: bool = False,
    hosts: Hosts = LOOPBACK_HOST.fullmatch,
) -> None:
    """Serve until cancelled, then close the listeners.

    `public` is for TLS listeners that other machines reach: clients are rate-limited, and sign `https` and
    `wss` URLs. The app finds it in `request.state.public`. `hosts` says which `Host` headers name this node:
    a proof that was signed for another relay must not work here.
    """
    guarded = _guarded(app, public, hosts)
    connections = 0

    async def connection(stream: trio.abc.Stream) -> None:
        nonlocal connections
        connections += 1
        try:
            if not public or connections <= MAX_PUBLIC_CONNECTIONS:
                with suppress(trio.BrokenResourceError, trio.ClosedResourceError, trio.TooSlowError):
                    await _route(stream, guarded, relay, public, hosts)
        except Exception:
            logger.exception("a connection failed")
        finally:
            connections -= 1

    await trio.serve_listeners(connection, list(listeners))


async def _route(stream: trio.abc.Stream, app: ASGIApp, relay: Relay, public: bool, hosts: Hosts) -> None:
    try:
        request, seen = await _read_head(stream)
    except h11.RemoteProtocolError as error:
        return await _refuse(stream, error.error_status_hint, "this is not a valid HTTP request")
    if request and Headers(raw=list(request.headers)).get("upgrade", "").lower() != "websocket":
        request = await serve_http(stream, seen, app)
    if request is None:
        return None
    headers = Headers(raw=list(request.headers))
    host, target = headers.get("host", ""), request.target.decode("latin-1")
    if not hosts(host):
        return await _refuse(stream, 403, _FOREIGN_HOST)
    if is_foreign_page(headers):
        return await _refuse(stream, 403, "pages from other sites may not connect")
    community = relay.community_at(target.partition("?")[0], public)
    if community is None:
        return await _refuse(stream, 404, "no such community")
    if request.http_version != b"1.1":
        return await _refuse(stream, 400, "a WebSocket needs HTTP/1.1")
    head, url = h11.Connection(h11.CLIENT).send(request), f"{'wss' if public else 'ws'}://{host}{target}"
    return await relay.serve_socket(stream, head, community, url, public)


async def _read_head(stream: trio.abc.Stream) -> tuple[h11.Request | None, bytes]:
    """The first request, unless the client left without one, and all that was read to find it."""
    parser, seen = h11.Connection(h11.SERVER, MAX_HEAD_BYTES), b""
    with trio.fail_after(HEAD_SECONDS):
        while (event := parser.next_event()) is h11.NEED_DATA:
            data = bytes(await stream.receive_some(MAX_HEAD_BYTES))
            seen += data
            parser.receive_data(data)
    return event if isinstance(event, h11.Request) else None, seen


def _guarded(app: ASGIApp, public: bool, hosts: Hosts) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if hosts(Headers(scope=scope).get("host", "")):
            scheme = "https" if public else "http"
            await app({**scope, "scheme": scheme, "state": {"public": public}}, receive, send)
        else:
            await PlainTextResponse(_FOREIGN_HOST, 403)(scope, receive, send)

    return guarded


async def _refuse(stream: trio.abc.Stream, status: int, reason: str) -> None:
    head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nConnection: close\r\nContent-Type: text/plain"
    await stream.send_all(f"{head}\r\nContent-Length: {len(reason)}\r\n\r\n{reason}".encode())
