"""Writing to a peer without ever waiting for it."""

from contextlib import suppress

import trio

from buzznode.relay.limits import MAX_UNSENT_BYTES
from buzznode.relay.tcp import LeanStream


class Outbox:
    """`pump` sends all that has gathered in one write. A peer that lets too much gather is dropped."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        self._send_nowait = stream.send_nowait if isinstance(stream, LeanStream) else None
        self._chunks: list[bytes] = []
        self._unsent = 0
        self._filled = trio.lowlevel.ParkingLot()
        self._sent = trio.lowlevel.ParkingLot()
        self._pumping = trio.CancelScope(shield=True)  # so that a cancelled socket can still say goodbye
        self.is_broken = False

    def add(self, data: bytes) -> None:
        if self._unsent > MAX_UNSENT_BYTES:
            self.abort()
        if not self.is_broken:
            if not self._chunks:
                self._filled.unpark_all()
            self._chunks.append(data)
            self._unsent += len(data)

    def write(self, data: bytes) -> None:
        """For what is a batch already: it goes at once if it can, without a turn of the event loop."""
        if data and self._send_nowait and not (self._unsent or self.is_broken):
            try:
                data = data[self._send_nowait(data) :]
            except trio.BrokenResourceError:
                self.abort()
        if data:
            self.add(data)

    def abort(self) -> None:
        """Drop what is unsent, and close the stream."""
        self.is_broken = True
        self._chunks.clear()
        self._pumping.cancel()

    async def below(self, size: int) -> None:
        """Wait until no more than this is unsent, or nothing can be sent. Not a checkpoint otherwise."""
        while self._unsent > size and not self.is_broken:
            await self._sent.park()

    async def pump(self) -> None:
        """Ends only by `abort`, or when the stream fails."""
        try:
            with self._pumping, suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                while True:
                    while not self._chunks:
                        await self._filled.park()
                    data = b"".join(self._chunks)
                    self._chunks.clear()
                    await self._stream.send_all(data)
                    self._unsent -= len(data)
                    if self._sent:
                        self._sent.unpark_all()
        finally:
            self.abort()
            self._sent.unpark_all()
            await trio.aclose_forcefully(self._stream)
