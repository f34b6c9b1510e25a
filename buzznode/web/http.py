"""Plain HTTP on one connection. The only module that knows Hypercorn."""

import logging
import socket
from typing import Any, cast

import h11
import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from starlette.types import ASGIApp, Receive, Scope, Send

from buzznode.tasks import background

STALL_SECONDS = 60  # a client that takes nothing of a response for this long is dropped

_CONFIG = Config()
_CONFIG.errorlog = logging.getLogger(__name__)
_CONFIG.include_server_header = False
_CONFIG.keep_alive_timeout = 75  # longer than clients keep an idle connection, so that they close first
_CONFIG.keep_alive_max_requests = 2**31


class _Transport:
    """Any stream, as Hypercorn uses a socket's. Requests carry no addresses: nothing may rest on them."""

    family = socket.AF_UNSPEC

    def __init__(self, stream: trio.abc.Stream, seen: bytes) -> None:
        self.socket = self
        self.upgrade: h11.Request | None = None  # once set, the stream is no longer Hypercorn's
        self._stream = stream
        self._seen = seen

    def getpeername(self) -> None:
        pass

    getsockname = getpeername

    async def receive_some(self, max_bytes: int) -> bytes | bytearray:
        seen, self._seen = self._seen, b""
        return seen or await self._stream.receive_some(max_bytes)

    async def send_all(self, data: bytes) -> None:
        if self.upgrade:
            return
        with trio.move_on_after(STALL_SECONDS) as stall:
            await self._stream.send_all(data)
        if stall.cancelled_caught:
            await self.aclose()
            raise trio.BrokenResourceError

    async def aclose(self) -> None:
        if not self.upgrade:
            await trio.aclose_forcefully(self._stream)


async def serve_http(stream: trio.abc.Stream, seen: bytes, app: ASGIApp) -> h11.Request | None:
    """Answer requests, from what was already read, until the connection ends or asks to be a WebSocket."""
    transport = _Transport(stream, seen)

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await app(scope, receive, send)
        else:  # Node.js, for one, upgrades a connection from its pool
            target = b"?".join(filter(None, (scope["raw_path"], scope["query_string"])))
            transport.upgrade = h11.Request(method="GET", target=target, headers=scope["headers"])
            nursery.cancel_scope.cancel()

    async def close_when_cancelled() -> None:
        # Hypercorn shields its writes, so a stalled client would hold up the node's exit.
        try:
            await trio.sleep_forever()
        finally:
            await transport.aclose()

    async with background() as nursery:
        nursery.start_soon(close_when_cancelled)
        await TCPServer(
            ASGIWrapper(cast(Any, answer)), _CONFIG, WorkerContext(None), {}, cast(Any, transport)
        )
    return transport.upgrade
