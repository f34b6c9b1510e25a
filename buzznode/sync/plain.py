"""Named open channels, mirrored unencrypted on a relay that the team runs."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import msgspec
import trio
from msgspec.structs import replace

from buzznode.community.replication import replicate
from buzznode.community.targets import says_where_it_belongs, target_of, trace_of
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, encode
from buzznode.store.database import fetch
from buzznode.store.entry import Entry, Origin
from buzznode.store.names import GLOBAL
from buzznode.sync.client import RelayClient, Subscription, connect
from buzznode.sync.echoes import Echoes
from buzznode.sync.link import Link, refusals
from buzznode.sync.log_ids import seqs_of, stored_items, unknown_ids
from buzznode.sync.paging import Facets
from buzznode.sync.reconciliation import Give, Puller
from buzznode.sync.sharing import Mark, Share, share_for
from buzznode.tasks import background

#: What another node needs to judge a channel's events.
_ROSTER_KINDS = kinds.ROSTER_COMMANDS | {kinds.ORDER_RECORD, kinds.PROFILE}
#: These may lack an `h` tag. A reaction comes first, since it may be what a deletion names.
_AIMED_KINDS = (kinds.REACTION, kinds.DELETION)
_RULING = 2  # how many of the selections, from the first, decide what may be published
_IN_FLIGHT = 16
_PAGE = 256
_MAX_NEW_AUTHORS = 100


class PlainOptions(msgspec.Struct):
    channels: list[str]
    seq: int = 0  # the relay has been offered everything up to here


class _Selection(NamedTuple):
    """The same events, as the relay and as the log are asked for them."""

    name: str
    filter: dict[str, Any]
    condition: str
    facets: Facets


class PlainLink(Link):
    @property
    def channels(self) -> list[str]:
        """All that were named. Of one that is no longer open, `share` has only the news of that."""
        return self.options(PlainOptions).channels

    async def share(self) -> Share:
        return await share_for(self.community, None)

    def selections(self) -> list[_Selection]:
        community, state, channels = self.community, self.community.state, self.channels
        # A new agent is known only by its messages, which wait for its profile.
        sql = "SELECT DISTINCT author FROM waiting WHERE need IN (SELECT value FROM json_each(?)) LIMIT ?"
        rows = community.log.db.rows(sql, encode(channels).decode(), _MAX_NEW_AUTHORS)
        waiting = [key for (keys,) in rows for key in keys.split()]
        members = [key for each in channels if each in state.channels for key in state.channels[each].members]
        authors = sorted({*state.roster, *state.admitted_until, *state.owners, *members, *waiting})
        mirrored = f"e.channel IN ({','.join(str(community.log.names.number(each)) for each in channels)})"
        roster_kinds, commands = sorted(_ROSTER_KINDS), sorted(kinds.CHANNEL_COMMANDS)
        in_channels: Facets = {"#h": channels, "authors": authors}
        return [
            _Selection(
                "roster",
                {"kinds": roster_kinds, "authors": authors},
                f"e.channel = {GLOBAL} AND e.kind IN {tuple(roster_kinds)}",
                {"kinds": roster_kinds, "authors": authors},
            ),
            _Selection(
                "commands",
                {"#h": channels, "kinds": commands},
                f"{mirrored} AND e.kind IN {tuple(commands)}",
                {**in_channels, "kinds": commands},
            ),
            _Selection(
                "content", {"#h": channels}, f"{mirrored} AND e.kind NOT IN {_AIMED_KINDS}", in_channels
            ),
            *(
                _Selection(
                    f"kind {kind}",
                    {"kinds": [kind], "authors": authors},
                    f"{mirrored} AND e.kind = {kind}",
                    {"authors": authors},
                )
                for kind in _AIMED_KINDS
            ),
        ]

    async def backlog(self) -> int:
        mirrored = " OR ".join(selection.condition for selection in self.selections())
        sql = f"SELECT count(*) FROM events e NOT INDEXED WHERE e.seq > ? AND ({mirrored})"
        sql += f" AND {(await self.share()).condition}"
        seq = self.options(PlainOptions).seq
        return int((await self.community.log.db.read(lambda db: fetch(db, sql, seq)))[0][0])

    async def remarks(self) -> str:
        channels = list(filter(None, map(self.community.state.channels.get, self.channels)))
        names = ", ".join(f"#{channel.name}" for channel in channels if channel.is_open)
        closed = [
            f"#{each.name} is private now, and is not mirrored" for each in channels if not each.is_open
        ]
        return "; ".join(filter(None, [names if channels else "its channels are gone", *closed, self.detail]))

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
        self._puller = Puller(relay, link, self._take, partial(unknown_ids, self._log.db))
        self._echoes = Echoes()
        self._refused_here, self._refused_there = Counter[str](), Counter[str]()

    async def run(self) -> None:
        """Starts over whenever the authors or the channels change, since the filters name them."""
        while True:
            selections = self._link.selections()
            filters = ({**selection.filter, "limit": 1} for selection in selections)
            async with self._relay.subscribe(*filters) as subscription, background() as nursery:
                if not (mark := await self._reconcile(selections, subscription)):
                    continue

                def check(selections: list[_Selection] = selections) -> None:
                    if self._link.selections() != selections:
                        nursery.cancel_scope.cancel()

                nursery.start_soon(self._listen, subscription, check)
                while True:
                    check()
                    await trio.lowlevel.checkpoint()
                    mark = await self._push_since(mark)
                    await self._log.after(mark.seq)

    async def _reconcile(self, selections: list[_Selection], subscription: Subscription) -> Mark | None:
        """Nothing is published until the relay's commands are in: one may have made a channel private.

        `None` if they have changed the selections.
        """
        mark, held = (await self._link.share()).mark, set[str]()

        async def hold(ids: set[str]) -> None:
            held.update(ids)

        async def give(ids: set[str]) -> None:
            owed = sorted(await seqs_of(self._log.db, ids))
            for at in range(0, len(owed), _PAGE):
                await self._take(await subscription.arrived())
                page = ",".join(map(str, owed[at : at + _PAGE]))
                await self._push(self._log.where(f"seq IN ({page}) ORDER BY seq"))

        async def pull(selection: _Selection, give: Give) -> None:
            share = await self._link.share()  # afresh, since an id is private too
            condition = f"e.seq <= {share.mark.seq} AND {selection.condition} AND {share.condition}"
            items = await stored_items(self._log.db, condition)
            await self._puller.pull(selection.name, selection.filter, items, give, facets=selection.facets)

        for selection in selections[:_RULING]:
            await pull(selection, hold)
        if self._link.selections() != selections:
            return None
        await give(held)
        for selection in selections[_RULING:]:
            await pull(selection, give)
        return mark

    async def _push_since(self, since: Mark) -> Mark:
        link, share = self._link, await self._link.share()
        async for entries in share.pages(since):
            await self._push(self._echoes.without(entries))
        notes = refusals("here", self._refused_here), refusals("there", self._refused_there)
        link.detail = "; ".join(filter(None, [*notes, self._puller.remark]))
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
                    share = await self._link.share()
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
        if events := self._of_the_mirror(events):
            new = await unknown_ids(self._log.db, {event.id for event in events})
            self._echoes.note(event for event in events if event.id in new)
            tally = await replicate(self._community, events, Origin.SYNCED)
            self._refused_here += tally.refused
            self._link.count(0, tally.new)

    def _of_the_mirror(self, events: list[Event]) -> list[Event]:
        """The filters also find what members have written on that relay for other purposes."""
        taken: dict[str, Event] = {}
        for event in events:
            if event.kind not in _AIMED_KINDS or event.has("h"):
                is_wanted = self._is_mirrored(event, event.tag("h"))
            elif target := trace_of(self._log, target_of(event)):
                is_wanted = target.channel in self._link.channels
            elif event.kind == kinds.DELETION:  # its target may yet come another way
                is_wanted = not says_where_it_belongs(event)
            else:
                is_wanted = target_of(event) in taken
            if is_wanted:
                taken[event.id] = event
        return list(taken.values())

    def _is_mirrored(self, event: Event, channel: str | None) -> bool:
        return channel in self._link.channels if channel else event.kind in _ROSTER_KINDS
