"""Everything that a community's file derives, worked out again from its signed events."""

from collections.abc import Collection

import msgspec
import trio

from buzznode.community.community import Community
from buzznode.community.shape import tagged_channel
from buzznode.community.state import State
from buzznode.community.targets import PLACED_BY_TARGET
from buzznode.community.views import fresh_views
from buzznode.nostr import kinds
from buzznode.store import check, search
from buzznode.store.damage import naming_nonsense
from buzznode.store.database import Connection, Damaged, fetch
from buzznode.store.entry import SHOWN, Entry

#: Stored in the channel of what they are about, which they need not name.
_PLACED = kinds.LOCAL_ONLY | PLACED_BY_TARGET


class Checked(msgspec.Struct):
    events: int
    signatures: int  # a purged event no longer has one
    channels: int
    media: int
    chain: str  # the last link


async def check_community(community: Community) -> Checked:
    """Raises `Damaged`, naming the first bad row. The community stays in use meanwhile."""

    async def begin(db: Connection) -> tuple[State, set[str] | None, Entry | None]:
        async with community.control.lock:
            fetch(db, "SELECT max(seq) FROM events")  # fixes the snapshot at this state
            state = community.state
            views = fresh_views(community.log, community.relay, state, state.channels.values(), roster=True)
            applied = None if community.replica else set(community.control.fold.applied)
            return state, applied, next(views, None)

    def work(db: Connection) -> Checked:
        state, applied, stale_view = trio.from_thread.run(begin, db)
        search.refresh(db)
        check.check_pages(db)
        events, signatures, chain = check.check_events(db, lambda entry: _fault(entry, state, applied))
        if stale_view:
            subject = f"channel {stale_view.channel}" if stale_view.channel else "the community"
            raise Damaged(db.filename, f"the kind {stale_view.event.kind} view of {subject} is out of date")
        media = check.check_media(db, community.media.folder)
        return Checked(events, signatures, len(state.channels), media, chain)

    with naming_nonsense(community.log.db.path):
        checked = await community.log.db.read_in_thread(work)
        await community.log.db.write(check.check_search_words)
    return checked


def _fault(entry: Entry, state: State, applied: Collection[str] | None) -> str | None:
    trio.from_thread.check_cancelled()
    event, is_shown = entry.event, entry.state == SHOWN
    tagged = tagged_channel(event) if event.kind not in kinds.LOCAL_ONLY else None
    if entry.channel != tagged and (tagged or event.kind not in _PLACED):
        return "it is stored in the wrong channel"
    if should_show(entry, state, applied) == is_shown:
        return None
    return f"it should be {'hidden' if is_shown else 'shown'}"


def should_show(entry: Entry, state: State, applied: Collection[str] | None) -> bool:
    """`applied` are the commands that count. A replica has no fold, and so gives `None`."""
    event = entry.event
    if event.kind in kinds.COMMANDS:
        return applied is None or event.id in applied
    if event.kind in kinds.CONTROL:
        return True
    is_lost = applied is None and entry.channel and entry.channel not in state.channels
    if event.kind in kinds.LOCAL_ONLY or entry.channel in state.deleted_channels or is_lost:
        return entry.state == SHOWN
    return state.shows(event, entry.channel)
