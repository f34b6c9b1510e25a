"""Plain HTTP on one connection. The only module that knows Hypercorn."""

import logging
import socket
from typing import Any, cast

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from starlette.types import ASGIApp

from buzznode.tasks import running

STALL_SECONDS = 60  # a client that takes nothing of a response for this long is dropped

_CONFIG = Config()
_CONFIG.errorlog = logging.getLogger(__name__)
_CONFIG.include_server_header = False
_CONFIG.keep_alive_timeout = 75  # longer than clients keep an idle connection, so that they close first
_CONFIG.keep_alive_max_requests = 2**31


class _Transport:
    """Any stream, as Hypercorn uses a socket's. Requests carry no addresses: nothing may rest on them."""

    family = socket.AF_UNSPEC

    def __init__(self, stream: trio.abc.Stream) -> None:
        self.socket = self
        self.receive_some = stream.receive_some
        self._stream = stream

    def getpeername(self) -> None:
        pass

    getsockname = getpeername

    async def send_all(self, data: bytes) -> None:
        with trio.move_on_after(STALL_SECONDS):
            return await self._stream.send_all(data)
        await self.aclose()
        raise trio.BrokenResourceError

    async def aclose(self) -> None:
        await trio.aclose_forcefully(self._stream)


async def serve_http(stream: trio.abc.Stream, app: ASGIApp) -> None:
    """Answer requests until the connection ends."""
    transport = _Transport(stream)

    async def close_when_cancelled() -> None:
        # Hypercorn shields its writes, so a stalled client would hold up the node's exit.
        try:
            await trio.sleep_forever()
        finally:
            await transport.aclose()

    async with running(close_when_cancelled):
        await TCPServer(
            ASGIWrapper(cast(Any, app)), _CONFIG, WorkerContext(None), {}, cast(Any, transport)
        ).run()
