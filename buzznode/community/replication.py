"""Events that were first accepted somewhere else, by sync or import: of any age, and in any order."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from itertools import islice

import msgspec
import trio

from buzznode.community import waiting
from buzznode.community.channel_ids import may_create
from buzznode.community.checkers import Checkers
from buzznode.community.community import Community
from buzznode.community.graph import is_record_of
from buzznode.community.settlement import Settlement
from buzznode.community.shape import checked_entry
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, verify
from buzznode.store.database import StorageError
from buzznode.store.entry import PURGED, Entry, Origin
from buzznode.store.transaction import known_ids
from buzznode.tasks import background

VERIFYING_THREADS = 3
_BATCHES_AHEAD = 3  # of the writer; this bounds the memory that an import takes
_PAGE = 4096
_ID_BYTES = 32
#: Chat is most of any history, and needs none of `_check_kind`.
_PLAIN_KINDS = kinds.MESSAGES | {kinds.REACTION}


class Tally(msgspec.Struct):
    new: int = 0
    known: int = 0  # or superseded, or deleted by its author
    waiting: int = 0
    refused: Counter[str] = msgspec.field(default_factory=Counter)  # by reason
    waiting_for: Counter[str] = msgspec.field(default_factory=Counter)


async def replicate(community: Community, events: Sequence[Event], origin: Origin) -> Tally:
    """Verify and store a batch. What cannot be shown yet waits until it can."""
    intake = Intake(community, origin)
    await intake.take(events)
    return await intake.tally()


async def release_waiting(community: Community) -> None:
    """Run until cancelled, showing whatever a live change of state has cleared."""
    db, owners = community.log.db, None
    while True:
        changed = community.next_change()
        if not db.read_nowait(waiting.is_empty):
            try:
                async with community.control.lock:
                    state, settlement = community.state, Settlement(community)
                    if owners is None:
                        await settlement.release(await db.read(waiting.with_targets_present))
                    await settlement.release(await db.read(partial(waiting.permitted, state=state)))
                    if owners != state.owners:
                        await settlement.release(db.read_nowait(_lacking_an_owner))
                    owners = state.owners
            except StorageError:  # already logged; they still wait, and a full disk must not stop the node
                pass
        await changed.wait()


_lacking_an_owner = partial(waiting.needing, needs=[waiting.OWNERSHIP])


class Intake:
    """Any number of batches from one source, counted together."""

    def __init__(
        self,
        community: Community,
        origin: Origin,
        on_refusal: Callable[[Event, str], None] = lambda event, reason: None,
        checkers: Checkers | None = None,
    ) -> None:
        self._checkers = checkers
        self._community = community
        self._origin = origin
        self._on_refusal = on_refusal
        self._verifiers = trio.CapacityLimiter(VERIFYING_THREADS)
        self._taken = 0
        self._new = 0
        self._refused = Counter[str]()
        self._waited = bytearray()  # ids, packed, since there may be millions

    async def take(self, events: Sequence[Event]) -> None:
        await self._store(await self._verified(events))

    async def take_all(self, batches: Iterator[list[Event]], on_batch: Callable[[], Awaitable[None]]) -> None:
        """Read in a thread, verify in others and write, all at once. Batches are stored in their order."""
        send, receive = trio.open_memory_channel[trio.MemoryReceiveChannel[list[Entry]]](_BATCHES_AHEAD)

        async def check(events: list[Event], result: trio.MemorySendChannel[list[Entry]]) -> None:
            result.send_nowait(await self._verified(events))

        async def read() -> None:
            while (events := await trio.to_thread.run_sync(next, batches, None)) is not None:
                result, awaited = trio.open_memory_channel[list[Entry]](1)
                nursery.start_soon(check, events, result)
                await send.send(awaited)
            send.close()

        async with background() as nursery:
            nursery.start_soon(read)
            async for awaited in receive:
                await self._store(await awaited.receive())
                await on_batch()

    def refuse(self, event: Event, reason: str) -> None:
        """Count an event that the caller has turned away itself."""
        self._taken += 1
        self._refuse(event, reason)

    async def tally(self) -> Tally:
        """As things stand: an event that waited for a later batch counts as new."""
        db, state = self._community.log.db, self._community.state
        tally = Tally(self._new, refused=self._refused)
        ids = (self._waited[at : at + _ID_BYTES].hex() for at in range(0, len(self._waited), _ID_BYTES))
        while page := list(islice(ids, _PAGE)):
            tally.waiting_for += await db.read(partial(waiting.reasons, state=state, ids=page))
            tally.new += len(await db.read(partial(known_ids, ids=page)))
        tally.waiting = tally.waiting_for.total()
        tally.known = self._taken - tally.new - tally.waiting - tally.refused.total()
        return tally

    def _refuse(self, event: Event, reason: str) -> None:
        self._refused[reason] += 1
        self._on_refusal(event, reason)

    async def _verified(self, events: Sequence[Event]) -> list[Entry]:
        self._taken += len(events)
        known = await self._community.log.db.read(partial(known_ids, ids=[event.id for event in events]))
        if not (fresh := [event for event in events if event.id not in known] if known else events):
            return []
        entries, refusals = await trio.to_thread.run_sync(
            _checked, self._community.id, fresh, self._origin, self._checkers, limiter=self._verifiers
        )
        for event, reason in refusals:
            self._refuse(event, reason)
        return entries

    async def _store(self, entries: list[Entry]) -> None:
        def on_rival(entry: Entry) -> None:
            self._refuse(entry.event, _rival(entry))

        if entries:
            async with self._community.control.lock:
                waited = await Settlement(self._community, on_rival).store(entries)
            self._new += sum(1 for entry in entries if entry.seq and entry.state != PURGED)
            if waited:
                ours = {entry.event.id for entry in entries}
                self._waited += bytes.fromhex("".join(ours.intersection(e.event.id for e in waited)))


def _checked(
    community: str, events: Sequence[Event], origin: Origin, checkers: Checkers | None
) -> tuple[list[Entry], list[tuple[Event, str]]]:
    entries, refusals = {}, []
    for event, is_sound in zip(
        events, checkers.sound(events) if checkers else bytes(len(events)), strict=True
    ):
        try:
            if not is_sound:
                verify(event)  # which also says what is wrong
            entry = checked_entry(event, origin)
            if event.kind not in _PLAIN_KINDS:
                _check_kind(entry, community)
            entries[event.id] = entry
        except Refused as refusal:
            refusals.append((event, str(refusal)))
    return list(entries.values()), refusals


def _check_kind(entry: Entry, community: str) -> None:
    event, kind = entry.event, entry.event.kind
    if kinds.is_ephemeral(kind) or kind in kinds.LOCAL_ONLY:
        raise Refused("restricted: this kind stays on the relay that made it")
    if kind == kinds.FOUNDING or (kind in kinds.CONTROL and event.tag("community") not in (None, community)):
        raise Refused("invalid: this event belongs to another community")
    if kind == kinds.ORDER_RECORD and not is_record_of(event, community):
        raise Refused("invalid: malformed order record")
    if kind == kinds.CHANNEL_CREATE and not may_create(entry.channel or "", community, event.pubkey):
        raise Refused(_rival(entry))


def _rival(entry: Entry) -> str:
    return f"invalid: a rival creation of channel {entry.channel}"
