"""Deciding who is owed a letter, and queueing its parts so that a cut link resumes at the next one."""

import time
from collections.abc import Callable
from math import inf

import trio
from msgspec.structs import replace

from buzznode.store.database import insert_rows
from buzznode.sync.letters import Letter, Recipient
from buzznode.sync.mailbox.correspondence import Correspondence, Mailbox
from buzznode.sync.mailbox.parts import MAX_FILE_BYTES, Part, Piece, encode_part, pack
from buzznode.sync.sharing import share_for

FIRST_REMINDER_SECONDS = 600
LAST_REMINDER_SECONDS = 86400
#: A longer history waits until its recipient has written, since they may not use this relay at all.
MAX_UNASKED_EVENTS = 10_000


class Outbox:
    def __init__(self, mailbox: Mailbox, count: Callable[[int, int], None]) -> None:
        self.next_reminder = inf
        self._mailbox = mailbox
        self._db = mailbox.db
        self._ledger = mailbox.ledger
        self._count = count

    def first(self) -> tuple[int, str, bytes] | None:
        """The next part to post: its row, its recipient and its bytes."""
        sql = "SELECT id, member, part FROM mailbox_outgoing WHERE peer = ? ORDER BY id LIMIT 1"
        return next(iter(self._db.rows(sql, self._mailbox.peer)), None)

    async def posted(self, row: int) -> None:
        await self._db.execute("DELETE FROM mailbox_outgoing WHERE id = ?", row)

    async def start_again(self) -> None:
        """Drop the queue, and have all that is unacknowledged written afresh."""
        for other, correspondence in self._mailbox.all().items():
            await self._mailbox.save(other, replace(correspondence, queued=0))
        await self._db.execute("DELETE FROM mailbox_outgoing WHERE peer = ?", self._mailbox.peer)

    async def write(self, recipients: list[Recipient], part_bytes: int) -> None:
        known = self._mailbox.all()
        self.next_reminder = inf
        for to in dict.fromkeys([*recipients, *(to for to in known if known[to].owes_reply)]):
            correspondence = known[to]
            await self._write_if_owed(to, correspondence, part_bytes)
            if self._ledger.last_sent(to)[0] != self._ledger.acknowledged(to)[0]:
                self.next_reminder = min(self.next_reminder, _reminder_time(correspondence))

    async def _write_if_owed(self, to: Recipient, correspondence: Correspondence, part_bytes: int) -> None:
        (serial, mark), (acknowledged, _) = self._ledger.last_sent(to), self._ledger.acknowledged(to)
        news = await (await share_for(self._mailbox.community, to.member)).backlog(mark)
        if not to.node and news > MAX_UNASKED_EVENTS:
            correspondence.asked_at = int(time.time())
            return
        resend = serial not in (acknowledged, correspondence.queued)
        # A reminder is an empty letter. Whoever has missed the one before it asks for all again.
        remind = serial != acknowledged and time.time() >= _reminder_time(correspondence)
        if not (news or resend or remind or correspondence.owes_reply or not serial):
            return
        letter = await self._ledger.write(to, resend=resend)
        heading = letter.heading
        # From the clock, so that it still rises after the peer is removed and added again.
        correspondence.letter = max(correspondence.letter + 1, time.time_ns() // 1000)
        asks = heading.serial != acknowledged and (remind or heading.serial != correspondence.queued)
        await self._queue(
            to, letter, Part(heading, correspondence.letter, asks, correspondence.lost), part_bytes
        )
        if heading.follows == acknowledged:
            correspondence.resent = correspondence.letter
        if asks:
            correspondence.asked_at = int(time.time())
        correspondence.queued, correspondence.owes_reply, correspondence.lost = heading.serial, False, 0
        correspondence.reminders += remind
        await self._mailbox.save(to, correspondence)

    async def _queue(self, to: Recipient, letter: Letter, model: Part, part_bytes: int) -> None:
        parts: list[Part] = []  # of the latest piece, held back since one of them may be the last

        async def save() -> None:
            rows = [(None, self._mailbox.peer, to.member, encode_part(part)) for part in parts]
            await self._db.write(lambda db: insert_rows(db, "INSERT INTO mailbox_outgoing", rows))

        async def add(piece: Piece) -> None:
            first = parts[-1].place + 1 if parts else 0
            if parts:
                await save()
            data = await trio.to_thread.run_sync(pack, piece)
            parts[:] = [
                replace(model, place=place, data=data[at : at + part_bytes])
                for place, at in enumerate(range(0, len(data), part_bytes), first)
            ]
            parts[-1].ends_piece = True

        enclosed: set[str] = set()
        async for page in letter.share.pages(letter.since):
            entries = self._mailbox.echoes[to].without(page)
            for media, holders in letter.share.media_of(entries):
                if media.size <= MAX_FILE_BYTES and media.sha256 not in enclosed and media.path.exists():
                    enclosed.add(media.sha256)
                    await add(Piece(file=media.path.read_bytes(), holders=holders))
            if entries:
                self._count(len(entries), 0)
                await add(Piece([entry.event for entry in entries]))
        parts[:] = parts or [model]
        parts[-1].is_last = True
        await save()


def _reminder_time(correspondence: Correspondence) -> float:
    pause = FIRST_REMINDER_SECONDS << min(correspondence.reminders, 16)
    return correspondence.asked_at + min(pause, LAST_REMINDER_SECONDS)
