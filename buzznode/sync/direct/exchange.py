"""One end of a connection between two nodes. The ends are alike, once the difference has been found."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import trio

from buzznode.community.replication import replicate
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import Event
from buzznode.store.entry import Entry, Origin
from buzznode.sync.client import Frame, field
from buzznode.sync.direct.files import Files
from buzznode.sync.direct.neighbours import Neighbours
from buzznode.sync.direct.protocol import EVENTS, Wire, batches, events_frame
from buzznode.sync.echoes import Echoes
from buzznode.sync.log_ids import seqs_of
from buzznode.sync.sharing import Share, share_for
from buzznode.tasks import background

_PAGE = 64  # entries, each of up to half a megabyte
_BULK_EVENTS = 100
_BULK_AT_ONCE = 3
_MAX_REASONS = 16


class Exchange:
    def __init__(self, neighbours: Neighbours, share: Share, wire: Wire, *, is_incoming: bool) -> None:
        """`share` is the peer's, as it stood when the difference was taken."""
        self.member = share.member or ""
        self.is_incoming = is_incoming
        self.mark = share.mark  # all before it has been sent, once `is_streaming`
        self.is_streaming = False
        self.refused = Counter[str]()
        self.on_progress: Callable[[int, int], None] = lambda sent, received: None
        self.files = Files(neighbours, self.member, wire, self._current_share)
        self._neighbours = neighbours
        self._community = neighbours.community
        self._log = neighbours.community.log
        self._share = share
        self._wire = wire
        self._owed = bytearray(share.mark.seq + 1)  # a flag for each `seq`
        self._echoes = Echoes()
        self._advanced = trio.lowlevel.ParkingLot()
        self._nursery: trio.Nursery | None = None
        self._storing = 0  # batches
        self._failure = ""

    async def owe(self, ids: Iterable[str]) -> None:
        """Note events that the peer lacks. Those that it may not read are dropped as they are sent."""
        for seq in await seqs_of(self._log.db, ids):
            if seq < len(self._owed):
                self._owed[seq] = 1

    async def run(self) -> None:
        """Send what is owed, in the log's order, then follow the log."""
        self._neighbours.exchanges.add(self)
        try:
            async with background() as self._nursery:
                self._nursery.start_soon(self.files.run)
                await self.files.want_missing(self._share)
                await self._send(self._owed_entries())
                self._owed = bytearray()
                self.is_streaming = True
                await self._follow()
        finally:
            self._nursery = None
            self._neighbours.exchanges.remove(self)

    async def settled(self) -> None:
        """Wait until all that has come is stored, all in the log is sent, and its files are fetched."""
        await self._storing_below(1)
        head = self._log.head
        while not self.is_streaming or self.mark.seq < head:
            await self._advanced.park()
        await self.files.idle()

    async def take(self, frame: Frame) -> None:
        if frame[0] != EVENTS:
            await self.files.take(frame)
            return
        events, state = field(frame, 1, list[Event]), self._community.state
        if self.member in state.admitted_until and not state.admits(self.member):
            # A former member could backdate messages. Commands are safe, and may bring them back.
            events = [event for event in events if event.kind in kinds.CONTROL]
        self._echoes.note(events)
        # One batch of a long history is checked while another is written. Rights must come in order.
        is_bulk = len(events) >= _BULK_EVENTS and not any(event.kind in kinds.CONTROL for event in events)
        await self._storing_below(_BULK_AT_ONCE if is_bulk else 1)
        self._storing += 1
        if is_bulk and self._nursery:
            self._nursery.start_soon(self._store, events)
        else:
            await self._store(events)

    async def _store(self, events: list[Event]) -> None:
        try:
            tally = await replicate(self._community, events, Origin.SYNCED)
            if tally.waiting:
                await self._neighbours.ids_for(self.member).note_waiting(events)
        except BaseException as error:
            self._failure = str(error) if isinstance(error, BuzzError) else "events could not be stored"
            raise
        finally:
            self._storing -= 1
            self._advanced.unpark_all()
        self.refused = Counter(dict((self.refused + tally.refused).most_common(_MAX_REASONS)))
        self.on_progress(0, tally.new)

    async def _storing_below(self, limit: int) -> None:
        while self._storing >= limit:
            await self._advanced.park()
        if self._failure:  # nothing later may be confirmed to the peer
            raise BuzzError(self._failure)

    def _owed_entries(self) -> Iterator[Entry]:
        owed = _flagged(self._owed)
        while page := ",".join(map(str, islice(owed, _PAGE))):
            yield from self._log.where(f"seq IN ({page}) ORDER BY seq")

    async def _follow(self) -> None:
        while True:
            self._advanced.unpark_all()
            await self._log.after(self.mark.seq)
            share = self._share = await share_for(self._community, self.member)
            async for entries in share.pages(self.mark):
                self.files.want_linked(entries)
                await self._send(self._echoes.without(entries))
            self.mark = share.mark

    async def _send(self, entries: Iterable[Entry]) -> None:
        for batch in batches(entries):
            await self._wire.drained()
            allows = (await self._current_share()).allows  # rights may have gone while the socket was full
            if allowed := list(filter(allows, batch)):
                self._wire.send(events_frame(allowed))
                self.on_progress(len(allowed), 0)

    async def _current_share(self) -> Share:
        if not self._share.current:
            self._share = await share_for(self._community, self.member)
        return self._share


def _flagged(flags: bytearray) -> Iterator[int]:
    at = -1
    while (at := flags.find(1, at + 1)) >= 0:
        yield at
