"""Emptying the outbox, in the order in which it was filled: nothing arrives before what it rests on."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import msgspec
import trio

from buzznode.community.channel_ids import is_channel_id
from buzznode.community.registers import COMMUNITY
from buzznode.community.replica.outbox import ACCEPTED, DROPPED, REFUSED, SENT, WAITING, Parcel
from buzznode.community.roles import OWNER
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.nostr.event import Event
from buzznode.store.database import Connection
from buzznode.store.entry import HIDDEN, Entry, address_of
from buzznode.sync.hosted import ids
from buzznode.sync.hosted.bridge import MEMBERSHIP_REQUIRED, Identity, RateLimited, RelayFault
from buzznode.sync.hosted.copies import Copier, Moot, signed_copy
from buzznode.sync.hosted.history import History
from buzznode.sync.hosted.undelivered import withdraw
from buzznode.tasks import running

_TOO_OLD = "timestamp"  # in every wording of that refusal
_CHANNEL_EXISTS = "duplicate: channel already exists"
_REACTION_EXISTS = "duplicate: reaction already exists"


class _Opened(msgspec.Struct):
    channel_id: str


class Courier:
    def __init__(self, history: History, on_sent: Callable[[], None]) -> None:
        self._history = history
        self._session = session = history.session
        self._outbox = session.replica.outbox
        self._copier = Copier(session)
        self._on_sent = on_sent

    async def follow(self) -> None:
        """Until cancelled."""
        log = self._session.log
        while True:
            position, retried = log.head, self._outbox.next_change()
            await self.drain()
            with trio.CancelScope() as idle:
                async with running(partial(_cancel_when, retried, idle)):
                    await log.after(position)

    async def drain(self) -> None:
        while True:
            try:
                async with self._outbox.delivering:
                    if (parcel := self._outbox.next_waiting()) is None:
                        return
                    await self._deliver(parcel)
            except RateLimited as limit:
                await limit.wait()

    async def _deliver(self, parcel: Parcel) -> None:
        entry = self._outbox.entry(parcel)
        try:
            await self._send(parcel, entry)
        except Moot:
            await withdraw(self._session.replica, parcel)
        except RelayFault as fault:
            await self._outbox.explain(parcel.seq, str(fault))
            raise
        except Refused as refusal:
            if str(refusal) == MEMBERSHIP_REQUIRED and parcel.author == self._session.community.owner.pubkey:
                raise  # it says nothing of this event, which can go once they are a member again
            await self._refuse(parcel, entry, str(refusal))

    async def _send(self, parcel: Parcel, entry: Entry | None) -> None:
        is_dm = entry is not None and entry.event.kind == kinds.DM_DECLARE
        who = self._session.identity((entry and is_dm and entry.event.tag("opener")) or parcel.author)
        if await self._has_arrived(who or self._session.owner, parcel, entry):
            return await self._sent(parcel, entry)
        if entry is None:
            return await self._outbox.move([parcel.seq], DROPPED)
        if who is None:
            raise Refused("This node does not hold its author's key.")
        if is_dm:
            await self._open_dm(who, entry)
        else:
            await self._offer(who, parcel, entry)
        self._on_sent()
        return await self._sent(parcel, entry)

    async def _has_arrived(self, who: Identity, parcel: Parcel, entry: Entry | None) -> bool:
        """Whether an earlier offer, whose answer was lost, was taken."""
        if not parcel.remote:
            return False
        if entry and entry.state == HIDDEN:  # and a moderator has deleted it there since
            return True
        found = await self._session.bridge.query(who, {"ids": [parcel.remote]})
        return any(event.id == parcel.remote for event in found)

    async def _offer(self, who: Identity, parcel: Parcel, entry: Entry) -> None:
        event = entry.event
        after = await self._version_to_beat(who, event)
        draft = await self._copier.draft(who, event)
        try:
            await self._publish(who, parcel, event, draft, self._copier.date_for(parcel, event, draft, after))
        except Refused as refusal:
            reason = str(refusal)
            # The earlier offer may have landed just now. After this refusal it no longer can.
            if await self._has_arrived(who, parcel, entry):
                return
            if reason.startswith("invalid:") and _TOO_OLD in reason:
                await self._publish(who, parcel, event, draft, self._copier.new_date(after))
            elif reason.startswith(_REACTION_EXISTS):
                raise Moot from None
            elif not (reason.startswith(_CHANNEL_EXISTS) and await self._owns(event)):
                raise

    async def _publish(
        self, who: Identity, parcel: Parcel, event: Event, draft: Event, dated_ms: int | None
    ) -> None:
        offered = event if dated_ms is None else signed_copy(who, draft, dated_ms)

        def note(db: Connection) -> None:
            db.execute(
                "UPDATE outbox SET remote = ?, dated_ms = ? WHERE seq = ?", (offered.id, dated_ms, parcel.seq)
            )
            if offered.id != event.id:
                ids.remember(db, {offered.id: event.id})

        # On disk first: its echo can outrun the answer, and the answer can be lost.
        await self._session.log.db.write(note)
        await self._session.bridge.publish(who, offered)

    async def _version_to_beat(self, who: Identity, event: Event) -> int:
        """The date of the relay's version of a replaceable event. Dated anew, ours would beat a newer one."""
        if (address := address_of(event)) is None:
            return -1
        wanted = {"kinds": [event.kind], "authors": [event.pubkey]}
        by_address = {"#d": [address]} if kinds.is_addressable(event.kind) else {}
        found = await self._session.bridge.query(who, wanted | by_address)
        theirs = [
            e for e in found if (e.kind, e.pubkey, address_of(e)) == (event.kind, event.pubkey, address)
        ]
        await self._history.store(theirs, None)
        if self._session.log.get(event.id) is None:
            raise Moot
        return max((version.created_at for version in theirs if version.id != event.id), default=-1)

    async def _owns(self, creation: Event) -> bool:
        channel_id = creation.tag("h") or ""
        await self._history.views.refresh([channel_id])
        channel = self._session.replica.confirmed.get(channel_id)
        return channel is not None and channel.members.get(creation.pubkey) == OWNER

    async def _open_dm(self, who: Identity, declaration: Entry) -> None:
        """Opening is harmless to repeat, and only a new request is told the id."""
        session, local = self._session, declaration.channel or ""
        others = [["p", key] for key in declaration.event.values("p") if key != who.signer.pubkey]
        tags = [*others, ["d", os.urandom(8).hex()], *([who.attestation] if who.attestation else [])]
        request = who.signer.sign(kinds.DM_OPEN, tags, "", int(session.bridge.now()))
        answer, remote = await session.bridge.publish(who, request), ""
        with suppress(msgspec.DecodeError):
            remote = msgspec.json.decode(answer.removeprefix("response:"), type=_Opened).channel_id
        if not is_channel_id(remote):
            raise Refused("The relay did not say which DM it opened.")
        async with session.replica.lock:
            known_as = ids.local_ids(session.log.db, [remote]).get(remote, remote)
            if known_as != local and known_as in session.replica.confirmed:
                raise Refused("The relay takes this for a DM that you have already. Write there.")
            await session.log.db.write(partial(ids.bind_channel, local=local, remote=remote))

    async def _sent(self, parcel: Parcel, entry: Entry | None) -> None:
        kind = entry.event.kind if entry else None
        await self._outbox.move([parcel.seq], ACCEPTED if kind in kinds.CHANNEL_COMMANDS else SENT)
        if entry and kind in kinds.COMMANDS:
            await self._history.views.refresh([entry.channel or COMMUNITY])

    async def _refuse(self, parcel: Parcel, entry: Entry | None, reason: str) -> None:
        replica = self._session.replica
        if entry is None or entry.event.kind not in kinds.CHANNEL_COMMANDS:
            return await self._outbox.move([parcel.seq], REFUSED, reason)
        await self._history.views.refresh([entry.channel or ""])
        async with replica.lock:
            if self._leaves_it_exposed(entry):
                waiting = (other for other in self._outbox.in_state(WAITING) if other.seq > parcel.seq)
                rest = [p.seq for p in waiting if (e := self._outbox.entry(p)) and e.channel == entry.channel]
                why = f"It was written after a change to this channel that the relay refused: {reason}"
                await self._outbox.move(rest, REFUSED, why)
            await self._outbox.move([parcel.seq], REFUSED, reason)
            return await replica.refresh([])

    def _leaves_it_exposed(self, refused: Entry) -> bool:
        """Whether what was written next in the channel would reach people whom its author had shut out."""
        command, channel = refused.event, self._session.replica.confirmed.get(refused.channel or "")
        if command.kind in (kinds.CHANNEL_CREATE, kinds.DM_DECLARE):
            return True
        if channel and command.kind == kinds.CHANNEL_REMOVE:
            return not channel.is_open and command.tag("p") in channel.members
        return bool(channel and channel.is_open and command.tag("visibility") == "private")


async def _cancel_when(event: trio.Event, scope: trio.CancelScope) -> None:
    await event.wait()
    scope.cancel()
