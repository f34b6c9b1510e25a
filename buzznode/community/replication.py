"""Events that were first accepted somewhere else, by sync or import: of any age, and in any order."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
import trio

from buzznode.community.channel_ids import may_create
from buzznode.community.community import Community
from buzznode.community.control import Work
from buzznode.community.graph import is_record_of
from buzznode.community.live_content import speaks_for
from buzznode.community.shape import checked_entry
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, encode, verify
from buzznode.store.database import insert_rows
from buzznode.store.entry import PURGED, Entry, Origin
from buzznode.store.rows import decode_stored
from buzznode.store.transaction import Transaction, known_ids

_AIMED_KINDS = (kinds.REACTION, kinds.DELETION, kinds.EDIT)


class Tally(msgspec.Struct):
    new: int = 0
    known: int = 0
    waiting: int = 0
    refused: Counter[str] = msgspec.field(default_factory=Counter)  # by reason


async def replicate(community: Community, events: Sequence[Event], origin: Origin) -> Tally:
    """Verify and store a batch. What cannot be shown yet waits, and is tried again with each later batch."""
    tally = Tally()
    known = await community.log.db.read(lambda db: known_ids(db, [event.id for event in events]))
    fresh = [event for event in events if event.id not in known]
    entries = await trio.to_thread.run_sync(_verified, community.id, fresh, origin, tally)
    async with community.control.lock:
        entries = _without_rivals(community, entries, tally)
        await _Settlement(community).run(entries)
    still_waiting = _waiting_among(community, entries)
    tally.waiting = len(still_waiting)
    tally.new = sum(bool(entry.seq) and entry.state != PURGED for entry in entries)
    tally.known = len(events) - tally.new - tally.waiting - tally.refused.total()
    return tally


async def release_waiting(community: Community) -> None:
    """Run until cancelled, showing whatever a change of state has cleared."""
    while True:
        changed = community.next_change()
        if community.log.db.rows("SELECT 1 FROM waiting LIMIT 1"):
            async with community.control.lock:
                await _Settlement(community).run([])
        await changed.wait()


def _verified(community: str, events: list[Event], origin: Origin, tally: Tally) -> list[Entry]:
    entries = {}
    for event in events:
        try:
            verify(event)
            if kinds.is_ephemeral(event.kind) or event.kind in kinds.LOCAL_ONLY:
                raise Refused("restricted: this kind stays on the relay that made it")
            if event.kind == kinds.FOUNDING or event.tag("community") not in (None, community):
                raise Refused("invalid: this event belongs to another community")
            if event.kind == kinds.ORDER_RECORD and not is_record_of(event, community):
                raise Refused("invalid: malformed order record")
            entries[event.id] = checked_entry(event, origin)
        except Refused as refusal:
            tally.refused[str(refusal)] += 1
    return list(entries.values())


def _without_rivals(community: Community, entries: list[Entry], tally: Tally) -> list[Entry]:
    """Nothing says which of two creations of a client-chosen id is true, so the one that is here stays."""
    if not any(entry.event.kind == kinds.CHANNEL_CREATE for entry in entries):
        return entries
    commands = community.control.fold.commands.values()
    creators = {event.tag("h"): event.pubkey for event in commands if event.kind == kinds.CHANNEL_CREATE}
    kept = []
    for entry in entries:
        channel, author = entry.channel or "", entry.event.pubkey
        if entry.event.kind != kinds.CHANNEL_CREATE or (
            may_create(channel, community.id, author) and creators.setdefault(channel, author) == author
        ):
            kept.append(entry)
        else:
            tally.refused[f"invalid: a rival creation of channel {channel}"] += 1
    return kept


def _waiting_among(community: Community, entries: list[Entry]) -> list[Any]:
    ids = encode([entry.event.id for entry in entries if not entry.seq]).decode()
    return community.log.db.rows("SELECT 1 FROM json_each(?) JOIN waiting ON waiting.id = unhex(value)", ids)


class _Settlement:
    """Stores all that can be stored, of a batch and of what was waiting, and leaves the rest waiting."""

    def __init__(self, community: Community) -> None:
        self._community = community
        self._log = community.log
        self._control = community.control

    async def run(self, entries: list[Entry]) -> None:
        pending = {entry.event.id: entry for entry in entries}
        arrivals = set(pending)
        # Each step can clear the way for the others: a command for a profile, a profile for its messages.
        while True:
            pending = {entry.event.id: entry for entry in self._worth_retrying()} | pending
            before = len(pending)
            for ready, store in (
                (self._ready_control, self._control.merge),
                (self._ready_profiles, self._control.add_profiles),
                (self._ready_content, self._store_content),
            ):
                if taken := ready(list(pending.values())):
                    await store(taken, partial(_stop_waiting, taken))
                    for entry in taken:
                        del pending[entry.event.id]
            if len(pending) == before:
                break
        if rest := [entry for entry in pending.values() if entry.event.id in arrivals]:
            await self._log.change(lambda transaction: _keep_waiting(transaction, rest))

    def _worth_retrying(self) -> list[Entry]:
        db, state = self._log.db, self._community.state
        found = db.rows("SELECT json, origin FROM waiting WHERE channel IS NULL ORDER BY rowid")
        for channel_id, author, oldest in db.rows(
            "SELECT channel, author, min(created_at) FROM waiting WHERE channel IS NOT NULL GROUP BY 1, 2"
        ):
            channel = state.channels.get(channel_id)
            if channel and oldest <= channel.post_deadline(author):
                sql = "SELECT json, origin FROM waiting WHERE channel = ? AND author = ? AND created_at <= ?"
                found += db.rows(sql, channel_id, author, channel.post_deadline(author))
        entries = [checked_entry(decode_stored(json), origin) for json, origin in found]
        return sorted(entries, key=lambda entry: entry.event.created_at)

    def _ready_control(self, entries: list[Entry]) -> list[Entry]:
        """Records that connect, each after those it names, and commands that a record orders."""
        fold = self._control.fold
        control = [entry for entry in entries if entry.event.kind in kinds.CONTROL]
        if not control:
            return []
        connected = set(fold.graph.records)
        blocked: dict[str, list[Entry]] = {}
        queue = [entry for entry in control if entry.event.kind == kinds.ORDER_RECORD]
        records = []
        while queue:
            entry = queue.pop()
            missing = next((prev for prev in entry.event.values("prev") if prev not in connected), None)
            if missing:
                blocked.setdefault(missing, []).append(entry)
            elif entry.event.id not in connected:
                connected.add(entry.event.id)
                records.append(entry)
                queue += blocked.pop(entry.event.id, [])
        ordered = {record.command for record in fold.graph.records.values()}
        ordered.update(entry.event.tag("command") or "" for entry in records)
        commands = [e for e in control if e.event.kind in kinds.COMMANDS and e.event.id in ordered]
        return commands + records

    def _ready_profiles(self, entries: list[Entry]) -> list[Entry]:
        state = self._community.state
        return [e for e in entries if e.event.kind == kinds.PROFILE and state.shows(e.event, None)]

    def _ready_content(self, entries: list[Entry]) -> list[Entry]:
        state = self._community.state
        ready: dict[str, Entry] = {}
        for entry in entries:
            kind = entry.event.kind
            if (
                kind not in kinds.CONTROL
                and kind != kinds.PROFILE
                and (kind not in _AIMED_KINDS or self._fits_target(entry, ready))
                and state.shows(entry.event, entry.channel)
            ):
                ready[entry.event.id] = entry
        return list(ready.values())

    def _fits_target(self, entry: Entry, ready: dict[str, Entry]) -> bool:
        event = entry.event
        targets = event.values("e")
        if not targets or (event.kind == kinds.REACTION and entry.channel):
            return True
        earlier = ready.get(targets[-1])
        trace = (earlier.event.pubkey, earlier.channel) if earlier else self._log.trace(targets[-1])
        if trace is None:
            # A deletion's target may be purged everywhere else, and must stay deleted if it does come.
            return event.kind == kinds.DELETION
        author, channel = trace
        entry.channel = entry.channel or channel
        if event.kind == kinds.EDIT and entry.channel != channel:
            return False
        return event.kind == kinds.REACTION or speaks_for(self._community.state, event.pubkey, author)

    async def _store_content(self, entries: Sequence[Entry], also: Work | None = None) -> None:
        def work(transaction: Transaction) -> None:
            transaction.append(entries)
            if also:
                also(transaction)

        await self._log.change(work)


def _stop_waiting(entries: list[Entry], transaction: Transaction) -> None:
    if transaction.db.execute("SELECT 1 FROM waiting LIMIT 1").get:
        ids = encode([entry.event.id for entry in entries]).decode()
        transaction.db.execute(
            "DELETE FROM waiting WHERE id IN (SELECT unhex(value) FROM json_each(?))", (ids,)
        )


def _keep_waiting(transaction: Transaction, entries: list[Entry]) -> None:
    waiting = []
    for entry in entries:
        event = entry.event
        needs_only_rights = event.kind not in kinds.CONTROL and event.kind not in _AIMED_KINDS
        channel = entry.channel if needs_only_rights else None
        waiting.append(
            (bytes.fromhex(event.id), event.pubkey, channel, event.created_at, entry.origin, entry.json)
        )
    insert_rows(transaction.db, "INSERT OR IGNORE INTO waiting", waiting)
