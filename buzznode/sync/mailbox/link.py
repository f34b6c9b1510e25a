"""A sealed mailbox on an ordinary relay."""

import re
import time
from math import inf

import msgspec
import trio
from msgspec.structs import replace

from buzznode.chat.directory import directory_of
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.store.entry import Entry, Origin
from buzznode.sync.arrival import introduce_owner
from buzznode.sync.client import RelayClient, Subscription, connect
from buzznode.sync.files.devices import devices_of
from buzznode.sync.letters import Recipient
from buzznode.sync.link import Link, refusals
from buzznode.sync.mailbox import large_files
from buzznode.sync.mailbox.correspondence import Mailbox
from buzznode.sync.mailbox.inbox import Inbox
from buzznode.sync.mailbox.outbox import Outbox
from buzznode.sync.mailbox.parts import MIN_PART_BYTES, PART_BYTES
from buzznode.sync.mailbox.wraps import mailbox_key, wrap
from buzznode.sync.reconciliation import Puller
from buzznode.sync.sharing import share_for
from buzznode.tasks import running

#: Every member passes everything on to every other, so only what was written here goes at once.
SOON_SECONDS = 0.2
LATER_SECONDS = 15
_SKEW_SECONDS = 2 * 86400  # how far back paged queries look, before the last time in step
_TOO_LARGE = re.compile(r"too (large|big|long)|size|length", re.IGNORECASE)


class MailboxOptions(msgspec.Struct):
    inviter: str = ""
    part_bytes: int = PART_BYTES


class MailboxLink(Link):
    _mailbox: Mailbox | None = None

    @property
    def mailbox(self) -> Mailbox:
        self._mailbox = self._mailbox or Mailbox(self.sync.db, self.peer, self.community)
        return self._mailbox

    def recipients(self) -> list[Recipient]:
        found = self.mailbox.ledger.recipients(devices_of(self.community))
        inviter, state = self.options(MailboxOptions).inviter, self.community.state
        # Until the first letter comes, a newcomer's node may know of nobody else.
        is_unknown = inviter and inviter not in {*state.admitted_until, *(to.member for to in found)}
        return [*found, Recipient(inviter)] if is_unknown else found

    async def backlog(self) -> int:
        """That of the member who is furthest behind."""
        return max((await self._backlogs()).values(), default=0)

    async def remarks(self) -> str:
        name = directory_of(self.community).label
        behind = dict.fromkeys(name(to.member) for to, events in (await self._backlogs()).items() if events)
        waiting = f"not yet acknowledged by {', '.join(behind)}" if behind else ""
        return "; ".join(filter(None, [waiting, *await large_files.remarks(self.community), self.detail]))

    async def run(self) -> None:
        key = mailbox_key(self.community.id, self.sync.owner.pubkey)
        async with connect(self.peer.url, key) as relay:
            await _Connection(self, relay, key.pubkey).run()

    async def _backlogs(self) -> dict[Recipient, int]:
        ledger = self.mailbox.ledger
        return {
            to: await (await share_for(self.community, to.member)).backlog(ledger.acknowledged(to)[1])
            for to in self.recipients()
            if to.member in self.community.state.roster
        }


class _Connection:
    """One connection."""

    def __init__(self, link: MailboxLink, relay: RelayClient, address: str) -> None:
        self._link = link
        self._relay = relay
        self._wanted = {"kinds": [kinds.GIFT_WRAP], "#p": [address]}
        self._inbox = Inbox(link.mailbox, link.options(MailboxOptions).inviter, link.count)
        self._puller = Puller(relay, link, self._inbox.gather, self._inbox.unseen)
        self._outbox = Outbox(link.mailbox, link.count)
        self._pause = trio.CancelScope()  # between rounds of posting

    async def run(self) -> None:
        link = self._link
        async with self._relay.subscribe({**self._wanted, "limit": 1}) as subscription:
            link.connected()
            await self._collect()
            await self._inbox.gather(await subscription.arrived())
            await self._open_letters()
            with link.community.log.listening(self._on_new_entries):
                async with running(lambda: self._listen(subscription)):
                    while True:
                        await introduce_owner(link.sync.communities, link.community)
                        self._pause = trio.CancelScope()
                        await self._post()
                        self._describe()
                        await link.caught_up()
                        self._post_within(self._outbox.next_reminder - time.time())
                        with self._pause:
                            await trio.sleep_forever()
                        if self._inbox.knows_a_stranger():
                            await self._collect()
                            await self._open_letters()

    async def _collect(self) -> None:
        since, seen = await self._inbox.seen()
        wanted, recent = {**self._wanted, "since": since}, (self._link.peer.synced_at or 0) - _SKEW_SECONDS
        await self._puller.pull("wraps", wanted, seen, paged_since=recent)

    async def _open_letters(self) -> None:
        while True:
            async with self._link.mailbox.lock:
                self._post_within(SOON_SECONDS if await self._inbox.open_letters() else LATER_SECONDS)
            if not self._inbox.knows_a_stranger():
                return
            await self._collect()

    async def _listen(self, subscription: Subscription) -> None:
        while True:
            await self._inbox.gather(await subscription.live())
            await self._open_letters()

    def _on_new_entries(self, entries: list[Entry]) -> None:
        if stored := [entry for entry in entries if entry.seq and entry.event.kind not in kinds.LOCAL_ONLY]:
            is_ours = any(entry.origin != Origin.SYNCED for entry in stored)
            self._post_within(SOON_SECONDS if is_ours else LATER_SECONDS)

    def _post_within(self, seconds: float) -> None:
        if seconds != inf:
            self._pause.deadline = min(self._pause.deadline, trio.current_time() + max(seconds, SOON_SECONDS))

    async def _post(self) -> None:
        link = self._link
        await self._post_queue()
        while True:
            async with link.mailbox.lock:
                await self._outbox.write(link.recipients(), link.options(MailboxOptions).part_bytes)
            if await self._post_queue():
                return

    async def _post_queue(self) -> bool:
        """False if the parts were too large for this relay, and must be cut again."""
        link = self._link
        while queued := self._outbox.first():
            row, member, part = queued
            ok = await self._relay.deliver(wrap(link.sync.owner, link.community.id, member, part))
            if ok.accepted:
                await self._outbox.posted(row)
                continue
            options = link.options(MailboxOptions)
            if not _TOO_LARGE.search(ok.message) or options.part_bytes // 2 < MIN_PART_BYTES:
                raise Refused(f"the relay refused a letter: {ok.message}")
            await link.save_options(replace(options, part_bytes=options.part_bytes // 2))
            async with link.mailbox.lock:
                await self._outbox.start_again()
            return False
        return True

    def _describe(self) -> None:
        notes = [refusals("here", self._inbox.refused), self._puller.remark]
        self._link.detail = "; ".join(filter(None, notes))
