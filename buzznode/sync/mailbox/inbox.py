"""Gathering parts from gift wraps, and taking in each letter once its last part has come."""

import time
from collections import Counter
from collections.abc import Callable

import trio

from buzznode.community.replication import replicate
from buzznode.nostr.event import Event, encode, is_sound
from buzznode.nostr.itemset import ItemSet
from buzznode.store.database import Connection
from buzznode.store.entry import PURGED, Entry, Origin, linked_media
from buzznode.store.media_types import InvalidMedia, MediaTooLarge
from buzznode.sync.letters import Recipient
from buzznode.sync.mailbox.correspondence import Mailbox
from buzznode.sync.mailbox.parts import MAX_PIECE_BYTES, Part, Piece, decode_part, unpack
from buzznode.sync.mailbox.wraps import KEPT_SECONDS, unwrap

_OF_SENDER = "peer = ? AND member = ? AND node = ?"
_MAX_STRANGERS = 1024


class Inbox:
    def __init__(self, mailbox: Mailbox, inviter: str, count: Callable[[int, int], None]) -> None:
        self.refused = Counter[str]()
        self._mailbox = mailbox
        self._db = mailbox.db
        self._community = mailbox.community
        self._inviter = inviter
        self._count = count
        self._strangers: set[str] = set()  # their wraps are left on the relay, until the roster names them

    async def seen(self) -> tuple[int, ItemSet]:
        """The date from which wraps are remembered, and those since."""
        since, peer = int(time.time()) - KEPT_SECONDS, self._mailbox.peer
        await self._db.execute("DELETE FROM mailbox_seen WHERE peer = ? AND created_at < ?", peer, since)
        sql = "SELECT created_at, id FROM mailbox_seen WHERE peer = ? ORDER BY created_at"
        return since, ItemSet(self._db.rows(sql, peer))

    async def unseen(self, ids: set[str]) -> set[str]:
        sql = "SELECT 1 FROM mailbox_seen WHERE peer = ? AND id = ?"
        return {each for each in ids if not self._db.value(sql, self._mailbox.peer, each)}

    def knows_a_stranger(self) -> bool:
        """Whether wraps that were left on the relay are now worth fetching."""
        known = set(filter(self._trusts, self._strangers))
        self._strangers -= known
        return bool(known)

    async def gather(self, wraps: list[Event]) -> None:
        unseen, peer = await self.unseen({each.id for each in wraps}), self._mailbox.peer
        seen, parts = [], []
        for event in wraps:
            # Or a forgery could have a real wrap's id marked as seen.
            if event.id not in unseen or not is_sound(event):
                continue
            await trio.lowlevel.checkpoint()
            sender, data = unwrap(self._community.owner, event) or ("", b"")
            part = decode_part(data)
            if part and part.heading.community == self._community.id:
                if not self._trusts(sender) and sender not in self._community.state.admitted_until:
                    if len(self._strangers) < _MAX_STRANGERS:
                        self._strangers.add(sender)
                    continue
                # A former member gets no room on the disk: a letter's last part has the acknowledgement.
                if self._mailbox.ledger.is_for_here(part.heading) and (part.is_last or self._trusts(sender)):
                    parts.append(
                        (peer, sender, part.heading.node, part.letter, part.place, part.is_last, data)
                    )
            seen.append((peer, event.id, event.created_at))

        def save(db: Connection) -> None:
            db.executemany("INSERT OR IGNORE INTO mailbox_seen VALUES (?, ?, ?)", seen)
            db.executemany("INSERT OR IGNORE INTO mailbox_incoming VALUES (?, ?, ?, ?, ?, ?, ?)", parts)

        if seen:
            await self._db.write(save)

    async def open_letters(self) -> bool:
        """Call once all that the relay has is gathered. Returns whether someone needs a letter soon."""
        sql = "SELECT member, node, part FROM mailbox_incoming WHERE peer = ? AND is_last ORDER BY letter"
        is_urgent = False
        for member, node, data in self._db.rows(sql, self._mailbox.peer):
            if last := decode_part(data):
                is_urgent |= await self._open(Recipient(member, node), last)
        return is_urgent

    def _trusts(self, member: str) -> bool:
        """A newcomer's node has no roster yet, and takes it from whoever invited them."""
        state = self._community.state
        return state.admits(member) or (member == self._inviter and member not in state.admitted_until)

    async def _open(self, sender: Recipient, last: Part) -> bool:
        mailbox, heading = self._mailbox, last.heading
        ledger, at = mailbox.ledger, (mailbox.peer, *sender, last.letter)
        sql = f"SELECT rowid FROM mailbox_incoming WHERE {_OF_SENDER} AND letter = ? ORDER BY place"
        rows = [row[0] for row in self._db.rows(sql, *at)]
        # Of a former member's letter only the acknowledgement counts: they could backdate messages.
        is_trusted, is_whole = self._trusts(sender.member), len(rows) == last.place + 1
        is_stored = is_trusted and is_whole
        if is_stored and not ledger.is_known(sender.member, heading):
            is_stored = await self._store(sender, rows)
        await ledger.read(sender.member, heading, is_stored=is_stored)
        correspondence = mailbox.all()[sender]
        has_gap = is_trusted and (not is_whole or heading.follows > ledger.received(sender))
        if has_gap:
            correspondence.lost = last.letter
        if wants_resend := last.lost >= correspondence.resent > 0:
            correspondence.queued = 0
        correspondence.owes_reply |= has_gap or (is_trusted and last.asks)
        correspondence.reminders = 0
        await mailbox.save(sender, correspondence)
        await self._db.execute(f"DELETE FROM mailbox_incoming WHERE {_OF_SENDER} AND letter <= ?", *at)
        return has_gap or wants_resend or not correspondence.letter

    async def _store(self, sender: Recipient, rows: list[int]) -> bool:
        packed = bytearray()
        for row in rows:
            part = decode_part(self._db.value("SELECT part FROM mailbox_incoming WHERE rowid = ?", row))
            if part is None or len(packed) > MAX_PIECE_BYTES:
                return False
            packed += part.data
            if part.ends_piece:
                if not (piece := await trio.to_thread.run_sync(unpack, bytes(packed))):
                    return False
                await self._take(sender, piece)
                packed.clear()
        return True

    async def _take(self, sender: Recipient, piece: Piece) -> None:
        if piece.file:
            try:
                async with self._community.media.receiving() as upload:
                    await upload.write(piece.file)
                    await self._community.media.keep(upload, piece.holders, lenient=True)
            except (InvalidMedia, MediaTooLarge) as error:
                self.refused[str(error)] += 1
        if piece.events:
            self._mailbox.echoes[sender].note(piece.events)
            tally = await replicate(self._community, piece.events, Origin.SYNCED)
            self.refused += tally.refused
            self._count(0, tally.new)
            await self._forget_files_of_deleted(piece.events)

    async def _forget_files_of_deleted(self, events: list[Event]) -> None:
        """Files come ahead of their messages, and a sender may not have heard that one was deleted."""
        log = self._community.log
        deleted = [
            Entry(event, None, json, state=PURGED)
            for event in events
            if linked_media(json := encode(event)) and log.trace(event.id) and not log.get(event.id)
        ]
        if deleted:
            self._community.media.forget_unlinked(deleted)
            await log.change(lambda transaction: None)  # which comes after that
