"""WebSockets, for both ends. The only module that knows trio-websocket.

The library spends a lock, a write and several task switches on each message, which is more than a query
costs. So it does the handshakes, pings, fragments and protocol errors, and whole text frames go around it,
in batches. That takes a few of its private names, which is why its version is pinned.
"""

import ssl
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from copy import copy
from math import inf
from time import perf_counter
from urllib.parse import urlsplit
from weakref import WeakMethod

import trio
from trio_websocket import ConnectionClosed, ConnectionRejected, WebSocketConnection
from wsproto import ConnectionType, WSConnection
from wsproto.connection import ConnectionState
from wsproto.events import BytesMessage, CloseConnection, TextMessage
from wsproto.utilities import ProtocolError

from buzznode.errors import BuzzError
from buzznode.relay.framing import HEADERS, client_text, frame_each, payload_span
from buzznode.relay.limits import MAX_MESSAGE_BYTES
from buzznode.relay.outbox import Outbox
from buzznode.relay.tcp import LeanStream
from buzznode.tasks import background

PING_SECONDS = 30
PONG_SECONDS = 90
HANDSHAKE_SECONDS = 20
CLOSE_SECONDS = 1
NORMAL, GOING_AWAY, POLICY, TOO_BIG, RESTARTING = 1000, 1001, 1008, 1009, 1012
_RECEIVE_BYTES = 2**16
_UNREAD_BYTES = 2**20  # past this the socket is left unread, and so are its pings
_DRAINED_BYTES = 2**18
_TURN_SECONDS = 0.002


class SocketClosed(BuzzError):
    """The socket could not be opened, or is no longer open."""


class MessageTooLarge(SocketClosed):
    pass


class _Wire(trio.abc.Stream):
    """The stream that the library sees. Its writes never wait."""

    def __init__(self, outbox: Outbox, receive: Callable[[], Awaitable[bytes | bytearray]]) -> None:
        self._outbox = outbox
        self._receive = WeakMethod(receive)  # in a cycle, a closed socket waits long for the collector

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        self._outbox.add(bytes(data))

    async def wait_send_all_might_not_block(self) -> None:
        await trio.lowlevel.checkpoint()

    async def receive_some(self, max_bytes: int | None = None) -> bytes | bytearray:
        receive = self._receive()
        assert receive
        return await receive()

    async def aclose(self) -> None:
        try:
            with trio.move_on_after(CLOSE_SECONDS):
                await self._outbox.below(0)
        finally:
            self._outbox.abort()


class _Connection(WebSocketConnection):
    """Puts messages in `inbox`, where a whole read's worth is handled without a task switch."""

    def __init__(
        self, stream: trio.abc.Stream, max_bytes: int, host: str | None = None, path: str = ""
    ) -> None:
        self.transport = LeanStream(stream) if isinstance(stream, trio.SocketStream) else stream
        self.outbox = Outbox(self.transport)
        protocol = WSConnection(ConnectionType.CLIENT if host else ConnectionType.SERVER)
        super().__init__(_Wire(self.outbox, self._receive), protocol, host=host, path=path)
        self.inbox: deque[bytes] = deque()
        self.unread = 0
        self.arrived = trio.lowlevel.ParkingLot()
        self.emptied = trio.lowlevel.ParkingLot()
        self.ended: SocketClosed | None = None
        self._max_bytes = max_bytes
        self._fragments: bytearray | None = None

    async def read(self) -> None:
        try:
            await self._reader_task()
        except ConnectionRejected as rejection:
            self.end(SocketClosed(f"the server answered HTTP {rejection.status_code}"))
        except (ProtocolError, ConnectionClosed):
            pass
        reason = self.closed.reason if self.closed else None
        self.end(SocketClosed(f"the connection closed: {reason}" if reason else "the connection closed"))

    def end(self, why: SocketClosed) -> None:
        self.ended = self.ended or why
        self.arrived.unpark_all()
        self.emptied.unpark_all()

    def masked(self, message: bytes) -> bytes:
        return self._wsproto.send(TextMessage(message.decode()))

    async def _receive(self) -> bytes | bytearray:
        if self.inbox:
            self.arrived.unpark_all()
            if self.unread > _UNREAD_BYTES and not self.ended:
                await self.emptied.park()
        return await self.transport.receive_some(_RECEIVE_BYTES)

    def _deliver(self, message: bytes) -> None:
        if not self.ended:
            self.inbox.append(message)
            self.unread += len(message) + 64  # empty messages take room too

    def _refuse_size(self) -> None:
        self.end(MessageTooLarge(f"a message exceeds {self._max_bytes} bytes"))

    async def _handle_message_event(self, event: BytesMessage | TextMessage) -> None:
        self._fragments = self._fragments or bytearray()
        self._fragments += event.data.encode() if isinstance(event.data, str) else event.data
        if len(self._fragments) > self._max_bytes:
            self._fragments.clear()
            self._refuse_size()
        elif event.message_finished:
            self._deliver(bytes(self._fragments))
            self._fragments = None

    async def _handle_close_connection_event(self, event: CloseConnection) -> None:
        if self._wsproto.state == ConnectionState.OPEN:  # a protocol error, of which the library says nothing
            await self._send(event)
        await super()._handle_close_connection_event(event)


class _ServerConnection(_Connection):
    """Takes whole text frames out of what arrives, and gives the library the others, one at a time."""

    def __init__(self, stream: trio.abc.Stream, request: bytes) -> None:
        super().__init__(stream, MAX_MESSAGE_BYTES)
        self._request = request
        self._data, self._at = b"", 0
        self._passing = 0  # how much more of an oversized frame there is to come

    async def _receive(self) -> bytes:
        if self._request:
            request, self._request = self._request, b""
            return request
        while not (frame := self._next_other_frame()):
            received = await super()._receive()
            if not received:
                break
            skipped = min(self._passing, len(received))
            self._passing -= skipped
            self._data, self._at = self._data[self._at :] + received[skipped:], 0
        await trio.lowlevel.checkpoint()  # one read can hold thousands, and the library is slow with each
        return frame

    def _next_other_frame(self) -> bytes:
        data = self._data
        while (at := self._at) < len(data):
            start, end = payload_span(data, at)
            if start <= len(data) and end - start > self._max_bytes:
                # Read on to its end, or closing would reset the connection and lose the refusal.
                self._refuse_size()
                self._at, self._passing = end, max(end - len(data), 0)
            elif end > len(data):
                break
            else:
                self._at = end
                if self._fragments is not None or (text := client_text(data, at, start, end)) is None:
                    return data[at:end]
                self._deliver(text)
        return b""


class WebSocket:
    """Messages are UTF-8 text, as bytes. One task may receive, and any may send."""

    def __init__(self, connection: _Connection) -> None:
        self._connection = connection
        self._outbox = connection.outbox
        self._turn_ends = 0.0
        self.farewell: tuple[int, str | None] = (NORMAL, None)  # the code and reason to close with

    def send(self, message: bytes) -> None:
        """Never waits and never fails. A peer that lets `MAX_UNSENT_BYTES` gather is dropped."""
        if not self._connection.closed:
            is_client = self._connection.is_client
            self._outbox.add(
                self._connection.masked(message) if is_client else HEADERS[len(message)] + message
            )

    def send_each(self, before: bytes, bodies: Sequence[bytes], after: bytes, last: bytes = b"") -> None:
        """A server's message for each body, with the same bytes around each; then `last`, if given."""
        if not (self._connection.closed or self._outbox.is_broken):
            self._outbox.write(frame_each(before, bodies, after, last))

    async def drained(self) -> None:
        """Wait until little is unsent, or nothing can be. Not a checkpoint otherwise."""
        await self._outbox.below(_DRAINED_BYTES)

    def abort(self) -> None:
        """Drop the connection with no closing handshake."""
        self._connection.inbox.clear()
        self._connection.end(SocketClosed("the connection was dropped"))
        self._outbox.abort()

    async def receive(self) -> bytes:
        """Raises `SocketClosed`, once what arrived before the end has been received."""
        connection = self._connection
        if connection.inbox and perf_counter() > self._turn_ends:
            await trio.lowlevel.checkpoint()
            self._turn_ends = perf_counter() + _TURN_SECONDS
        while not connection.inbox:
            if connection.ended:
                raise copy(connection.ended)  # the kept one would hold, by its traceback, what holds it
            if connection.unread > _UNREAD_BYTES:
                connection.emptied.unpark_all()
            connection.unread = 0
            await connection.arrived.park()
            self._turn_ends = perf_counter() + _TURN_SECONDS
        return connection.inbox.popleft()

    async def _keep_alive(self) -> None:
        with suppress(ConnectionClosed, trio.TooSlowError):
            while True:
                await trio.sleep(PING_SECONDS)
                with trio.fail_after(PONG_SECONDS):
                    await self._connection.ping()
        self.abort()


@asynccontextmanager
async def _opened(connection: _Connection) -> AsyncIterator[WebSocket]:
    socket = WebSocket(connection)
    reading = trio.CancelScope(shield=True)  # the peer's answer to a goodbye must still be read
    handshake = trio.move_on_after(HANDSHAKE_SECONDS)

    async def read() -> None:
        with reading:
            await connection.read()
        handshake.cancel()

    async with background() as nursery:
        nursery.start_soon(connection.outbox.pump)
        nursery.start_soon(read)
        try:
            with handshake:
                if connection.is_server:
                    await (await connection._get_request()).accept()
                await connection._open_handshake.wait()
            if not connection._open_handshake.is_set():
                raise connection.ended or SocketClosed("the WebSocket handshake took too long")
            nursery.start_soon(socket._keep_alive)
            yield socket
        finally:
            if trio.current_effective_deadline() == -inf:
                socket.farewell = (RESTARTING if connection.is_server else GOING_AWAY, None)
            connection.end(SocketClosed("the connection closed"))
            with trio.move_on_after(CLOSE_SECONDS, shield=True):
                if connection._open_handshake.is_set():
                    await connection.aclose(*socket.farewell)
                await connection.outbox.below(0)
            connection.outbox.abort()
            reading.cancel()


def accept(stream: trio.abc.Stream, request: bytes) -> AbstractAsyncContextManager[WebSocket]:
    """Answer an upgrade request that was read from this stream. The stream is closed at the end."""
    return _opened(_ServerConnection(stream, request))


@asynccontextmanager
async def connect(
    url: str, tls: ssl.SSLContext | None = None, max_message_bytes: int = 2**21
) -> AsyncIterator[WebSocket]:
    """Open a `ws` or `wss` URL, or raise `SocketClosed`. `tls` defaults to trusting the system's CAs."""
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("ws", "wss") or not parts.hostname:
            raise ValueError("it is not a ws:// or wss:// URL")
        stream: trio.abc.Stream
        with trio.fail_after(HANDSHAKE_SECONDS):
            if parts.scheme == "ws":
                stream = await trio.open_tcp_stream(parts.hostname, parts.port or 80)
            else:
                stream = await trio.open_ssl_over_tcp_stream(
                    parts.hostname, parts.port or 443, https_compatible=True, ssl_context=tls
                )
                try:
                    await stream.do_handshake()
                except BaseException:
                    await trio.aclose_forcefully(stream)
                    raise
    except (ValueError, OSError, trio.TooSlowError, trio.BrokenResourceError) as error:
        cause = error.__cause__ if isinstance(error.__cause__, OSError) else error
        raise SocketClosed(f"cannot connect to {url}: {str(cause) or 'no answer'}") from error
    path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    async with _opened(_Connection(stream, max_message_bytes, parts.netloc, path)) as socket:
        yield socket
