"""Finding how a relay's events differ from ours: by NIP-77, or by paged queries where that is missing."""

from collections.abc import Awaitable, Callable, Iterable
from itertools import islice

from buzznode.errors import BuzzError, Refused
from buzznode.nostr.event import Event, encode
from buzznode.nostr.itemset import ItemSet
from buzznode.nostr.negentropy import FRAME_LIMIT, Initiator
from buzznode.relay.websocket import SocketClosed
from buzznode.sync.client import ANSWER_SECONDS, AUTH_REQUIRED, JsonFilter, RelayClient, Take, field

#: A relay without NIP-77 may say nothing at all.
SILENCE_SECONDS = 5
PAGE_EVENTS = 500
_IDS_IN_A_QUERY = 100
_MAX_ROUNDS = 10_000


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

    def __init__(self, relay: RelayClient) -> None:
        self._relay = relay
        self.has_negentropy = True

    async def pull(
        self,
        wanted: JsonFilter,
        items: ItemSet,
        take: Take,
        unknown: Callable[[set[str]], Awaitable[set[str]]],
        paged_since: int = 0,
    ) -> set[str]:
        """Returns those of `items` that the relay lacks. `unknown` picks the ids that are worth fetching."""
        only_ours, only_theirs = set[str](), set[str]()

        async def note(have: set[str], need: set[str]) -> None:
            only_ours.update(have)
            only_theirs.update(await unknown(need))

        for is_last_try in (False, True) if self.has_negentropy else ():
            try:
                await differences(self._relay, wanted, items, note, patience=SILENCE_SECONDS)
            except NoNegentropy as refusal:
                if is_last_try or not str(refusal).startswith(AUTH_REQUIRED):
                    break
                await self._relay.authenticate()
            else:
                await self._fetch(wanted, only_theirs, take)
                return only_ours
        self.has_negentropy = False
        only_ours = {item[8:].hex() for item in items.between(0, len(items))}

        async def take_new(page: list[Event]) -> None:
            ids = {event.id for event in page}
            new = await unknown(ids - only_ours)
            only_ours.difference_update(ids)
            await take([event for event in page if event.id in new])

        await self._page_through({**wanted, "since": max(wanted.get("since", 0), paged_since)}, take_new)
        return only_ours

    async def _fetch(self, wanted: JsonFilter, ids: Iterable[str], take: Take) -> None:
        """The filter stays, since a relay may serve gift wraps only to a query for their address."""
        listed, asked = iter(ids), set[str]()

        async def take_asked(events: list[Event]) -> None:
            found = [event for event in events if event.id in asked]
            asked.difference_update(event.id for event in found)
            await take(found)

        while asked := set(islice(listed, _IDS_IN_A_QUERY)):
            before = 0
            while asked and len(asked) != before:  # a relay may give fewer than it is asked for
                before = len(asked)
                await self._relay.stream({**wanted, "ids": sorted(asked), "limit": before}, take_asked)

    async def _page_through(self, wanted: JsonFilter, take: Take) -> None:
        """Newest first. A page may end within a second, so the next one starts at that same second."""
        page: dict[str, int] = {}  # ids and their dates
        earlier: dict[str, int] = {}
        until: dict[str, int] = {}

        async def take_new(events: list[Event]) -> None:
            page.update((event.id, event.created_at) for event in events)
            await take([event for event in events if event.id not in earlier])

        while True:
            await self._relay.stream({**wanted, **until, "limit": PAGE_EVENTS}, take_new)
            if not page:
                return
            oldest, has_new = min(page.values()), bool(page.keys() - earlier.keys())
            if oldest > until.get("until", oldest):
                raise Refused("error: the relay ignores `until`, so its history cannot be read")
            if not (has_new or oldest):
                return
            earlier = {each: date for each, date in (earlier | page).items() if date == oldest}
            until = {"until": oldest if has_new else oldest - 1}
            page.clear()
