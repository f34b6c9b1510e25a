"""WebSockets, for both ends. The only module that knows trio-websocket.

The library spends a lock, a write and several task switches on each message. So it is given a stream that
only buffers, to which whole batches of frames are added, and it hands messages over without waiting. That
takes a few of its private names, which is why its version is pinned.
"""

import ssl
from collections import deque
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from time import perf_counter
from urllib.parse import urlsplit

import trio
from trio_websocket import ConnectionClosed, ConnectionRejected, WebSocketConnection
from wsproto import ConnectionType, WSConnection
from wsproto.events import BytesMessage, TextMessage
from wsproto.utilities import ProtocolError

from buzznode.errors import BuzzError
from buzznode.relay.limits import MAX_MESSAGE_BYTES, MAX_UNSENT_BYTES
from buzznode.tasks import background

PING_SECONDS = 30
PONG_SECONDS = 90
HANDSHAKE_SECONDS = 20
CLOSE_SECONDS = 2
NORMAL, GOING_AWAY, POLICY, TOO_BIG, RESTARTING = 1000, 1001, 1008, 1009, 1012
_RECEIVE_BYTES = 2**16
_UNREAD_BYTES = 2**20  # past this the socket is left unread, and so are its pings
_DRAINED_BYTES = 2**18
_TURN_SECONDS = 0.002


class SocketClosed(BuzzError):
    """The socket could not be opened, or is no longer open."""


class MessageTooLarge(SocketClosed):
    pass


class _Outbox(trio.abc.Stream):
    """A stream whose writes never wait. `pump` sends all that has gathered in one write."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        self._chunks: list[bytes] = []
        self._filled = trio.lowlevel.ParkingLot()
        self._sent = trio.lowlevel.ParkingLot()
        self.unsent = 0
        self.broken = False
        self._pumping = trio.CancelScope()

    def add(self, data: bytes) -> None:
        if self.unsent > MAX_UNSENT_BYTES:
            self.abort()
        if not self.broken:
            self._chunks.append(data)
            self.unsent += len(data)
            self._filled.unpark_all()

    def abort(self) -> None:
        self.broken = True
        self._chunks.clear()
        self._pumping.cancel()

    async def below(self, size: int) -> None:
        while self.unsent > size and not self.broken:
            await self._sent.park()

    async def pump(self) -> None:
        try:
            with self._pumping, suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                while True:
                    while not self._chunks:
                        await self._filled.park()
                    data = b"".join(self._chunks)
                    self._chunks.clear()
                    await self._stream.send_all(data)
                    self.unsent -= len(data)
                    self._sent.unpark_all()
        finally:
            self.abort()
            self._sent.unpark_all()
            await trio.aclose_forcefully(self._stream)

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        self.add(bytes(data))

    async def wait_send_all_might_not_block(self) -> None:
        await trio.lowlevel.checkpoint()

    async def receive_some(self, max_bytes: int | None = None) -> bytes | bytearray:
        return await self._stream.receive_some(max_bytes)

    async def aclose(self) -> None:
        with trio.move_on_after(CLOSE_SECONDS):
            await self.below(0)
        self.abort()


class _Connection(WebSocketConnection):
    """Puts messages in `inbox`, where a whole read's worth is handled without a task switch."""

    def __init__(self, outbox: _Outbox, max_bytes: int, host: str | None = None, path: str = "") -> None:
        protocol = WSConnection(ConnectionType.CLIENT if host else ConnectionType.SERVER)
        super().__init__(outbox, protocol, host=host, path=path, receive_buffer_size=_RECEIVE_BYTES)
        self.inbox: deque[bytes] = deque()
        self.unread = 0
        self.arrived = trio.lowlevel.ParkingLot()
        self.emptied = trio.lowlevel.ParkingLot()
        self.ended: SocketClosed | None = None
        self._max_bytes = max_bytes
        self._partial = bytearray()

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

    async def _handle_message_event(self, event: BytesMessage | TextMessage) -> None:
        if self.ended:
            return
        data = event.data.encode() if isinstance(event.data, str) else bytes(event.data)
        if len(self._partial) + len(data) > self._max_bytes:
            self.end(MessageTooLarge(f"a message exceeds {self._max_bytes} bytes"))
        elif not event.message_finished:
            self._partial += data
        else:
            if self._partial:
                data, self._partial = bytes(self._partial) + data, bytearray()
            self.inbox.append(data)
            self.unread += len(data) + 64  # empty messages take room too
            self.arrived.unpark_all()
            if self.unread > _UNREAD_BYTES:
                await self.emptied.park()

    def masked(self, message: bytes) -> bytes:
        return self._wsproto.send(TextMessage(message.decode()))


@lru_cache(maxsize=2**14)
def _header(size: int) -> bytes:
    """Of a whole, unmasked text frame."""
    if size < 126:
        return bytes((0x81, size))
    return b"\x81\x7e" + size.to_bytes(2) if size < 2**16 else b"\x81\x7f" + size.to_bytes(8)


class WebSocket:
    """Messages are UTF-8 text, as bytes. One task may receive, and any may send."""

    def __init__(self, connection: _Connection, outbox: _Outbox) -> None:
        self._connection = connection
        self._outbox = outbox
        self._turn_ends = 0.0
        self.farewell: tuple[int, str | None] = (NORMAL, None)  # the code and reason to close with

    def send(self, message: bytes) -> None:
        """Never waits and never fails. A peer that lets `MAX_UNSENT_BYTES` gather is dropped."""
        if not self._connection.closed:
            is_client = self._connection.is_client
            self._outbox.add(
                self._connection.masked(message) if is_client else _header(len(message)) + message
            )

    def send_each(self, before: bytes, bodies: Iterable[bytes], after: bytes) -> None:
        """A server's message for each body, with the same bytes around each."""
        extra = len(before) + len(after)
        parts: list[bytes] = []
        for body in bodies:
            parts += (_header(len(body) + extra), before, body, after)
        if parts and not self._connection.closed:
            self._outbox.add(b"".join(parts))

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
                raise connection.ended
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
async def _opened(connection: _Connection, outbox: _Outbox) -> AsyncIterator[WebSocket]:
    socket = WebSocket(connection, outbox)
    # Shielded, so that a socket whose task is cancelled can still say goodbye.
    pump, reader = trio.CancelScope(shield=True), trio.CancelScope(shield=True)
    handshake = trio.move_on_after(HANDSHAKE_SECONDS)

    async def write() -> None:
        with pump:
            await outbox.pump()

    async def read() -> None:
        with reader:
            await connection.read()
        handshake.cancel()

    async with background() as nursery:
        nursery.start_soon(write)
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
        except trio.Cancelled:
            socket.farewell = (RESTARTING if connection.is_server else GOING_AWAY, None)
            raise
        finally:
            connection.end(SocketClosed("the connection closed"))
            with trio.move_on_after(CLOSE_SECONDS, shield=True):
                if connection._open_handshake.is_set():
                    await connection.aclose(*socket.farewell)
                await outbox.aclose()
            pump.cancel()
            reader.cancel()


@asynccontextmanager
async def accept(stream: trio.abc.Stream) -> AsyncIterator[WebSocket]:
    """Answer the upgrade request that is next on this stream, and close the stream at the end."""
    outbox = _Outbox(stream)
    async with _opened(_Connection(outbox, MAX_MESSAGE_BYTES), outbox) as socket:
        yield socket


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
                await stream.do_handshake()
    except (ValueError, OSError, trio.TooSlowError, trio.BrokenResourceError) as error:
        cause = error.__cause__ if isinstance(error.__cause__, OSError) else error
        raise SocketClosed(f"cannot connect to {url}: {str(cause) or 'no answer'}") from error
    outbox = _Outbox(stream)
    path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    async with _opened(_Connection(outbox, max_message_bytes, parts.netloc, path), outbox) as socket:
        yield socket
