"""Finding how a relay's events differ from ours: by NIP-77, or by paged queries where that is missing."""

from bisect import bisect_left
from collections.abc import Awaitable, Callable, Iterable
from itertools import islice

from buzznode.errors import BuzzError, Refused
from buzznode.nostr.event import Event, encode
from buzznode.nostr.itemset import ItemSet
from buzznode.nostr.negentropy import FRAME_LIMIT, Initiator
from buzznode.relay.websocket import SocketClosed
from buzznode.sync.client import ANSWER_SECONDS, AUTH_REQUIRED, JsonFilter, RelayClient, Take, field
from buzznode.sync.link import Link
from buzznode.sync.paging import Facets, Pager

#: A relay without NIP-77 may say nothing at all.
SILENCE_SECONDS = 5
_IDS_IN_A_QUERY = 100
_MAX_ROUNDS = 10_000

Give = Callable[[set[str]], Awaitable[None]]
Unknown = Callable[[set[str]], Awaitable[set[str]]]


class NoNegentropy(BuzzError):
    pass


async def differences(
    relay: RelayClient,
    wanted: JsonFilter,
    items: ItemSet,
    on_found: Callable[[set[str], set[str]], Awaitable[None]],
    *,
    frame_limit: int = FRAME_LIMIT,
    patience: float = ANSWER_SECONDS,
) -> None:
    """`on_found` is given, round by round, the ids that only we have and those that only the relay has."""
    ours = Initiator(items, frame_limit=frame_limit)
    with relay.request("NEG-CLOSE", notices=True) as (name, answers):
        relay.send(encode(["NEG-OPEN", name, wanted, ours.open()]))
        try:
            frame = await answers.next(patience)
        except SocketClosed as silence:
            raise NoNegentropy(str(silence)) from None
        for _ in range(_MAX_ROUNDS):
            if frame[0] != "NEG-MSG":
                raise NoNegentropy(field(frame, 1 if frame[0] == "NOTICE" else 2, str))
            message = ours.advance(field(frame, 2, str))
            if message is not None:
                relay.send(encode(["NEG-MSG", name, message]))
            have, need, ours.have, ours.need = ours.have, ours.need, set(), set()
            await on_found(have, need)
            if message is None:
                return
            frame = await answers.next()
    raise Refused("error: the relay's reconciliation has no end")


class Puller:
    """Fetches what an ordinary relay has and we lack, and remembers whether it speaks NIP-77."""

    def __init__(self, relay: RelayClient, link: Link, take: Take, unknown: Unknown) -> None:
        """`unknown` picks the ids that are worth fetching."""
        self._relay = relay
        self._take = take
        self._unknown = unknown
        self._pager = Pager(relay, link)
        self._has_negentropy = True

    @property
    def remark(self) -> str:
        """For `Link.detail`."""
        if not (seconds := self._pager.crowded_seconds):
            return ""
        return f"events may be missing from {seconds} s of history, too busy for a relay without NIP-77"

    async def pull(
        self,
        name: str,
        wanted: JsonFilter,
        items: ItemSet,
        give: Give | None = None,
        *,
        facets: Facets | None = None,
        paged_since: int = 0,
    ) -> None:
        """`give` is handed those of `items` that the relay lacks. The rest is for `Pager.read`."""
        only_ours, only_theirs = set[str](), set[str]()

        async def note(have: set[str], need: set[str]) -> None:
            only_ours.update(have)
            only_theirs.update(await self._unknown(need))

        for is_last_try in (False, True) if self._has_negentropy else ():
            try:
                await differences(self._relay, wanted, items, note, patience=SILENCE_SECONDS)
            except NoNegentropy as refusal:
                if is_last_try or not str(refusal).startswith(AUTH_REQUIRED):
                    break
                await self._relay.authenticate()
            else:
                await self._fetch(wanted, only_theirs)
                if give:
                    await give(only_ours)
                return
        self._has_negentropy = False
        wanted = {**wanted, "since": max(wanted.get("since", 0), paged_since)}
        await self._pull_by_pages(name, wanted, items, give, facets or {})

    async def _pull_by_pages(
        self, name: str, wanted: JsonFilter, items: ItemSet, give: Give | None, facets: Facets
    ) -> None:
        """Each page is settled both ways before the next, so that a link that is often cut still gets on."""
        ours = [(int.from_bytes(item[:8]), item[8:].hex()) for item in items.between(0, len(items))]
        theirs = set[str]()  # of the dates that are not yet settled

        async def take_new(page: list[Event]) -> None:
            ids = {event.id for event in page}
            new = await self._unknown(ids)
            theirs.update(ids)
            await self._take([event for event in page if event.id in new])

        async def settle(since: int, until: int) -> None:
            dated = ours[bisect_left(ours, (since, "")) : bisect_left(ours, (until + 1, ""))]
            if give and (lacking := {each for _, each in dated} - theirs):
                await give(lacking)
            theirs.clear()

        await self._pager.read(name, wanted, facets, take_new, settle)

    async def _fetch(self, wanted: JsonFilter, ids: Iterable[str]) -> None:
        """The filter stays, since a relay may serve gift wraps only to a query for their address."""
        listed, asked = iter(ids), set[str]()

        async def take_asked(events: list[Event]) -> None:
            found = [event for event in events if event.id in asked]
            asked.difference_update(event.id for event in found)
            await self._take(found)

        while asked := set(islice(listed, _IDS_IN_A_QUERY)):
            before = 0
            while asked and len(asked) != before:  # a relay may give fewer than it is asked for
                before = len(asked)
                await self._relay.stream({**wanted, "ids": sorted(asked), "limit": before}, take_asked)
