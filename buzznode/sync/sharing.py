"""What may go to whom, in a file or over the network. Nothing else decides that."""

from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

import msgspec

from buzznode.community.community import Community
from buzznode.community.media_rules import may_read_blob
from buzznode.community.registers import COMMUNITY
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.store import rows
from buzznode.store.database import Connection, Database
from buzznode.store.entry import FOR_AUTHOR, FOR_TAGGED, HIDDEN, SHOWN, Entry, linked_media, tag_key
from buzznode.store.log import Batch
from buzznode.store.media import Media
from buzznode.store.names import GLOBAL
from buzznode.store.query import Scope
from buzznode.sync.partings import closings, partings

PAGE_ENTRIES = 1024
PAGE_BYTES = 4 << 20
_NOBODY = ""
#: All that goes to nobody in particular from outside the open channels.
_PUBLIC_KINDS = kinds.ROSTER_COMMANDS | {kinds.FOUNDING, kinds.ORDER_RECORD, kinds.PROFILE}


class Mark(msgspec.Struct, frozen=True):
    """How far a recipient has been brought. Keep it on this node: it names what they were not sent.

    A position alone would not do, since a change of rights makes older events due.
    """

    seq: int = 0
    readers: frozenset[str] = frozenset()
    scopes: frozenset[str] = frozenset()  # the channels that were readable, and `COMMUNITY` if admitted
    deleted: frozenset[str] = frozenset()  # the deleted channels whose commands went
    hidden: frozenset[int] = frozenset()  # content that was held back, and may yet be shown
    partings: str = ""  # a digest


class SharedMedia(NamedTuple):
    media: Media
    holders: list[str]  # for the recipient's `MediaStore.keep`


def refuse_replica(community: Community) -> None:
    """It has no order records, so no other node could judge what it holds."""
    if community.replica:
        raise BuzzError(f"{community.name} is hosted, so its history comes and goes only through its relay")


async def share_for(community: Community, member: str | None) -> "Share":
    """What a member and their agents may have now. With no member, what is fit for anyone."""
    async with community.control.lock:  # the state is ahead of the log while a change is being written
        return Share(community, member)


class Share:
    """One recipient's part of the log. Ask `share_for` again once it is no longer `current`."""

    def __init__(self, community: Community, member: str | None) -> None:
        refuse_replica(community)
        self.member = member
        self._community = community
        self._state = state = community.state
        self.admitted = member is None or state.admits(member)
        agents = (agent for agent, owner in state.owners.items() if owner == member)
        readers = frozenset([member, *agents] if member else [_NOBODY])
        channels, deleted = (
            frozenset(c.id for c in found.values() if self.admitted and any(map(c.may_read, readers)))
            for found in (state.channels, state.deleted_channels)
        )
        self._scopes = [Scope(reader, channels, community.log.names) for reader in readers]
        lost = (state.channels.keys() | state.deleted_channels.keys()) - channels - deleted
        fold = community.control.fold
        self._partings = closings(fold, lost) if self.admitted else set()
        if member:
            self._partings |= partings(fold, readers, lost if self.admitted else {COMMUNITY})
        scopes = channels | {COMMUNITY} if self.admitted else channels
        hidden = community.log.db.rows(
            f"SELECT seq FROM events WHERE state = {HIDDEN}"
            f" AND channel IN ({self._numbers(scopes)}) AND kind NOT IN ({_listed(kinds.COMMANDS)})"
        )
        #: Where the recipient stands once they have every page.
        self.mark = Mark(
            community.log.head,
            readers,
            scopes,
            deleted,
            frozenset(row[0] for row in hidden),
            sha256("".join(sorted(self._partings)).encode()).hexdigest(),
        )
        #: `allows` as a condition on the table `events e`, for those who need no bodies.
        self.condition = self._condition()

    @property
    def current(self) -> bool:
        return self._state is self._community.state

    def allows(self, entry: Entry) -> bool:
        event = entry.event
        if event.id in self._partings:
            return True
        if not self.admitted or event.kind in kinds.LOCAL_ONLY:
            return False
        if event.kind in kinds.COMMANDS:  # void ones too: another node's fold must reach that verdict itself
            return (entry.channel or COMMUNITY) in self.mark.scopes or entry.channel in self.mark.deleted
        if entry.state != SHOWN or not (self.member or entry.channel or event.kind in _PUBLIC_KINDS):
            return False
        return any(scope.admits(event, entry.channel) for scope in self._scopes)

    def pages(self, since: Mark) -> "Pages":
        """The entries that someone at `since` lacks, in `seq` order. Save `mark` once all have gone."""
        return Pages(self, self._community.log.db, since)

    async def backlog(self, since: Mark) -> int:
        """How many entries all those pages would hold."""
        sql = f"SELECT count(*) {self._due(since, 0)}"
        return await self._community.log.db.read(lambda db: int(db.execute(sql).get))

    def read_page(self, db: Connection, since: Mark, after: int) -> Batch:
        """One of `pages`, perhaps empty. Its `upto` is the next `after`, until that is `mark.seq`."""
        cursor = db.execute(
            f"SELECT {rows.COLUMNS} {self._due(since, after)} ORDER BY e.seq LIMIT {PAGE_ENTRIES}"
        )
        found, size = [], 0
        for row in cursor:
            found.append(row)
            if (size := size + len(row[0])) > PAGE_BYTES:
                cursor.close(True)
                break
        entries = rows.to_entries(self._community.log.names, found)
        is_full = len(entries) == PAGE_ENTRIES or size > PAGE_BYTES
        return Batch(entries, entries[-1].seq if is_full else self.mark.seq)

    def media(self, blob: str) -> SharedMedia | None:
        """A blob, if an event that may go links to it with a right to do so."""
        store = self._community.media
        if not (media := store.get(blob)):
            return None
        authors = {link.event.pubkey for link in store.links(blob) if self.allows(link)}
        # The true holders are not named: they may have posted it where the recipient cannot read.
        holders = [key for key in sorted(authors) if may_read_blob(store, self._community.scope, key, blob)]
        return SharedMedia(media, holders) if holders else None

    def media_of(self, entries: Iterable[Entry]) -> list[SharedMedia]:
        """The blobs that go with these entries."""
        blobs = {blob for entry in entries for blob in linked_media(entry.json)}
        return [shared for blob in sorted(blobs) if (shared := self.media(blob))]

    def _due(self, since: Mark, after: int) -> str:
        due = [f"e.seq > {since.seq}", *self._overdue(since)]
        if len(due) == 1:
            after = max(after, since.seq)
        return (
            f"FROM events e NOT INDEXED WHERE e.seq > {after} AND e.seq <= {self.mark.seq}"
            f" AND ({' OR '.join(due)}) AND {self.condition}"
        )

    def _overdue(self, since: Mark) -> list[str]:
        """Conditions for the events before `since` that have become due after it."""
        mark, conditions = self.mark, []
        if scopes := (mark.scopes - since.scopes) | (mark.deleted - since.deleted):
            conditions.append(f"e.channel IN ({self._numbers(scopes)})")
        if mark.readers - since.readers:
            conditions.append("e.audience != 0")
        if shown := since.hidden - mark.hidden:
            conditions.append(f"e.seq IN ({_listed(shown)})")
        if self._partings and mark.partings != since.partings:
            conditions.append(self._is_parting())
        return conditions

    def _condition(self) -> str:
        mark, names = self.mark, self._community.log.names
        keys = ",".join(f"x'{tag_key('p', reader).hex()}'" for reader in mark.readers)
        content = (
            f"e.state = {SHOWN} AND e.channel IN ({self._numbers(mark.scopes)})"
            f" AND e.kind NOT IN ({_listed(kinds.LOCAL_ONLY)}) AND (e.audience = 0"
            f" OR e.audience & {FOR_AUTHOR} AND e.author IN ({_listed(map(names.number, mark.readers))})"
            f" OR e.audience & {FOR_TAGGED} AND EXISTS"
            f" (SELECT 1 FROM tags WHERE key IN ({keys}) AND created_at = e.created_at AND id = e.id))"
        )
        if not self.member:
            content += f" AND (e.channel != {GLOBAL} OR e.kind IN ({_listed(_PUBLIC_KINDS)}))"
        commands = (
            f"e.kind IN ({_listed(kinds.COMMANDS)})"
            f" AND e.channel IN ({self._numbers(mark.scopes | mark.deleted)})"
        )
        return f"({content} OR {commands} OR {self._is_parting()})"

    def _is_parting(self) -> str:
        return "e.id IN ({})".format(",".join(f"x'{event_id}'" for event_id in self._partings))

    def _numbers(self, scopes: Iterable[str]) -> str:
        number = self._community.log.names.number
        return _listed(GLOBAL if scope == COMMUNITY else number(scope) for scope in scopes)


class Pages:
    """Not a generator, which a loop that ends early would have to close."""

    def __init__(self, share: Share, db: Database, since: Mark) -> None:
        self._share, self._db, self._since = share, db, since
        self._after = 0

    def __aiter__(self) -> "Pages":
        return self

    async def __anext__(self) -> list[Entry]:
        while self._after < self._share.mark.seq:
            entries, self._after = await self._db.read(
                lambda db: self._share.read_page(db, self._since, self._after)
            )
            if entries:
                return entries
        raise StopAsyncIteration


def _listed(numbers: Iterable[int]) -> str:
    return ",".join(map(str, numbers))
