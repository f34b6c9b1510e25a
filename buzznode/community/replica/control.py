"""A replica's state: the hosted relay's views, with the commands that are on their way laid over them."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from buzznode.community.control import Control, Work
from buzznode.community.fold import channel_of_command
from buzznode.community.judgement import Judgement
from buzznode.community.registers import COMMUNITY
from buzznode.community.replica.forecast import forecast
from buzznode.community.replica.outbox import DROPPED, REFUSED, Outbox
from buzznode.community.replica.views import ReplicaState, Views, archived_in, channel_in, roster_in
from buzznode.community.roles import MEMBER
from buzznode.community.state import Channel, State
from buzznode.community.views import fresh_views
from buzznode.community.visibility import honour_new_owners
from buzznode.custody.signer import Signer
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, encode
from buzznode.nostr.filter import Filter
from buzznode.store import rows
from buzznode.store.entry import HIDDEN, SHOWN, Entry, entry_for
from buzznode.store.log import EventLog
from buzznode.store.transaction import Transaction


def replica_founding(owner: Signer, name: str, url: str, relay_key: str) -> Event:
    """It never leaves this node. It pins the relay's address and the key that signs its views."""
    tags = [["name", name], ["hosted", url], ["self", relay_key], ["nonce", os.urandom(16).hex()]]
    return owner.sign(kinds.FOUNDING, tags)


def is_replica(founding: Event, owner: Signer) -> bool:
    return founding.has("hosted") and founding.pubkey == owner.pubkey


class ReplicaControl(Control):
    """Callers hold `lock` around each change."""

    def __init__(self, log: EventLog, founding: Event, owner: Signer, relay: Signer) -> None:
        self.url = founding.tag("hosted") or ""  # the relay's origin, by http or https
        self.relay_key = founding.tag("self") or ""
        self.outbox = Outbox(log, relay.pubkey)
        self._authority = replace(founding, pubkey=self.relay_key)
        self.views: dict[str, Views] = {}  # by scope
        for scope, kind, json in log.db.rows("SELECT scope, kind, json FROM hosted_views"):
            self.views[scope] = {**self.views.get(scope, {}), kind: rows.decode_stored(json)}
        #: As the relay last described them.
        self.confirmed = {
            scope: channel_in(scope, v) for scope, v in self.views.items() if scope != COMMUNITY
        }
        super().__init__(log, founding, owner, relay)

    def judge(self, command: Event) -> tuple[Judgement, Event]:
        """The relay orders commands, so there is no record, and the command stands in for one."""
        if command.kind == kinds.DM_ADD:
            raise Refused("restricted: a hosted DM cannot grow from here; open one with everyone in it")
        if command.kind in (kinds.VOUCH, kinds.ROSTER_LEAVE):
            raise Refused("restricted: this cannot be sent to a hosted relay from here; use a Buzz app")
        return forecast(self.state, self._authority, command)[0], command

    async def apply(self, case: Judgement, record: Event) -> None:
        await self._commit([entry_for(case.command, channel_of_command(case.command))], ())

    def as_signed(self, event: Event) -> Event:
        """A stored event with the tags that its signature covers, where they differ from ours."""
        entry = self.log.get(event.id)
        return rows.decode_stored(entry.json) if entry else event

    async def adopt(self, views: Mapping[str, Views], also: Work) -> None:
        """Take the relay's word on these scopes. A channel with no views is gone, or closed to us."""
        changed = {scope: found for scope, found in views.items() if found != self.views.get(scope, {})}

        def save(transaction: Transaction) -> None:
            for scope, found in changed.items():
                transaction.db.execute("DELETE FROM hosted_views WHERE scope = ?", (scope,))
                for kind, view in found.items():
                    transaction.db.execute(
                        "INSERT INTO hosted_views VALUES (?, ?, ?)", (scope, kind, encode(view))
                    )
            also(transaction)

        await self.log.change(save)
        for scope, found in changed.items():
            self.views[scope] = found
            if not found:
                self.confirmed.pop(scope, None)
            elif scope != COMMUNITY:
                self.confirmed[scope] = channel_in(scope, found)
        await self._commit([], ())

    def _next_state(self, state: State, scopes: Iterable[str], active: str | None = None) -> State:
        owners = self._owners
        views = self.views.get(COMMUNITY, {})
        roster = roster_in(views)
        if roster is None:
            roster = dict.fromkeys(sorted(self._everyone_seen() - owners.keys()), MEMBER)
        # Someone whom the relay has removed still reads their own copy.
        roster.setdefault(self._owner.pubkey, MEMBER)
        state = ReplicaState(
            roster=roster, owners=owners, archived=archived_in(views), channels=dict(self.confirmed)
        )
        for entry in self.outbox.commands_in_flight():
            with suppress(Refused):  # the views show it already, or the relay will refuse it too
                state = forecast(state, self._authority, entry.event)[1]
        moderated = {
            channel: replace(state.channels[channel], hidden=frozenset(hidden))
            for channel, hidden in self._moderated().items()
            if channel in state.channels
        }
        return replace(state, channels=state.channels | moderated)

    def _everyone_seen(self) -> set[str]:
        sql = "SELECT author FROM events WHERE kind = ? AND state = 0"
        named = {self.log.names.values[author] for (author,) in self.log.db.rows(sql, kinds.PROFILE)}
        return named.union(*(channel.members for channel in self.confirmed.values()))

    def _moderated(self) -> dict[str, set[str]]:
        deletions = self.log.find(Filter(kinds=[kinds.MODERATE]))
        ours = self.outbox.of([entry.event.id for entry in deletions])
        void = {parcel.id for parcel in ours if parcel.state in (REFUSED, DROPPED)}
        hidden: dict[str, set[str]] = {}
        for entry in deletions:
            if entry.event.id not in void:
                hidden.setdefault(entry.channel or "", set()).update(entry.event.values("e"))
        return hidden

    async def _commit(
        self,
        entries: Sequence[Entry],
        scopes: Collection[str],
        also: Work | None = None,
        active: str | None = None,
    ) -> None:
        """The state is read from what is stored, so that goes first. Opening the file repeats the rest."""

        def store(transaction: Transaction) -> None:
            transaction.append(entries)
            if also:
                also(transaction)

        if entries or also:
            await self.log.change(store)
        old, new = self.state, self._next_state(self.state, ())
        before = {} if COMMUNITY in scopes else old.channels
        changed = [channel for channel in new.channels.values() if channel != before.get(channel.id)]
        views = list(fresh_views(self.log, self._relay, new, changed, roster=True))

        def derive(transaction: Transaction) -> None:
            transaction.append(views)
            for channel in changed:
                _moderate(transaction, channel)
            honour_new_owners(transaction, old, new)

        self._install(new)
        with self._undoing_on_failure():
            await self.log.change(derive)
        self.stored_state = new
        self.on_committed(old, new)


def _moderate(transaction: Transaction, channel: Channel) -> None:
    db, names = transaction.db, transaction.names
    for entry in rows.where(db, names, "state = 1 AND channel = ?", names.number(channel.id)):
        if not channel.hides(entry.event):
            transaction.set_state(entry, SHOWN)
    if channel.hidden:
        for wanted in (Filter(ids=channel.hidden), Filter(kinds=[kinds.EDIT], tags={"e": channel.hidden})):
            for entry in transaction.matching(wanted):
                if entry.channel == channel.id and channel.hides(entry.event):
                    transaction.set_state(entry, HIDDEN)
