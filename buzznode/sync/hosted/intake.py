"""Storing what the relay sends: verified, with references in our ids, and without echoes or second copies."""

import logging
from collections.abc import Sequence
from functools import partial
from hashlib import sha256

import trio

from buzznode.community.replica.outbox import ACCEPTED, SENT
from buzznode.community.shape import checked_entry
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, encode, verify
from buzznode.nostr.threads import display_order
from buzznode.store.entry import HIDDEN, Entry, Origin, entry_for, localised_entry
from buzznode.store.transaction import Transaction, known_ids
from buzznode.sync.hosted import ids
from buzznode.sync.hosted.media import local_imeta
from buzznode.sync.hosted.session import Session

logger = logging.getLogger(__name__)


class Intake:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._log = session.log
        self._outbox = session.replica.outbox

    async def store(self, events: Sequence[Event], channel: str | None) -> int:
        """The number that were new. `channel` is where they were read, by its id here."""
        log, replica = self._log, self._session.replica
        by_id = {event.id: event for event in events}
        known = await log.db.read(partial(known_ids, ids=list(by_id)))
        fresh = [event for event in by_id.values() if event.id not in known]
        fresh = await trio.to_thread.run_sync(_verified, fresh) if fresh else []
        async with replica.lock:
            aliases, echoes, fresh = self._without_copies(sorted(fresh, key=display_order))
            echoes |= {event_id: event_id for event_id in known}
            arrived = [
                (echoes[p.id], p.seq) for p in self._outbox.of(echoes) if p.state not in (SENT, ACCEPTED)
            ]
            local = ids.local_ids(log.db, {ref for event in fresh for ref in ids.references(event)}) | aliases
            entries = [entry for event in fresh if (entry := self._entry(event, channel, local))]
            profiles = [entry for entry in entries if entry.event.kind == kinds.PROFILE]

            def write(transaction: Transaction) -> None:
                ids.remember(transaction.db, aliases)
                sql = f"UPDATE outbox SET state = '{SENT}', reason = '', remote = ? WHERE seq = ?"
                transaction.db.executemany(sql, arrived)
                transaction.append([entry for entry in entries if entry.event.kind != kinds.PROFILE])

            if profiles:
                await replica.add_profiles(profiles)
            if any(entry.event.kind == kinds.MODERATE for entry in entries):
                await replica.adopt({}, write)
            elif entries or aliases or arrived:
                await log.change(write)
        if arrived:
            self._outbox.announce()
        return sum(1 for entry in entries if entry.seq)

    def _without_copies(self, events: list[Event]) -> tuple[dict[str, str], dict[str, str], list[Event]]:
        """New aliases; the remote id of each event of ours that has come back; and the events to keep."""
        marks = {event.id: _mark(event) for event in events if event.has(ids.ORIGINAL_TAG)}
        known = ids.local_ids(self._log.db, [*(event.id for event in events), *marks.values()])
        aliases, echoes, kept = dict[str, str](), dict[str, str](), list[Event]()
        for event in events:
            first = known.get(event.id)
            if not first and (mark := marks.get(event.id)):
                first = known.get(mark) or aliases.get(mark) or self._original_of(event)
                aliases[event.id if first else mark] = first or event.id
            if first:
                echoes[first] = event.id
            else:
                kept.append(event)
        return aliases, echoes, kept

    def _original_of(self, copy: Event) -> str | None:
        """If it is here: written here, as on a restored node, or stored as it was first signed."""
        original = copy.tag(ids.ORIGINAL_TAG) or ""
        if any(parcel.author == copy.pubkey for parcel in self._outbox.of([original])):
            return original
        stored = self._log.get(original)
        return original if stored and _mark(stored.event, original) == _mark(copy) else None

    def _entry(self, event: Event, channel: str | None, local: dict[str, str]) -> Entry | None:
        session = self._session
        tags = ids.translated(event.tags, lambda name, value: local.get(value, value))
        tags = [local_imeta(tag) if tag[0] == "imeta" else tag for tag in tags]
        try:
            if event.kind == kinds.SYSTEM_MESSAGE and event.pubkey == session.replica.relay_key:
                tagged = event.tag("h")
            else:
                tagged = checked_entry(event, Origin.SYNCED).channel
        except Refused as refusal:
            logger.warning("left out event %s of %s: %s", event.id, session.bridge.url, refusal)
            return None
        if tagged and local.get(tagged, tagged) != channel:
            return None
        if event.kind not in (kinds.REACTION, kinds.DELETION) and not tagged:
            channel = None
        elif channel is None and (target := event.tag("e")):
            # A filter with no channel also finds deletions in channels, which their own filters bring.
            trace = self._log.trace(local.get(target, target))
            if trace is None or trace.channel:
                return None
        if tags == event.tags:
            entry = entry_for(event, channel, Origin.SYNCED)
        else:
            entry = localised_entry(event, tags, channel, Origin.SYNCED)
        if not session.community.state.shows(entry.event, channel):
            entry.state = HIDDEN
        return entry


def _mark(event: Event, original: str | None = None) -> str:
    """What all copies of one event share. With the text in it, nobody can hide new words as a copy."""
    original = original or event.tag(ids.ORIGINAL_TAG)
    return sha256(encode(["copy", original, event.pubkey, event.kind, event.content])).hexdigest()


def _verified(events: list[Event]) -> list[Event]:
    good = []
    for event in events:
        try:
            verify(event)
            good.append(event)
        except Refused as refusal:
            logger.warning("left out event %s: %s", event.id, refusal)
    return good
