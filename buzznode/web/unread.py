"""What the owner has not read. It follows the log by `seq`, so a message that syncs in late is unread too."""

from collections import Counter, defaultdict, deque
from typing import NamedTuple
from weakref import WeakKeyDictionary

import trio

from buzznode.chat.member import Member
from buzznode.community.community import Community
from buzznode.nostr import kinds
from buzznode.nostr.event import encode
from buzznode.nostr.threads import root_of
from buzznode.store.database import Connection, Database
from buzznode.store.entry import Entry, is_top_level, tag_key
from buzznode.store.settings import put_position, read_position

KEPT = 100  # for each channel, of mentions and of other messages. A badge says 99+ from there on
_FOLLOWER = "unread"
_LISTED = "seq IN (SELECT value FROM json_each(?))"
_KINDS = ",".join(map(str, kinds.MESSAGES))
_catching_up: WeakKeyDictionary[Community, trio.Lock] = WeakKeyDictionary()


class Tally(NamedTuple):
    unread: int
    mentions: int  # everything in a DM counts as one


class Mark(NamedTuple):
    channel: str
    seq: int
    thread: str  # the root of a reply; empty at the top level
    is_mention: bool


async def marks(db: Database, me: Member, channel: str | None = None) -> list[Mark]:
    """The unread messages that can still be read, in the order of their arrival."""
    await _catch_up(db, me)
    sql = "SELECT channel, seq, thread, is_mention FROM unread WHERE community = ?"
    where = (f"{sql} AND channel = ?", me.community.id, channel) if channel else (sql, me.community.id)
    readable = me.community.scope(me.pubkey).channels
    found = {row[1]: Mark(*row) for row in db.rows(*where) if row[0] in readable}
    sql = f"SELECT seq FROM events WHERE {_LISTED} AND +state = 0 ORDER BY seq"
    return [found[seq] for (seq,) in me.community.log.db.rows(sql, encode(list(found)).decode())]


async def tallies(db: Database, me: Member) -> dict[str, Tally]:
    """By channel, for those that have any."""
    unread = await marks(db, me)
    mentions = Counter(mark.channel for mark in unread if mark.is_mention)
    return {key: Tally(count, mentions[key]) for key, count in Counter(m.channel for m in unread).items()}


async def mark_read(db: Database, me: Member, channel: str, seqs: list[int] | None) -> None:
    """These messages, or with `None` the whole channel."""
    await _catch_up(db, me)
    sql = f"DELETE FROM unread WHERE community = ? AND channel = ? AND (? OR {_LISTED})"
    await db.execute(sql, me.community.id, channel, seqs is None, encode(seqs or []).decode())


async def _catch_up(db: Database, me: Member) -> None:
    community, log = me.community, me.community.log
    async with _catching_up.setdefault(community, trio.Lock()):
        start, head = read_position(db, _FOLLOWER, community.id), log.head
        if start == head:
            return
        author = log.names.number(me.pubkey)
        sql = f"SELECT seq, channel FROM events NOT INDEXED WHERE seq > ? AND seq <= ? AND kind IN ({_KINDS})"
        sql += " AND state = 0 AND author != ?"
        tagged = " AND seq IN (SELECT seq FROM tags WHERE key = ?)"

        def newest(connection: Connection, sql: str, *values: object) -> list[int]:
            by_channel: defaultdict[int, deque[int]] = defaultdict(lambda: deque(maxlen=KEPT))
            for seq, channel in connection.execute(f"{sql} ORDER BY seq", (start, head, author, *values)):
                by_channel[channel].append(seq)
            return [seq for kept in by_channel.values() for seq in kept]

        if head - start <= KEPT:
            chosen = log.db.read_nowait(lambda connection: newest(connection, sql))
        else:
            key = tag_key("p", me.pubkey)
            chosen = await log.db.read_in_thread(lambda c: newest(c, sql) + newest(c, sql + tagged, key))
        entries = list(filter(me.can_see, log.where(_LISTED, encode(chosen).decode())))
        if entries or head - start > KEPT:  # else looking again is cheaper than a write
            rows = [(community.id, *_mark(me, entry)) for entry in entries]
            await db.write(lambda connection: _save(connection, community.id, rows, head))


def _mark(me: Member, entry: Entry) -> Mark:
    event, channel = entry.event, me.community.state.channels[entry.channel or ""]
    thread = "" if is_top_level(event) else root_of(event)
    return Mark(channel.id, entry.seq, thread, channel.is_dm or me.pubkey in event.values("p"))


def _save(db: Connection, community: str, rows: list[tuple[str, str, int, str, bool]], head: int) -> None:
    db.executemany("INSERT OR IGNORE INTO unread VALUES (?, ?, ?, ?, ?)", rows)
    alike = "community = ?1 AND channel = ?2 AND is_mention = ?3"
    oldest_kept = f"SELECT seq FROM unread WHERE {alike} ORDER BY seq DESC LIMIT 1 OFFSET {KEPT - 1}"
    groups = {(community, channel, is_mention) for _, channel, _, _, is_mention in rows}
    db.executemany(f"DELETE FROM unread WHERE {alike} AND seq < ({oldest_kept})", list(groups))
    put_position(db, _FOLLOWER, community, head)
