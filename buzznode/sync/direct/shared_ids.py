"""The ids that may go to one member, kept between connections so that equal nodes agree at once."""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial

import trio
from msgspec.structs import replace

from buzznode.community import waiting
from buzznode.community.community import Community
from buzznode.nostr import kinds
from buzznode.nostr.event import Event
from buzznode.nostr.itemset import ItemSet
from buzznode.store.entry import Entry
from buzznode.sync.log_ids import ITEM_COLUMNS, stored_items
from buzznode.sync.sharing import Mark, Share, share_for

_MAX_UPDATES = 20_000  # past this, building afresh in a thread is better
_MAX_UNPLACED = 20_000  # forgetting costs only traffic


class SharedIds:
    def __init__(self, community: Community, member: str) -> None:
        self._community = community
        self._member = member
        self._items = ItemSet()
        self._mark: Mark | None = None
        self._withdrawn: list[tuple[int, str]] = []
        self._unplaced: dict[str, int] = {}  # dates by id
        self._refreshing = trio.Lock()
        self._following = ExitStack()
        self._following.enter_context(community.log.listening(lambda entries: None, self._note_withdrawn))

    def close(self) -> None:
        self._following.close()

    async def note_waiting(self, events: Iterable[Event]) -> None:
        """This member's deletions that wait for their targets count as shared, or they would come again."""
        dates = {event.id: event.created_at for event in events if event.kind == kinds.DELETION}
        if dates and len(self._unplaced) < _MAX_UNPLACED:
            for event_id in await self._community.log.db.read(partial(waiting.deletions_among, ids=dates)):
                self._unplaced[event_id] = dates[event_id]
                self._items.add(dates[event_id], event_id)

    async def current(self) -> tuple[Share, ItemSet]:
        async with self._refreshing:
            share, db = await share_for(self._community, self._member), self._community.log.db
            old, new, self._mark = self._mark, share.mark, None  # unset, in case this is cancelled
            if old and replace(old, seq=new.seq) == new and new.seq - old.seq <= _MAX_UPDATES:
                self._mark = new
                sql = f"SELECT {ITEM_COLUMNS} FROM events e NOT INDEXED WHERE e.seq > ? AND e.seq <= ?"
                for item in db.rows(f"{sql} AND {share.condition}", old.seq, new.seq):
                    self._items.add(*item)
            else:
                self._withdrawn.clear()
                self._items = await stored_items(db, f"e.seq <= {new.seq} AND {share.condition}")
                for event_id, created_at in self._unplaced.items():
                    self._items.add(created_at, event_id)
                self._mark = new
            while self._withdrawn:
                self._items.discard(*self._withdrawn.pop())
            return share, self._items

    def _note_withdrawn(self, entries: list[Entry]) -> None:
        # A command goes even when it is void.
        events = (entry.event for entry in entries if entry.event.kind not in kinds.COMMANDS)
        self._withdrawn += [(event.created_at, event.id) for event in events]
        if len(self._withdrawn) > _MAX_UPDATES and not self._refreshing.locked():
            self._mark = None
            self._withdrawn.clear()
