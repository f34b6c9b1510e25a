"""A TCP stream that takes fewer turns of the event loop than trio's own."""

import socket

import trio


class LeanStream(trio.abc.Stream):
    """Waits before it reads, not after failing to, and yields to other tasks only when it must wait."""

    def __init__(self, stream: trio.SocketStream) -> None:
        """Takes the stream's socket over."""
        self._socket = socket.socket(fileno=stream.socket.detach())
        self._socket.setblocking(False)

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        while True:
            await trio.lowlevel.wait_readable(self._descriptor())
            try:
                return self._socket.recv(max_bytes or 2**16)
            except BlockingIOError:
                pass
            except OSError as error:
                raise trio.BrokenResourceError from error

    def send_nowait(self, data: bytes | bytearray | memoryview) -> int:
        """How much of it the system took."""
        try:
            return self._socket.send(data)
        except BlockingIOError:
            return 0
        except OSError as error:
            raise trio.BrokenResourceError from error

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        while (sent := self.send_nowait(data)) < len(data):
            data = memoryview(data)[sent:]
            await self.wait_send_all_might_not_block()

    async def wait_send_all_might_not_block(self) -> None:
        await trio.lowlevel.wait_writable(self._descriptor())

    async def aclose(self) -> None:
        if self._socket.fileno() != -1:
            trio.lowlevel.notify_closing(self._socket)
            self._socket.close()
        await trio.lowlevel.checkpoint()

    def _descriptor(self) -> int:
        if (descriptor := self._socket.fileno()) == -1:
            raise trio.ClosedResourceError
        return descriptor
