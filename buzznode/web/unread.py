"""What the owner has not read. It follows the log by `seq`, so a message that syncs in late is unread too."""

from collections import defaultdict, deque
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakKeyDictionary

import trio

from buzznode.chat.member import Member
from buzznode.community.community import Community
from buzznode.community.state import Channel
from buzznode.nostr import kinds
from buzznode.nostr.event import encode
from buzznode.nostr.threads import root_of
from buzznode.store import rows
from buzznode.store.database import Connection, Database, StorageError, fetch, insert_rows
from buzznode.store.entry import Entry, is_top_level, tag_key
from buzznode.store.settings import put_position, read_position

KEPT = 100  # for each channel, of mentions and of other messages. A badge says 99+ from there on
_FLOOD = 20_000  # new events. Past this, asking each channel for its newest is quicker than reading them all
_FOLLOWER = "unread"
_LISTED = "seq IN (SELECT value FROM json_each(?))"
_MESSAGES = ",".join(map(str, kinds.MESSAGES))
_NEW = f"seq > ? AND seq <= ? AND author != ? AND kind IN ({_MESSAGES}) AND state = 0"
_IN_ORDER = f"SELECT seq, channel FROM events NOT INDEXED WHERE {_NEW}"
_TAGGED = f"{_IN_ORDER} AND seq IN (SELECT seq FROM tags WHERE key = ?) ORDER BY seq"
_NEWEST_IN = f"SELECT seq FROM events INDEXED BY by_channel WHERE {_NEW} AND channel = ?"
_NEWEST_IN += f" ORDER BY created_at DESC LIMIT {KEPT}"
_WITHDRAWING = ",".join(map(str, kinds.CONTROL | {kinds.DELETION, kinds.PROFILE}))
_ANY_WITHDRAWING = f"SELECT 1 FROM events NOT INDEXED WHERE seq > ? AND kind IN ({_WITHDRAWING}) LIMIT 1"
_catching_up: WeakKeyDictionary[Community, trio.Lock] = WeakKeyDictionary()


class Tally(NamedTuple):
    unread: int
    mentions: int  # everything in a DM counts as one


class Mark(NamedTuple):
    channel: str
    seq: int
    thread: str  # the root of a reply; empty at the top level
    is_mention: bool


async def marks(db: Database, me: Member, channel: str) -> list[Mark]:
    """A channel's unread messages, in the order of their arrival."""
    await _catch_up(db, me)
    sql = (
        "SELECT channel, seq, thread, is_mention FROM unread WHERE community = ? AND channel = ? ORDER BY seq"
    )
    return [Mark(*row) for row in db.rows(sql, me.community.id, channel)]


async def tallies(db: Database, me: Member) -> dict[str, Tally]:
    """By channel, for those that have any and can still be read."""
    await _catch_up(db, me)
    sql = "SELECT channel, count(*), sum(is_mention) FROM unread WHERE community = ? GROUP BY channel"
    readable = me.community.scope(me.pubkey).channels
    return {key: Tally(*counts) for key, *counts in db.rows(sql, me.community.id) if key in readable}


async def mark_read(db: Database, me: Member, channel: str, seqs: list[int] | None) -> None:
    """These messages, or with `None` the whole channel."""
    await _catch_up(db, me)
    sql = f"DELETE FROM unread WHERE community = ? AND channel = ? AND (? OR {_LISTED})"
    await db.execute(sql, me.community.id, channel, seqs is None, encode(seqs or []).decode())


async def _catch_up(db: Database, me: Member) -> None:
    community = me.community
    async with _catching_up.setdefault(community, trio.Lock()):
        start, head = read_position(db, _FOLLOWER, community.id), community.log.head
        if start == head:
            return
        arrived = await _arrived(me, start, head)
        is_stirred = head - start > KEPT or community.log.db.value(_ANY_WITHDRAWING, start)
        withdrawn = await _withdrawn(db, community) if is_stirred else []
        if arrived or is_stirred:  # else looking again is cheaper than a write
            with suppress(StorageError):  # on a full disk the counts fall behind, and the chat stays readable
                await db.write(lambda connection: _save(connection, community.id, arrived, withdrawn, head))


async def _arrived(me: Member, start: int, head: int) -> list[Mark]:
    """Other people's messages: each channel's latest, and its latest that name the owner."""
    log, state, scope = me.community.log, me.community.state, me.community.scope(me.pubkey)
    values = (start, head, log.names.number(me.pubkey))
    channels = list(map(log.names.number, scope.channels))

    def latest(db: Connection) -> list[Mark]:
        if head - start > _FLOOD:
            seqs = [seq for channel in channels for (seq,) in fetch(db, _NEWEST_IN, *values, channel)]
        else:
            seqs = _last_of_each(fetch(db, f"{_IN_ORDER} ORDER BY seq", *values))
        if head - start > KEPT:
            seqs += _last_of_each(fetch(db, _TAGGED, *values, tag_key("p", me.pubkey)))
        return [
            _mark(me, state.channels[entry.channel or ""], entry)
            for at in range(0, len(seqs), KEPT)
            for entry in rows.where(db, log.names, _LISTED, encode(seqs[at : at + KEPT]).decode())
            if scope.admits(entry.event, entry.channel)
        ]

    return await log.db.read_in_thread(latest) if head - start > KEPT else log.db.read_nowait(latest)


def _last_of_each(found: list[tuple[int, int]]) -> list[int]:
    kept: defaultdict[int, deque[int]] = defaultdict(lambda: deque(maxlen=KEPT))
    for seq, channel in found:
        kept[channel].append(seq)
    return [seq for seqs in kept.values() for seq in seqs]


async def _withdrawn(db: Database, community: Community) -> list[int]:
    """The unread messages that have been deleted or hidden."""
    unread = db.value("SELECT json_group_array(seq) FROM unread WHERE community = ?", community.id)
    sql = f"SELECT seq FROM events WHERE {_LISTED} AND +state != 0"
    return [seq for (seq,) in await community.log.db.read(lambda log: fetch(log, sql, unread))]


def _mark(me: Member, channel: Channel, entry: Entry) -> Mark:
    event = entry.event
    thread = "" if is_top_level(event) else root_of(event)
    return Mark(channel.id, entry.seq, thread, channel.is_dm or me.pubkey in event.values("p"))


def _save(db: Connection, community: str, arrived: list[Mark], withdrawn: list[int], head: int) -> None:
    insert_rows(db, "INSERT OR IGNORE INTO unread", [(community, *mark) for mark in arrived])
    if withdrawn:
        gone = (community, encode(withdrawn).decode())
        db.execute(f"DELETE FROM unread WHERE community = ? AND {_LISTED}", gone)
    alike = "community = ?1 AND channel = ?2 AND is_mention = ?3"
    oldest_kept = f"SELECT seq FROM unread WHERE {alike} ORDER BY seq DESC LIMIT 1 OFFSET {KEPT - 1}"
    groups = {(community, mark.channel, mark.is_mention) for mark in arrived}
    db.executemany(f"DELETE FROM unread WHERE {alike} AND seq < ({oldest_kept})", list(groups))
    put_position(db, _FOLLOWER, community, head)
