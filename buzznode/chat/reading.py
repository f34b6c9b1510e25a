"""Reading a channel, a thread or a search as messages: in display order, with edits applied."""

from collections.abc import Callable, Iterable
from heapq import heappop, heappush
from typing import Any

import msgspec

from buzznode.chat.member import Member
from buzznode.community.live_content import speaks_for
from buzznode.nostr import kinds
from buzznode.nostr.event import Event
from buzznode.nostr.filter import Filter
from buzznode.nostr.threads import AFTER_TAG, ANSWERS_TAG, display_order, root_of, thread_of
from buzznode.store.entry import Entry

#: Bounds the look-ahead that puts one very busy second into millisecond order.
_BUSIEST_SECOND = 8192

Position = tuple[int, str]  # a message's `display_order`


class Message(msgspec.Struct):
    event: Event
    channel: str
    seq: int
    text: str  # after the latest edit
    edited: bool


class Page(msgspec.Struct):
    messages: list[Message]  # oldest first
    more: bool  # whether older ones remain


async def read_channel(
    member: Member,
    channel: str,
    limit: int,
    *,
    before: Event | None = None,
    top_level: bool = False,
    wanted: Filter | None = None,
) -> Page:
    """The newest messages that come before `before`. `wanted` narrows them further."""
    wanted = wanted or Filter()
    wanted = msgspec.structs.replace(wanted, channels=[channel], kinds=wanted.kinds or kinds.MESSAGES)
    entries = await _newest(member, wanted, limit + 1, before, top_level=top_level)
    return Page(await with_edits(member, after_their_parents(entries[-limit:])), len(entries) > limit)


async def read_thread(
    member: Member, root: str, limit: int, *, before: Event | None = None, wanted: Filter | None = None
) -> Page:
    """A thread's first message, if it still exists, then its newest replies that come before `before`."""
    wanted = msgspec.structs.replace(wanted or Filter(), kinds=kinds.MESSAGES, tags={"e": [root]})
    replies = await _newest(member, wanted, limit + 1, before)
    first = await member.read(Filter(ids=[root]))
    shown = [entry for entry in replies[-limit:] if root_of(entry.event) == root]
    return Page(await with_edits(member, first + after_their_parents(shown)), len(replies) > limit)


async def search(member: Member, wanted: Filter, **options: Any) -> list[Message]:
    """Messages whose present text matches `wanted.search`, best first. `options` are a `Query`'s."""
    wanted = msgspec.structs.replace(wanted, kinds=kinds.MESSAGES | {kinds.EDIT})
    hits = await member.read(wanted, **options)
    targets = [(hit.event.tag("e") or "") if hit.event.kind == kinds.EDIT else hit.event.id for hit in hits]
    originals = await member.read(Filter(ids=targets))
    messages = {message.event.id: message for message in await with_edits(member, originals)}
    current = (
        target
        for hit, target in zip(hits, targets, strict=True)
        if target in messages and messages[target].text == hit.event.content
    )
    return [messages[target] for target in dict.fromkeys(current)]


async def with_edits(member: Member, entries: list[Entry], upto: int | None = None) -> list[Message]:
    """`upto` leaves out the edits that came after that `seq`."""
    messages = {
        entry.event.id: Message(entry.event, entry.channel or "", entry.seq, entry.event.content, False)
        for entry in entries
    }
    edits = await member.read(Filter(kinds=[kinds.EDIT], tags={"e": messages.keys()})) if messages else []
    for edit in sorted(
        (entry.event for entry in edits if upto is None or entry.seq <= upto), key=display_order
    ):
        message = messages.get(edit.tag("e") or "")
        if message and speaks_for(member.community.state, edit.pubkey, message.event.pubkey):
            message.text, message.edited = edit.content, True
    return list(messages.values())


async def nearest(
    member: Member, wanted: Filter, count: int, admits: Callable[[Position], bool], **options: Any
) -> list[Entry]:
    """The first `count` by display order, in the direction of the `Query` that `options` describe.

    The log orders by the second, so this reads on until the last one's second is whole.
    """
    size, backwards = count + 8, options.get("order") != "oldest"
    while True:
        found = await member.read(msgspec.structs.replace(wanted, limit=size), **options)
        placed = sorted(((display_order(e.event), e.seq, e) for e in found), reverse=backwards)
        kept = [entry for position, _, entry in placed if admits(position)][:count]
        is_whole = len(kept) == count and found[-1].event.created_at != kept[-1].event.created_at
        if is_whole or len(found) < size or size > count + _BUSIEST_SECOND:
            return kept
        size *= 4


async def _newest(
    member: Member, wanted: Filter, count: int, before: Event | None, *, top_level: bool = False
) -> list[Entry]:
    """The last `count`, oldest first."""
    end = display_order(before) if before else None
    wanted = msgspec.structs.replace(wanted, until=before.created_at) if before else wanted
    return (await nearest(member, wanted, count, lambda at: not end or at < end, top_level=top_level))[::-1]


def after_their_parents(replies: Iterable[Entry]) -> list[Entry]:
    """Clocks drift between nodes, and an answer must not stand above its question."""
    entries = list(replies)
    pending = {entry.event.id for entry in entries}
    waiting_on: dict[str, list[int]] = {}
    ordered = []
    for place in range(len(entries)):
        ready = [place]  # a heap, so that those who waited keep their order as far as they can
        while ready:
            event = entries[first := heappop(ready)].event
            thread = thread_of(event)
            causes = [*event.values(ANSWERS_TAG), *event.values(AFTER_TAG), thread.parent if thread else ""]
            if cause := next((cause for cause in causes if cause in pending), None):
                waiting_on.setdefault(cause, []).append(first)
            else:
                ordered.append(entries[first])
                pending.discard(event.id)
                for waiter in waiting_on.pop(event.id, []):
                    heappush(ready, waiter)
    return ordered
