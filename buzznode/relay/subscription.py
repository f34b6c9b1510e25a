"""One REQ, from its stored events through to its live ones."""

from buzznode.community.community import Community
from buzznode.nostr.event import encode
from buzznode.nostr.filter import Filter
from buzznode.relay.limits import MAX_UNSENT_BYTES
from buzznode.relay.results import BODY, Body, cap_limit, runs
from buzznode.relay.websocket import WebSocket
from buzznode.relay.wide import WideEvent
from buzznode.store.entry import Entry
from buzznode.store.query import Query


class Subscription:
    def __init__(
        self,
        name: str,
        filters: list[Filter],
        size: int,
        reader: str,
        community: Community,
        socket: WebSocket,
    ) -> None:
        self.name = name
        self.filters = filters
        self.size = size  # of its REQ
        self.is_open = True
        #: The channels that it is confined to, or `None`.
        self.channels: set[str] | None = set()
        for wanted in filters:
            if wanted.channels is None:
                self.channels = None
                break
            self.channels.update(wanted.channels)
        self.reader = reader
        self._community = community
        self._socket = socket
        self._quoted_name = encode(name)
        self._before = b'["EVENT",%b,' % self._quoted_name
        self._held: list[Entry] | None = []  # what arrives while stored events are being sent
        self._held_bytes = 0

    @property
    def is_live(self) -> bool:
        return self._held is None

    async def send_stored(self) -> None:
        """Call in the step in which it starts to be offered events, so that none is lost or doubled."""
        community, log = self._community, self._community.log
        head = log.head
        sent: set[int] = set()
        unsent: list[bytes] = []  # the last run waits, to share a write with the EOSE
        for wanted in self.filters:
            if not cap_limit(wanted):
                continue
            rows = await log.select(Query(wanted, community.scope(self.reader, wanted), upto=head), _COLUMNS)
            bodies: list[Body] = [body for seq, body in rows if seq not in sent]
            if wanted is not self.filters[-1]:
                sent.update(seq for seq, _ in rows)
            for run in runs(log, bodies):
                await self._socket.drained()
                if not self.is_open:
                    return
                if unsent:
                    self._socket.send_each(self._before, unsent, b"]")
                unsent = run
        if self.is_open:
            self._socket.send_each(self._before, unsent, b"]", b'["EOSE",%b]' % self._quoted_name)
            held, self._held = self._held, None
            if held:
                self.offer(held)

    def offer(self, entries: list[Entry], wide: dict[str, WideEvent] | None = None) -> None:
        """Send those of these new events that it asked for and that its reader may see."""
        found = self._matches(entries, wide)
        if self._held is None:
            self._socket.send_each(self._before, [entry.json for entry in found], b"]")
        else:
            self._held += found
            self._held_bytes += sum(len(entry.json) for entry in found)
            if self._held_bytes > MAX_UNSENT_BYTES:
                self._held.clear()
                self.drop_reader()

    def drop_reader(self) -> None:
        """For one that cannot be kept up with. It finds what it missed when it connects again."""
        self._socket.abort()

    def _matches(self, entries: list[Entry], wide: dict[str, WideEvent] | None) -> list[Entry]:
        if not self._community.state.admits(self.reader):
            return []
        found: list[Entry] = []
        for wanted in self.filters:
            scope = self._community.scope(self.reader, wanted)
            matches, admits = wanted.matches, scope.admits
            found += [
                e
                for e in entries
                if (
                    wide[e.event.id].is_for(wanted, scope)
                    if wide and e.event.id in wide
                    else matches(e.event, e.channel) and admits(e.event, e.channel)
                )
            ]
        if len(self.filters) == 1:
            return found
        chosen = {entry.event.id for entry in found}
        return [entry for entry in entries if entry.event.id in chosen]


_COLUMNS = f"e.seq, {BODY}"
