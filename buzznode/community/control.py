"""Keeps the fold, the state and the log in step. Callers hold `lock` around each change."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence

import trio
from msgspec.structs import replace

from buzznode.community.expiry import with_expiry
from buzznode.community.fold import Fold
from buzznode.community.graph import record_tags
from buzznode.community.judgement import Judgement
from buzznode.community.notices import Notices
from buzznode.community.registers import COMMUNITY
from buzznode.community.snapshot import updated_state
from buzznode.community.state import State
from buzznode.community.views import fresh_views
from buzznode.community.visibility import reconcile
from buzznode.custody.signer import Signer
from buzznode.nostr import kinds
from buzznode.nostr.attestation import owner_of_event
from buzznode.nostr.event import Event
from buzznode.nostr.filter import Filter
from buzznode.store import rows
from buzznode.store.entry import HIDDEN, SHOWN, Entry, entry_for
from buzznode.store.log import EventLog
from buzznode.store.transaction import Transaction

Work = Callable[[Transaction], None]
#: Clients date a message a little ahead to keep it in order. A removal must not hide one just accepted.
_MAX_LEAD_SECONDS = 10


class Control:
    def __init__(self, log: EventLog, founding: Event, owner: Signer, relay: Signer) -> None:
        self.log = log
        self.founding = founding
        self.lock = trio.Lock()
        self.on_state: Callable[[State], None] = lambda state: None  # in force, not yet on disk
        self.on_committed: Callable[[State, State], None] = lambda old, new: None
        self._owner = owner
        self._relay = relay
        self._load()

    def _load(self) -> None:
        """Work everything out from the log."""
        profiles = self.log.where("kind = 0 AND state = 0 AND instr(json, CAST('[\"auth\"' AS BLOB))")
        owners = {p.event.pubkey: owner for p in profiles if (owner := owner_of_event(p.event))}
        self._introductions: dict[str, str] = dict(self.log.db.rows("SELECT agent, owner FROM introductions"))
        self.fold = Fold(self.founding, owners)
        control_kinds = ",".join(map(str, kinds.COMMANDS | {kinds.ORDER_RECORD}))
        # Records were stored in an order in which each connects.
        for state in (SHOWN, HIDDEN):
            for entry in self.log.where(f"state = {state} AND kind IN ({control_kinds}) ORDER BY +seq"):
                if entry.event.kind == kinds.ORDER_RECORD:
                    self.fold.graph.add(entry.event)
                else:
                    self.fold.commands[entry.event.id] = entry.event
        self.fold.refold()
        self._install(self._next_state(State(), [COMMUNITY, *self.fold.registers.scopes]))

    def judge(self, command: Event) -> tuple[Judgement, Event]:
        """What a live command would do, and the record that would order it. Raises `Refused`."""
        now = int(time.time())
        ahead = self.log.newest(Filter(kinds=kinds.MESSAGES, since=now + 1, until=now + _MAX_LEAD_SECONDS))
        tags = record_tags(self.founding.id, command.id, self.fold.graph.heads)
        record = self._owner.sign(
            kinds.ORDER_RECORD, tags, created_at=ahead.event.created_at if ahead else now
        )
        return self.fold.judge(command, self.fold.graph.place(record)), record

    async def apply(self, case: Judgement, record: Event) -> None:
        """Commit a live command that `judge` has just passed."""
        self.fold.extend(case, record)
        channel = channel_of_command(case.command)
        entries = [entry_for(case.command, channel), entry_for(record, None)]
        await self._commit(entries, {write.key.scope for write in case.writes}, active=channel)

    async def merge(self, entries: Sequence[Entry], also: Work | None = None) -> None:
        """Commit replicated commands, and records in an order in which each connects."""
        for entry in entries:
            if entry.event.kind == kinds.ORDER_RECORD:
                self.fold.graph.add(entry.event)
            else:
                self.fold.commands[entry.event.id] = entry.event
        await self._refold(entries, also)

    async def add_profiles(self, entries: Sequence[Entry], also: Work | None = None) -> None:
        """Commit kind 0 events. An agent's current one says who owns it."""
        newest: dict[str, Event] = {}
        for entry in entries:
            author = entry.event.pubkey
            stored = self.log.current(author, kinds.PROFILE)
            rivals = filter(None, [entry.event, newest.get(author), stored.event if stored else None])
            newest[author] = min(rivals, key=lambda event: (-event.created_at, event.id))
        before = self.fold.owners
        owners = {**before, **{author: owner_of_event(event) or "" for author, event in newest.items()}}
        self.fold.owners = {agent: owner for agent, owner in owners.items() if owner}
        if any(
            before.get(key) != self.fold.owners.get(key) for key in self.fold.owners_consulted & set(newest)
        ):
            await self._refold(entries, also)
        else:
            await self._commit(entries, (), also)

    async def introduce(self, agent: str, owner: str) -> None:
        """Keep the first owner that an agent proves by authenticating."""

        def remember(transaction: Transaction) -> None:
            transaction.db.execute("INSERT OR IGNORE INTO introductions VALUES (?, ?)", (agent, owner))

        self._introductions.setdefault(agent, owner)
        await self._commit([], (), remember)

    async def refresh(self, scopes: Collection[str]) -> None:
        """Read these scopes afresh, for their TTL, and bring their views up to date."""
        await self._commit([], scopes)

    async def _refold(self, entries: Sequence[Entry], also: Work | None) -> None:
        fold = self.fold
        was_applied, scopes = set(fold.applied), {COMMUNITY, *fold.registers.scopes}
        fold.refold()
        for entry in entries:
            if entry.event.kind in kinds.COMMANDS and entry.event.id not in fold.applied:
                entry.state = HIDDEN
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

        await self._commit(entries, scopes | fold.registers.scopes.keys(), show_only_what_counts)

    def _next_state(self, state: State, scopes: Iterable[str], active: str | None = None) -> State:
        state = updated_state(state, self.fold, scopes)
        timed = {
            scope: with_expiry(state.channels[scope], self.log, active_now=scope == active)
            for scope in scopes
            if scope in state.channels
        }
        owners = {**self._introductions, **self.fold.owners}
        return replace(state, channels=state.channels | timed, owners=owners)

    async def _commit(
        self,
        entries: Sequence[Entry],
        scopes: Collection[str],
        also: Work | None = None,
        active: str | None = None,
    ) -> None:
        old = self.state
        new = self._next_state(old, scopes, active)
        channels = [
            c for scope in sorted(scopes) if (c := new.channels.get(scope, new.deleted_channels.get(scope)))
        ]
        changed = [c for c in channels if c != old.channels.get(c.id, old.deleted_channels.get(c.id))]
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
        try:
            await self.log.change(work)
        except Exception:
            self._load()
            raise
        self.on_committed(old, new)

    def _install(self, state: State) -> None:
        self.state = state
        self.log.owners = state.owners
        self.on_state(state)


def channel_of_command(command: Event) -> str | None:
    return command.tag("h") if command.kind in kinds.CHANNEL_COMMANDS else None
