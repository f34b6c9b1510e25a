"""One identity acting in one community. Everything in this package starts from a `Member`."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from buzznode.chat.directory import Directory, directory_of, fold_name
from buzznode.community.community import Community
from buzznode.community.state import Channel
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, Tag, encode
from buzznode.nostr.filter import Filter
from buzznode.nostr.nip19 import parse_event_id
from buzznode.nostr.threads import root_of
from buzznode.store.entry import Entry
from buzznode.store.query import Query

_SHORTEST_ID = 6


@dataclass(frozen=True)
class Member:
    community: Community
    signer: Signer
    attestation: Tag | None = None  # an agent's `auth` tag, which goes on everything that it signs

    @property
    def pubkey(self) -> str:
        return self.signer.pubkey

    @property
    def directory(self) -> Directory:
        return directory_of(self.community)

    def sign(self, kind: int, tags: Sequence[Tag], content: str = "", created_at: int | None = None) -> Event:
        tags = [*tags, self.attestation] if self.attestation else list(tags)
        if kind in kinds.COMMANDS:
            # The nonce lets the same command be given twice in one second.
            tags += [["community", self.community.id], ["nonce", os.urandom(8).hex()]]
        try:
            return self.signer.sign(kind, tags, content, created_at)
        except UnicodeError:
            raise BuzzError("the text is not valid Unicode; is the terminal's encoding UTF-8?") from None

    async def publish(
        self, kind: int, tags: Sequence[Tag], content: str = "", created_at: int | None = None
    ) -> Event:
        event = self.sign(kind, tags, content, created_at)
        await self.community.publish(event, dated_here=True)
        return event

    async def replace(self, kind: int, address: str | None, tags: Sequence[Tag], content: str) -> Event:
        """Publish the next version of a replaceable event, or of an addressable one with this `d`."""
        created_at = self.community.log.next_version_time(self.pubkey, kind, address or "")
        return await self.publish(
            kind, tags if address is None else [["d", address], *tags], content, created_at
        )

    async def retract(self, kind: int, address: str) -> bool:
        """Delete an addressable event, even one dated ahead of this clock. False if there is none."""
        if stored := self.community.log.current(self.pubkey, kind, address):
            tags = [["a", f"{kind}:{self.pubkey}:{address}"], ["k", str(kind)]]
            await self.publish(kinds.DELETION, tags, "", max(int(time.time()), stored.event.created_at))
        return stored is not None

    async def update_profile(self, **fields: Any) -> None:
        """Set these fields of the kind 0, drop those given as `None`, and keep the rest."""
        stored = self.community.log.current(self.pubkey, kinds.PROFILE)
        before = msgspec.json.decode(stored.event.content) if stored else None
        after = (before if isinstance(before, dict) else {}) | fields
        after = {name: value for name, value in after.items() if value is not None}
        if after != before:
            await self.replace(kinds.PROFILE, None, [], encode(after).decode())

    def query(self, wanted: Filter, **options: Any) -> Query:
        """A query through this member's read gate."""
        return Query(wanted, self.community.scope(self.pubkey, wanted), **options)

    async def read(self, wanted: Filter, **options: Any) -> list[Entry]:
        return await self.community.log.entries(self.query(wanted, **options))

    def can_see(self, entry: Entry) -> bool:
        return self.community.scope(self.pubkey).admits(entry.event, entry.channel)

    def event(self, reference: str) -> Entry:
        """By its id, note or nevent, or by the start of its id."""
        log, prefix = self.community.log, reference.strip().lower()
        if event_id := parse_event_id(reference):
            found = list(filter(None, [log.get(event_id)]))
        elif len(prefix) >= _SHORTEST_ID:
            bounds = (prefix.ljust(64, "0"), prefix.ljust(64, "f"))
            found = log.where("id BETWEEN unhex(?) AND unhex(?) AND +state = 0", *bounds)
        else:
            found = []
        found = list(filter(self.can_see, found))
        if len(found) != 1:
            raise BuzzError(f"{'several messages have' if found else 'no message has'} the id {reference!r}")
        return found[0]

    def message(self, reference: str) -> Entry:
        """Like `event`, for what people read as a conversation."""
        entry = self.event(reference)
        if entry.event.kind not in kinds.MESSAGES:
            raise BuzzError(f"{reference} is not a message")
        return entry

    def thread_in(self, channel: str, message: str) -> str:
        """The root of the thread that a message of this channel belongs to."""
        entry = self.message(message)
        if entry.channel != channel:
            raise BuzzError(f"the message {message} is in another channel")
        return root_of(entry.event)

    def channels(self) -> list[Channel]:
        """Those that this member would see listed."""
        channels = self.community.state.channels
        listed = self.community.scope(self.pubkey, Filter()).channels
        return sorted((channels[channel] for channel in listed), key=lambda c: (fold_name(c.name), c.id))

    def channel(self, reference: str) -> Channel:
        """By its id or name."""
        channels, readable = self.community.state.channels, self.community.scope(self.pubkey).channels
        wanted = fold_name(reference.strip().lstrip("#"))
        if wanted in readable:
            return channels[wanted]
        found = [channels[channel] for channel in readable if fold_name(channels[channel].name) == wanted]
        found = [channel for channel in found if not channel.archived] or found
        state = self.community.state
        if self.pubkey in state.admitted_until and not state.admits(self.pubkey):
            raise BuzzError(f"you are no longer a member of {self.community.name}")
        if not found:
            raise BuzzError(f"no channel is called {reference!r}")
        if len(found) > 1:
            ids = ", ".join(sorted(channel.id for channel in found))
            raise BuzzError(f"several channels are called {reference!r}; use one of their ids: {ids}")
        return found[0]
