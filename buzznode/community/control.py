"""Keeps the fold, the state and the log in step. Callers hold `lock` around each change."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

import trio
from msgspec.structs import replace

from buzznode.community.expiry import with_expiry
from buzznode.community.fold import Fold, channel_of_command
from buzznode.community.judgement import Judgement
from buzznode.community.notices import Notices
from buzznode.community.ordering import order
from buzznode.community.registers import COMMUNITY
from buzznode.community.snapshot import updated_state
from buzznode.community.state import State
from buzznode.community.views import fresh_views
from buzznode.community.visibility import reconcile
from buzznode.custody.signer import Signer
from buzznode.nostr import kinds
from buzznode.nostr.attestation import owner_of_event
from buzznode.nostr.event import Event
from buzznode.store import rows
from buzznode.store.entry import HIDDEN, SHOWN, Entry, entry_for
from buzznode.store.log import EventLog
from buzznode.store.transaction import Transaction

Work = Callable[[Transaction], None]


class Control:
    def __init__(self, log: EventLog, founding: Event, owner: Signer, relay: Signer) -> None:
        self.log = log
        self.founding = founding
        self.lock = trio.Lock()
        self.on_state: Callable[[State], None] = lambda state: None  # in force, not yet on disk
        self.on_committed: Callable[[State, State], None] = lambda old, new: None
        self._owner = owner
        self._relay = relay
        self._load_fold()
        self._install(self._next_state(State(), [COMMUNITY, *self.fold.registers.scopes]))
        self.stored_state = self.state  # differs from `state` only while a change is being written

    def _load_fold(self) -> None:
        profiles = (entry.event for entry in self._stored([kinds.PROFILE]))
        owners = {event.pubkey: owner for event in profiles if (owner := owner_of_event(event))}
        self._introductions: dict[str, str] = dict(self.log.db.rows("SELECT agent, owner FROM introductions"))
        self.fold = Fold(self.founding, owners)
        # Records were stored in an order in which each connects.
        stored = self._stored(kinds.COMMANDS | {kinds.ORDER_RECORD})
        if self.fold.add(entry.event for entry in stored) is None:
            self.fold.refold()

    @property
    def _owners(self) -> dict[str, str]:
        """An agent's profile overrides what it proved by authenticating."""
        return {**self._introductions, **self.fold.owners}

    def _stored(self, wanted: Iterable[int]) -> Iterator[Entry]:
        """Shown or hidden, in the log's order."""
        among = ",".join(map(str, wanted))
        each = (
            f"SELECT seq FROM events WHERE state = {state} AND kind IN ({among})" for state in (SHOWN, HIDDEN)
        )
        return self.log.scan(" UNION ALL ".join(each))

    def judge(self, command: Event) -> tuple[Judgement, Event]:
        """What a live command would do, and the record that would order it. Raises `Refused`."""
        return order(command, self._owner, self.fold, self.state, self.log)

    async def apply(self, case: Judgement, record: Event) -> None:
        """Commit a live command that `judge` has just passed."""
        command, channel = case.command, channel_of_command(case.command)
        entries = [entry_for(command, channel), entry_for(record, None)]
        # An author's own deletion leaves the state alone, so comparing states would not announce it.
        if command.kind == kinds.MODERATE and not case.writes:
            notices = Notices(self._relay, self.fold.registers)
            notices.of_deletion(self.state.channels[channel or ""], command.tag("e") or "", command)
            entries += notices.entries
        await self.merge(entries, active=None if command.kind == kinds.CHANNEL_LEAVE else channel)

    async def merge(
        self, entries: Sequence[Entry], also: Work | None = None, active: str | None = None
    ) -> None:
        """Commit commands, and records in an order in which each connects.

        `also` joins the same transaction. `active` is a channel whose TTL starts again.
        """
        with self._undoing_on_failure():
            cases = self.fold.add(entry.event for entry in entries if entry.event.kind in kinds.CONTROL)
            if cases is None:
                await self._refold(entries, also, active)
            else:
                self._hide_what_does_not_count(entries)
                scopes = {write.key.scope for case in cases for write in case.writes}
                await self._commit(entries, scopes, also, active)

    async def add_profiles(self, entries: Sequence[Entry], also: Work | None = None) -> None:
        """Commit kind 0 events. An agent's current one says who owns it."""
        newest: dict[str, Event] = {}
        for entry in entries:
            author = entry.event.pubkey
            stored = self.log.where("author = ? AND kind = 0 AND address = ''", self.log.names.number(author))
            rivals = filter(None, [entry.event, newest.get(author), *(other.event for other in stored)])
            newest[author] = min(rivals, key=lambda event: (-event.created_at, event.id))
        before = self.fold.owners
        owners = {**before, **{author: owner_of_event(event) or "" for author, event in newest.items()}}
        with self._undoing_on_failure():
            self.fold.owners = {agent: owner for agent, owner in owners.items() if owner}
            consulted = self.fold.owners_consulted.intersection(newest)
            if any(before.get(key) != self.fold.owners.get(key) for key in consulted):
                await self._refold(entries, also)
            else:
                await self._commit(entries, (), also)

    async def introduce(self, agent: str, owner: str) -> None:
        """Keep the first owner that an agent proves by authenticating."""

        def remember(transaction: Transaction) -> None:
            transaction.db.execute("INSERT OR IGNORE INTO introductions VALUES (?, ?)", (agent, owner))

        with self._undoing_on_failure():
            self._introductions.setdefault(agent, owner)
            await self._commit([], (), remember)

    async def refresh(self, scopes: Collection[str]) -> None:
        """Read these scopes afresh, for their TTL, and bring their views up to date."""
        with self._undoing_on_failure():
            await self._commit([], scopes)

    @contextmanager
    def _undoing_on_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            self._install(self.stored_state)
            self._load_fold()
            raise

    def _hide_what_does_not_count(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            if entry.event.kind in kinds.COMMANDS and entry.event.id not in self.fold.applied:
                entry.state = HIDDEN

    async def _refold(self, entries: Sequence[Entry], also: Work | None, active: str | None = None) -> None:
        fold = self.fold
        was_applied, scopes = set(fold.applied), {COMMUNITY, *fold.registers.scopes}
        fold.refold()
        self._hide_what_does_not_count(entries)
        turned = {
            command: command in fold.applied for command in was_applied.symmetric_difference(fold.applied)
        }

        def show_only_what_counts(transaction: Transaction) -> None:
            for command, counts in turned.items():
                for entry in rows.where(transaction.db, transaction.names, "id = unhex(?)", command):
                    if (entry.state == SHOWN) != counts:
                        transaction.set_state(entry, SHOWN if counts else HIDDEN)
            if also:
                also(transaction)

        await self._commit(entries, scopes | fold.registers.scopes.keys(), show_only_what_counts, active)

    def _next_state(self, state: State, scopes: Iterable[str], active: str | None = None) -> State:
        state = updated_state(state, self.fold, scopes)
        timed = {
            scope: with_expiry(state.channels[scope], self.log, active_now=scope == active)
            for scope in scopes
            if scope in state.channels
        }
        return replace(state, channels=state.channels | timed, owners=self._owners)

    async def _commit(
        self,
        entries: Sequence[Entry],
        scopes: Collection[str],
        also: Work | None = None,
        active: str | None = None,
    ) -> None:
        old = self.state
        new = self._next_state(old, scopes, active)
        channels = list(filter(None, map(new.channel_even_if_deleted, sorted(scopes))))
        changed = [channel for channel in channels if channel != old.channel_even_if_deleted(channel.id)]
        notices = Notices(self._relay, self.fold.registers)
        notices.of_roster(old, new)
        for channel in changed:
            if not channel.deleted or channel.id in old.channels:
                notices.of_channel(old.channels.get(channel.id), channel)
        live_channels = [channel for channel in channels if not channel.deleted]
        views = list(fresh_views(self.log, self._relay, new, live_channels, roster=COMMUNITY in scopes))

        def work(transaction: Transaction) -> None:
            transaction.owners = new.owners
            transaction.append([*entries, *views, *notices.entries])
            reconcile(transaction, old, new, changed)
            if also:
                also(transaction)

        # In force at once: the log keeps its order, so whatever is allowed from now on lands after this.
        self._install(new)
        await self.log.change(work)
        self.stored_state = new
        self.on_committed(old, new)

    def _install(self, state: State) -> None:
        self.state = state
        self.log.owners = state.owners
        self.on_state(state)
