"""Reading all that a filter matches from a relay without NIP-77, which gives only so many events at once."""

from collections.abc import Awaitable, Callable, Mapping, Sequence

from buzznode.errors import Refused
from buzznode.nostr.event import MAX_TIMESTAMP, Event
from buzznode.sync.client import JsonFilter, RelayClient, Take
from buzznode.sync.link import Link

PAGE_EVENTS = 500

#: Lists that a filter may be narrowed by, such as its possible `authors`.
Facets = Mapping[str, Sequence[object]]
#: Told that everything between two dates, both included, has been read.
OnRead = Callable[[int, int], Awaitable[None]]


class Pager:
    """One connection's. Events of any date may have come since the last, so each reads the whole range."""

    def __init__(self, relay: RelayClient, link: Link) -> None:
        self._relay = relay
        self._db = link.sync.db
        self._peer = link.peer.id
        self._largest = 0  # of the pages so far
        self._is_capped = False  # whether one of them has proved to be cut short
        self._unsplit: dict[int, int] = {}  # the size of each second's largest page that had no halves

    @property
    def crowded_seconds(self) -> int:
        """How many may hold events that no query reaches."""
        is_capped = self._is_capped or self._largest >= PAGE_EVENTS
        return sum(size >= self._largest for size in self._unsplit.values()) if is_capped else 0

    async def read(self, name: str, wanted: JsonFilter, facets: Facets, take: Take, on_read: OnRead) -> None:
        """Starts where the last reading of this name was cut, and comes round to there again."""
        at = self._peer, name
        oldest = wanted.get("since", 0)
        cut = self._db.value("SELECT until FROM scans WHERE peer = ? AND name = ?", *at) or MAX_TIMESTAMP

        async def note(since: int, until: int) -> None:
            await on_read(since, until)
            if since > oldest:
                await self._db.execute("INSERT OR REPLACE INTO scans VALUES (?, ?, ?)", *at, since - 1)
            else:
                await self._db.execute("DELETE FROM scans WHERE peer = ? AND name = ?", *at)

        for since, until in (oldest, cut), (max(oldest, cut + 1), MAX_TIMESTAMP):
            while until >= since:
                reached = await self._step({**wanted, "since": since}, until, facets, take)
                await note(reached, until)
                until = reached - 1

    async def _step(self, wanted: JsonFilter, until: int, facets: Facets, take: Take) -> int:
        """Read the newest page. Returns the oldest date that is now read whole."""
        dates = await self._page(wanted if until == MAX_TIMESTAMP else {**wanted, "until": until}, take)
        if not dates:
            return int(wanted["since"])
        oldest = max(min(dates), int(wanted["since"]))
        if oldest > until:
            raise Refused("error: the relay ignores `until`, so its history cannot be read")
        if oldest < min(max(dates), until):  # it may have ended within its last second
            return oldest + 1
        if len(dates) >= self._largest:
            await self._split({**wanted, "since": oldest, "until": oldest}, facets, len(dates), take)
            older = {**wanted, "until": oldest - 1, "limit": 1}
            if not self._is_capped and oldest > wanted["since"] and await self._relay.query(older):
                self._is_capped = True
        return oldest

    async def _split(self, second: JsonFilter, facets: Facets, size: int, take: Take) -> int:
        """No date gets further into one second that fills a page, so ask for it by halves.

        Returns how many events it is now known to hold.
        """
        name = max(facets, key=lambda name: len(facets[name]), default="")
        if len(values := facets.get(name, ())) < 2:
            self._unsplit[second["until"]] = max(size, self._unsplit.get(second["until"], 0))
            return size
        total = 0
        for half in values[: len(values) // 2], values[len(values) // 2 :]:
            narrower = {**second, name: half}
            found = len(await self._page(narrower, take))
            is_full = found >= self._largest
            total += await self._split(narrower, {**facets, name: half}, found, take) if is_full else found
        self._is_capped |= total > size
        return max(total, size)

    async def _page(self, wanted: JsonFilter, take: Take) -> list[int]:
        """Returns its events' dates."""
        dates: list[int] = []

        async def count(events: list[Event]) -> None:
            dates.extend(event.created_at for event in events)
            await take(events)

        await self._relay.stream({**wanted, "limit": PAGE_EVENTS}, count)
        self._largest = max(self._largest, len(dates))
        return dates
