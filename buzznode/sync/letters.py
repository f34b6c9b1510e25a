"""What each member's node has acknowledged, over a route that may lose, repeat or reorder what is sent.

A letter is a `Heading` and the events that its recipient lacks. Acknowledgements are kept for each node,
since one of a member's machines having an event says nothing of another.
"""

import time
from collections.abc import Iterable
from typing import Annotated, NamedTuple

import msgspec

from buzznode.community.community import Community
from buzznode.nostr.event import MAX_TIMESTAMP, Hex32, encode
from buzznode.store.database import Connection, Database, fetch
from buzznode.sync.sharing import Mark, Share, share_for

#: A node that has been silent this long gets no letters of its own until it writes again.
FORGET_AFTER_SECONDS = 180 * 86400
_UNACKNOWLEDGED_KEPT = 256
_OF_MEMBER = "community = ? AND route = ? AND member = ?"
_OF_NODE = f"{_OF_MEMBER} AND node = ?"
_Number = Annotated[int, msgspec.Meta(ge=0, le=MAX_TIMESTAMP)]


class Recipient(NamedTuple):
    member: str
    node: str = ""  # its relay key; empty for whichever of their nodes reads it


class Heading(msgspec.Struct, frozen=True):
    """The route must prove which member wrote it, and hide it from everyone else."""

    community: Hex32
    node: Hex32  # the sender's
    to: str  # the recipient's
    serial: _Number
    follows: _Number  # the letter that this one builds on, or 0
    acknowledges: _Number
    written_at: _Number


class Letter(NamedTuple):
    heading: Heading
    share: Share
    since: Mark


class Ledger:
    def __init__(self, db: Database, community: Community, route: str) -> None:
        """Routes are kept apart, since one may carry media and another not."""
        self._db = db
        self._community = community
        self._at = (community.id, route)

    def recipients(self, own_nodes: Iterable[str] = ()) -> list[Recipient]:
        """Members, the owner's other nodes, and former members who have yet to learn of their removal."""
        community, state = self._community, self._community.state
        owner, here = community.owner.pubkey, community.relay.pubkey
        sql = "SELECT member, node FROM correspondents WHERE community = ? AND route = ? AND heard_at > ?"
        heard = set(map(Recipient._make, self._db.rows(sql, *self._at, time.time() - FORGET_AFTER_SECONDS)))
        sql = "SELECT DISTINCT member FROM letters WHERE community = ? AND route = ?"
        members = state.roster.keys() | {member for (member,) in self._db.rows(sql, *self._at)}
        unheard = members - {recipient.member for recipient in heard} - {owner}
        found = {*heard, *map(Recipient, unheard), *(Recipient(owner, node) for node in own_nodes)}
        return sorted(
            recipient
            for recipient in found - {Recipient(owner, here)}
            if recipient.member in state.roster
            or (recipient.member in state.admitted_until and self._has_not_been_told(recipient))
        )

    def acknowledged(self, to: Recipient) -> tuple[int, Mark]:
        sql = f"SELECT acknowledged, mark FROM correspondents WHERE {_OF_NODE} AND mark IS NOT NULL"
        return _serial_and_mark(self._db.rows(sql, *self._at, *to)) or (0, Mark())

    def last_sent(self, to: Recipient) -> tuple[int, Mark]:
        sql = f"SELECT serial, mark FROM letters WHERE {_OF_NODE} ORDER BY serial DESC LIMIT 1"
        return _serial_and_mark(self._db.rows(sql, *self._at, *to)) or self.acknowledged(to)

    def received(self, sender: Recipient) -> int:
        return (
            self._db.value(f"SELECT received FROM correspondents WHERE {_OF_NODE}", *self._at, *sender) or 0
        )

    async def write(self, to: Recipient, *, resend: bool = True) -> Letter:
        """All that is not acknowledged; or without `resend`, only what is new since the last letter.

        With nothing new, the serial is the last letter's.
        """
        community = self._community
        share = await share_for(community, to.member)
        serial, sent = self.last_sent(to)
        follows, since = self.acknowledged(to) if resend else (serial, sent)

        def note(db: Connection) -> int:
            sql = "INSERT INTO letters VALUES (NULL, ?, ?, ?, ?, ?) RETURNING serial"
            new: int = fetch(db, sql, *self._at, *to, encode(share.mark))[0][0]
            old = f"SELECT serial FROM letters WHERE {_OF_NODE} ORDER BY serial DESC LIMIT -1 OFFSET ?"
            fetch(db, f"DELETE FROM letters WHERE serial IN ({old})", *self._at, *to, _UNACKNOWLEDGED_KEPT)
            return new

        if share.mark != sent:
            serial = await self._db.write(note)
        heading = Heading(
            community.id,
            community.relay.pubkey,
            to.node,
            serial,
            follows,
            self.received(to),
            int(time.time()),
        )
        return Letter(heading, share, since)

    def is_for_here(self, heading: Heading) -> bool:
        here = self._community.relay.pubkey
        return heading.to in ("", here) and heading.node != here

    def is_known(self, member: str, heading: Heading) -> bool:
        """Whether this node already has all that the letter holds. Its heading must still be `read`."""
        return heading.serial <= self.received(Recipient(member, heading.node))

    async def read(self, member: str, heading: Heading, *, is_stored: bool = True) -> None:
        """Take in a heading from `member`. `is_stored` says that all of its letter is on disk."""
        if not self.is_for_here(heading):
            return
        at = (*self._at, member, heading.node)

        def work(db: Connection) -> None:
            now = int(time.time())
            sql = "INSERT OR IGNORE INTO correspondents (community, route, member, node, heard_at)"
            fetch(db, f"{sql} VALUES (?, ?, ?, ?, ?)", *at, now)
            if is_stored:
                sql = f"UPDATE correspondents SET received = ?, heard_at = ? WHERE {_OF_NODE}"
                sql += " AND received >= ? AND received < ?"
                fetch(db, sql, heading.serial, now, *at, heading.follows, heading.serial)
            sql = f"SELECT mark FROM letters WHERE {_OF_MEMBER} AND node IN (?, '') AND serial = ?"
            for (mark,) in fetch(db, sql, *at, heading.acknowledges) if heading.to else ():
                sql = f"UPDATE correspondents SET acknowledged = ?, mark = ?, heard_at = ? WHERE {_OF_NODE}"
                fetch(db, f"{sql} AND acknowledged < ?1", heading.acknowledges, mark, now, *at)
                fetch(db, f"DELETE FROM letters WHERE {_OF_NODE} AND serial <= ?", *at, heading.acknowledges)

        await self._db.write(work)

    def _has_not_been_told(self, former: Recipient) -> bool:
        serial, mark = self.acknowledged(former)
        return not serial or bool(mark.scopes)


def forget_letters(db: Connection) -> None:
    """For a copy that becomes a new node: what the original was told is not addressed to it."""
    db.execute("DELETE FROM letters; DELETE FROM correspondents")


def _serial_and_mark(rows: list[tuple[int, bytes]]) -> tuple[int, Mark] | None:
    return (rows[0][0], msgspec.json.decode(rows[0][1], type=Mark)) if rows else None
