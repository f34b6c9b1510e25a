"""The event that the relay is offered: the one that was written, or a copy signed again."""

from buzznode.community.replica.outbox import ACCEPTED, DROPPED, SENT, Parcel
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.nostr.event import Event
from buzznode.nostr.filter import Filter
from buzznode.nostr.threads import time_ms
from buzznode.sync.hosted import ids
from buzznode.sync.hosted.bridge import Identity
from buzznode.sync.hosted.media import upload_attachments
from buzznode.sync.hosted.session import Session

#: Well inside the relay's tightest window. An older event would also sit above what others have read.
FRESH_SECONDS = 60
_MAX_LEAD_MS = 5000
_FOLLOW_THEIR_TARGET = (kinds.REACTION, kinds.EDIT, kinds.DELETION, kinds.MODERATE, kinds.FORUM_VOTE)


class Moot(Exception):
    """The event is about one that the relay will never have."""


class Copier:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._db = session.log.db
        self._latest_ms: int = self._db.value("SELECT coalesce(max(dated_ms), 0) FROM outbox")

    async def draft(self, who: Identity, event: Event) -> Event:
        """In the relay's ids and links, and not signed so. Raises `Refused` or `Moot`."""
        parcels = {parcel.id: parcel for parcel in self._session.replica.outbox.of(ids.references(event))}

        def translate(name: str, value: str) -> str:
            if name == "h":
                return self._channel(value)
            if (parcel := parcels.get(value)) is None:
                return value
            if parcel.state in (SENT, ACCEPTED):
                return parcel.remote or value
            if name != "e":
                return value
            is_gone = parcel.state == DROPPED or not self._session.replica.outbox.entry(parcel)
            if is_gone and event.kind in _FOLLOW_THEIR_TARGET:
                raise Moot
            raise Refused(f"It refers to {value[:8]}, which the relay does not have.")

        ids.translated(event.tags, translate)  # so that nothing is uploaded for an event that cannot go
        tags, content = await upload_attachments(self._session, who, event)
        tags = ids.translated(tags, translate)
        return Event(event.id, event.pubkey, event.created_at, event.kind, tags, content, event.sig)

    def date_for(self, parcel: Parcel, event: Event, draft: Event, after: int) -> int | None:
        """The date of its copy, in milliseconds, or `None` if it can go as it was written.

        One that was offered before keeps its date, and so its id: that offer may still be on its way.
        """
        if parcel.dated_ms and parcel.dated_ms // 1000 > after:
            return parcel.dated_ms
        is_fresh = abs(self._session.bridge.now() - event.created_at) <= FRESH_SECONDS
        # Behind a copy that was dated just now, it would be out of order.
        is_in_order = time_ms(event) > self._latest_ms
        if draft == event and event.created_at > after and (parcel.remote or (is_fresh and is_in_order)):
            return None
        return self.new_date(after)

    def new_date(self, after: int) -> int:
        now = int(self._session.bridge.now() * 1000)
        self._latest_ms = max(now, min(self._latest_ms + 1, now + _MAX_LEAD_MS))
        return max(self._latest_ms, (after + 1) * 1000)

    def _channel(self, channel: str) -> str:
        remote = ids.remote_channel(self._db, channel)
        if remote == channel and self._session.log.newest(
            Filter(kinds=[kinds.DM_DECLARE], channels=[channel])
        ):
            raise Refused("The relay has not opened this DM.")
        return remote


def signed_copy(who: Identity, draft: Event, dated_ms: int) -> Event:
    tags = [["ms", str(dated_ms % 1000)] if tag[0] == "ms" else tag for tag in draft.tags]
    tags.append([ids.ORIGINAL_TAG, draft.id, str(draft.created_at)])
    return who.signer.sign(draft.kind, tags, draft.content, dated_ms // 1000)
