"""Named open channels, mirrored unencrypted on a relay that the team runs."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import msgspec
import trio
from msgspec.structs import replace

from buzznode.community.replication import replicate
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, encode
from buzznode.store.database import fetch
from buzznode.store.entry import Entry, Origin
from buzznode.store.names import GLOBAL
from buzznode.sync.client import RelayClient, Subscription, connect
from buzznode.sync.echoes import Echoes
from buzznode.sync.link import Link, refusals
from buzznode.sync.log_ids import seqs_of, stored_items, unknown_ids
from buzznode.sync.reconciliation import Puller
from buzznode.sync.sharing import Mark, Share, share_for
from buzznode.tasks import background

#: What another node needs to judge a channel's events.
_ROSTER_KINDS = kinds.ROSTER_COMMANDS | {kinds.ORDER_RECORD, kinds.PROFILE}
#: These may lack an `h` tag. A reaction comes first, since it may be what a deletion names.
_AIMED_KINDS = (kinds.REACTION, kinds.DELETION)
_IN_FLIGHT = 16
_PAGE = 256
_MAX_NEW_AUTHORS = 100


class PlainOptions(msgspec.Struct):
    channels: list[str]
    seq: int = 0  # the relay has been offered everything up to here


class _Selection(NamedTuple):
    """The same events, as the relay and as the log are asked for them."""

    filter: dict[str, Any]
    condition: str


class PlainLink(Link):
    @property
    def channels(self) -> list[str]:
        """Those of the named ones that are still open."""
        known = self.community.state.channels
        return [each for each in self.options(PlainOptions).channels if each in known and known[each].is_open]

    def selections(self) -> list[_Selection]:
        community, state, channels = self.community, self.community.state, self.channels
        if not channels:
            return []
        # A new agent is known only by its messages, which wait for its profile.
        sql = "SELECT DISTINCT author FROM waiting WHERE channel IN (SELECT value FROM json_each(?)) LIMIT ?"
        waiting = [row[0] for row in community.log.db.rows(sql, encode(channels).decode(), _MAX_NEW_AUTHORS)]
        members = [member for channel in channels for member in state.channels[channel].members]
        authors = sorted({*state.roster, *state.admitted_until, *state.owners, *members, *waiting})
        mirrored = f"e.channel IN ({','.join(str(community.log.names.number(each)) for each in channels)})"
        roster_kinds = sorted(_ROSTER_KINDS)
        return [
            _Selection(
                {"kinds": roster_kinds, "authors": authors},
                f"e.channel = {GLOBAL} AND e.kind IN {tuple(roster_kinds)}",
            ),
            _Selection({"#h": channels}, f"{mirrored} AND e.kind NOT IN {_AIMED_KINDS}"),
            *(
                _Selection({"kinds": [kind], "authors": authors}, f"{mirrored} AND e.kind = {kind}")
                for kind in _AIMED_KINDS
            ),
        ]

    async def backlog(self) -> int:
        share = await share_for(self.community, None)
        mirrored = " OR ".join(selection.condition for selection in self.selections()) or "0"
        sql = f"SELECT count(*) FROM events e NOT INDEXED WHERE e.seq > ? AND ({mirrored})"
        sql += f" AND {share.condition}"
        seq = self.options(PlainOptions).seq
        return int((await self.community.log.db.read(lambda db: fetch(db, sql, seq)))[0][0])

    async def remarks(self) -> str:
        names = ", ".join(f"#{self.community.state.channels[each].name}" for each in self.channels)
        return "; ".join(filter(None, [names or "none of its channels is open any more", self.detail]))

    async def run(self) -> None:
        async with connect(self.peer.url, self.sync.owner) as relay:
            self.connected()
            await _Mirror(self, relay).run()


class _Mirror:
    """One connection."""

    def __init__(self, link: PlainLink, relay: RelayClient) -> None:
        self._link = link
        self._community = link.community
        self._log = link.community.log
        self._relay = relay
        self._puller = Puller(relay)
        self._echoes = Echoes()
        self._refused_here, self._refused_there = Counter[str](), Counter[str]()

    async def run(self) -> None:
        """Starts over whenever the authors or the channels change, since the filters name them."""
        while True:
            changed = self._community.next_change()
            if not (selections := self._link.selections()):
                await self._link.caught_up()
                await changed.wait()
                continue
            filters = ({**selection.filter, "limit": 1} for selection in selections)
            async with self._relay.subscribe(*filters) as subscription, background() as nursery:
                mark = await self._reconcile(selections)

                def check(selections: list[_Selection] = selections) -> None:
                    if self._link.selections() != selections:
                        nursery.cancel_scope.cancel()

                nursery.start_soon(self._listen, subscription, check)
                while True:
                    check()
                    await trio.lowlevel.checkpoint()
                    mark = await self._push_since(mark)
                    await self._log.after(mark.seq)

    async def _reconcile(self, selections: list[_Selection]) -> Mark:
        share, db, owed = await share_for(self._community, None), self._log.db, list[int]()
        for wanted, condition in selections:
            items = await stored_items(db, f"e.seq <= {share.mark.seq} AND {condition} AND {share.condition}")
            owed += await seqs_of(
                db, await self._puller.pull(wanted, items, self._take, partial(unknown_ids, db))
            )
        owed.sort()
        for at in range(0, len(owed), _PAGE):
            await self._push(
                self._log.where(f"seq IN ({','.join(map(str, owed[at : at + _PAGE]))}) ORDER BY seq")
            )
        return share.mark

    async def _push_since(self, since: Mark) -> Mark:
        link, share, after = self._link, await share_for(self._community, None), 0
        while after < share.mark.seq:
            entries, after = await share.page(since, after)
            await self._push(self._echoes.without(entries))
        notes = refusals("here", self._refused_here), refusals("there", self._refused_there)
        link.detail = "; ".join(filter(None, notes))
        link.peer.options = encode(replace(link.options(PlainOptions), seq=share.mark.seq))
        await link.caught_up()
        return share.mark

    async def _push(self, entries: list[Entry]) -> None:
        queue = iter(entries)
        share: Share | None = None

        async def deliver() -> None:
            nonlocal share
            for entry in queue:
                if not (share and share.current):  # a channel may be made private meanwhile
                    share = await share_for(self._community, None)
                # NIP-70 asks that a protected event not be passed on.
                if (
                    share.allows(entry)
                    and self._is_mirrored(entry.event, entry.channel)
                    and not entry.event.has("-")
                ):
                    ok = await self._relay.deliver(entry.event)
                    self._link.count(ok.accepted, 0)
                    if not ok.accepted:
                        self._refused_there[ok.message] += 1

        async with trio.open_nursery() as nursery:
            for _ in entries[:_IN_FLIGHT]:
                nursery.start_soon(deliver)

    async def _listen(self, subscription: Subscription, check: Callable[[], None]) -> None:
        while True:
            await self._take(await subscription.live())
            check()

    async def _take(self, events: list[Event]) -> None:
        if events := [event for event in events if self._is_mirrored(event, self._channel_of(event))]:
            new = await unknown_ids(self._log.db, {event.id for event in events})
            self._echoes.note(event for event in events if event.id in new)
            tally = await replicate(self._community, events, Origin.SYNCED)
            self._refused_here += tally.refused
            self._link.count(0, tally.new)

    def _channel_of(self, event: Event) -> str | None:
        if event.kind in _AIMED_KINDS and not event.has("h"):
            target = self._log.trace(event.values("e")[-1]) if event.values("e") else None
            return target.channel if target else None
        return event.tag("h")

    def _is_mirrored(self, event: Event, channel: str | None) -> bool:
        return channel in self._link.channels if channel else event.kind in _ROSTER_KINDS
