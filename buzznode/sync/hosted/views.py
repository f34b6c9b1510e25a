"""Asking the relay which channels there are, and who is in them and on its roster."""

from collections.abc import Collection, Iterable

import trio

from buzznode.community.channel_ids import is_channel_id
from buzznode.community.registers import COMMUNITY
from buzznode.community.replica.outbox import ACCEPTED, SENT
from buzznode.community.replica.views import Views, channel_in
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, is_sound
from buzznode.store.transaction import Transaction
from buzznode.sync.client import JsonFilter
from buzznode.sync.hosted import ids
from buzznode.sync.hosted.bridge import Identity
from buzznode.sync.hosted.session import Session

CHANNEL_VIEWS = [kinds.CHANNEL_METADATA, kinds.CHANNEL_MEMBERS]
COMMUNITY_VIEWS = [kinds.ROSTER, kinds.ARCHIVED_IDENTITIES]


def channel_views_filter(remote: str) -> JsonFilter:
    return {"kinds": CHANNEL_VIEWS, "#d": [remote]}


class ViewReader:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._db = session.log.db
        self._turn = trio.Lock()  # or an older answer could be stored over a newer one

    async def refresh(self, scopes: Collection[str] | None = None) -> None:
        """These channels, by their ids here, and the roster for `COMMUNITY`. By default, everything."""
        session, replica = self._session, self._session.replica
        async with self._turn:
            accepted = [
                parcel.seq
                for parcel in replica.outbox.in_state(ACCEPTED)
                if scopes is None or ((entry := replica.outbox.entry(parcel)) and entry.channel in scopes)
            ]
            views: dict[str, Views] = {}
            if scopes is None or COMMUNITY in scopes:
                wanted = {"kinds": COMMUNITY_VIEWS, "authors": [replica.relay_key]}
                answer = await session.bridge.query(session.owner, wanted)
                views[COMMUNITY] = self._genuine(answer).get(COMMUNITY, {})
            found = await self._channels(scopes)
            async with replica.lock:
                aliases = self._dms_opened_here(found)
                local = ids.local_ids(self._db, found) | aliases
                views |= {local.get(remote, remote): its for remote, its in found.items()}

                def save(transaction: Transaction) -> None:
                    db = transaction.db
                    ids.remember(db, aliases)
                    db.executemany("UPDATE outbox SET state = ? WHERE seq = ?", [(SENT, s) for s in accepted])
                    lost = [(scope,) for scope, its in views.items() if not its]
                    db.executemany("DELETE FROM hosted_cursors WHERE scope = ?", lost)

                await replica.adopt(views, save)

    async def _channels(self, scopes: Collection[str] | None) -> dict[str, Views]:
        """By the relay's ids. One that none of us may read has no views."""
        session = self._session
        named = session.replica.confirmed if scopes is None else scopes
        wanted = {ids.remote_channel(self._db, scope) for scope in named if scope != COMMUNITY}
        found: dict[str, Views] = {}
        if scopes is None:
            found = self._genuine(await session.bridge.query_all(session.owner, {"kinds": CHANNEL_VIEWS}))
            for key, who in session.readers().items():
                wanted.update(await self._read(who, {"kinds": [kinds.CHANNEL_MEMBERS], "#p": [key]}))
        # A view that is replaced during paging is missed, so only asking by name shows that one is gone.
        for remote in sorted(wanted | found.keys()):
            for who in session.readers().values():
                if len(found.get(remote, ())) < len(CHANNEL_VIEWS):
                    found[remote] = (await self._read(who, channel_views_filter(remote))).get(remote, {})
        return {
            remote: its if kinds.CHANNEL_METADATA in its else {}
            for remote, its in found.items()
            if is_channel_id(remote)
        }

    async def _read(self, who: Identity, wanted: JsonFilter) -> dict[str, Views]:
        bridge = self._session.bridge
        try:
            return self._genuine(await (bridge.query if "#d" in wanted else bridge.query_all)(who, wanted))
        except Refused:
            if not who.attestation:
                raise
            self._session.barred.add(who.signer.pubkey)
            return {}

    def _genuine(self, events: Iterable[Event]) -> dict[str, Views]:
        """The newest of each kind, for each `d`. Anything that the pinned key did not sign is ignored."""
        found: dict[str, dict[int, Event]] = {}
        for event in sorted(events, key=lambda event: event.created_at):
            if event.pubkey == self._session.replica.relay_key and is_sound(event):
                if event.kind in COMMUNITY_VIEWS:
                    found.setdefault(COMMUNITY, {})[event.kind] = event
                elif event.kind in CHANNEL_VIEWS and (channel := event.tag("d")):
                    found.setdefault(channel, {})[event.kind] = event
        return dict(found)

    def _dms_opened_here(self, found: dict[str, Views]) -> dict[str, str]:
        """A new DM of the relay's is the one that waits here for the same participants, whoever opened it."""
        replica = self._session.replica
        pending = {
            frozenset(entry.event.values("p")): entry.channel
            for entry in replica.outbox.commands_in_flight()
            if entry.event.kind == kinds.DM_DECLARE
            and entry.channel
            and ids.remote_channel(self._db, entry.channel) == entry.channel
        }
        known = replica.confirmed.keys() | ids.local_ids(self._db, found).keys()
        new = (channel_in(remote, its) for remote, its in found.items() if its and remote not in known)
        return {
            channel.id: local
            for channel in new
            if channel.is_dm and (local := pending.pop(frozenset(channel.members), None))
        }
