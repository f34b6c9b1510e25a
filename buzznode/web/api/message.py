"""Sending, reading and searching."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import trio

from buzznode.agents.wakes import Wake
from buzznode.chat import channels, posting, presence, reading
from buzznode.chat.attachments import attach
from buzznode.chat.member import Member
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import Tag
from buzznode.nostr.filter import Filter
from buzznode.nostr.threads import ANSWERS_TAG, root_of
from buzznode.store.entry import Entry
from buzznode.store.media_types import HEAD_BYTES, MAX_VIDEO_BYTES, check_size, type_of
from buzznode.web.api import Call, operation
from buzznode.web.api.wake import describe as describe_wake

Limit = Annotated[int, msgspec.Meta(ge=1, le=100_000)]


def describe(me: Member, message: reading.Message) -> dict[str, Any]:
    event, replica = message.event, me.community.replica
    delivery = replica.outbox.deliveries([event.id]).get(event.id) if replica else None
    return {
        "event": replica.as_signed(event) if replica else event,
        "delivery": delivery and delivery._asdict(),
        "author": me.directory.label(message.event.pubkey),
        "channel": channels.title(me, me.channel(message.channel)),
        "root": root_of(message.event),
        "text": message.text,
        "edited": message.edited,
    }


@operation
async def send(
    call: Call,
    channel: str,
    text: str,
    reply_to: str | None = None,
    mentions: tuple[str, ...] = (),
    files: tuple[str, ...] = (),
    tags: tuple[Annotated[Tag, msgspec.Meta(min_length=1)], ...] = (),
    wait: bool = False,
) -> dict[str, Any]:
    """With `wait`, emit the result, then replies and news of wakes until the agents that it woke are done."""
    me = call.me
    target = me.channel(channel)
    root = me.thread_in(target.id, reply_to) if reply_to else None
    chosen = list(map(me.directory.find, mentions))
    attached = [await _attach(me, Path(file)) for file in files]
    start = me.community.log.head
    sent = await posting.send(me, target, text, root=root, mentions=chosen, tags=[*tags, *attached])
    result = {"event": sent.event, "warning": warning_of(call, sent)}
    if wait:
        await call.emit({"sent": result})
        result["wakes"] = [describe_wake(call, wake) for wake in await _wait(call, sent, start)]
    return result


def warning_of(call: Call, sent: posting.Sent) -> str:
    return "; ".join(filter(None, [sent.warning, call.node.sync.warning_for(call.community, sent.event)]))


async def _attach(me: Member, file: Path) -> Tag:
    try:
        async with await trio.open_file(file, "rb") as opened:
            head = await opened.read(HEAD_BYTES)
            check_size(type_of(head), file.stat().st_size)  # before it is read
            data = head + await opened.read(MAX_VIDEO_BYTES)  # a device has no size, and may have no end
    except OSError as error:
        raise BuzzError(f"cannot read {file}: {error.strerror}") from None
    return await attach(me, data, file.name)


async def _wait(call: Call, sent: posting.Sent, position: int) -> list[Wake]:
    """Follow the chain: what answers the message, what answers that, and the wakes of all of them."""
    me, runner, log = call.me, call.node.runner, call.community.log
    chain, root, told = [sent.event.id], root_of(sent.event), set()
    while True:
        changed = runner.changes.next()
        while position < log.head:
            entries, position = await log.after(position)
            replies = []
            for entry in filter(me.can_see, entries):
                event = entry.event
                is_linked = root_of(event) == root or not set(event.values(ANSWERS_TAG)).isdisjoint(chain)
                if event.kind in kinds.MESSAGES and event.id != sent.event.id and is_linked:
                    chain.append(event.id)
                    replies.append(entry)
            await _emit(call, replies)
        wakes = runner.wakes.caused_by(chain)
        for approval in runner.approvals.waiting():
            if approval.id not in told and any(approval.wake == wake.id for wake in wakes):
                told.add(approval.id)
                await call.emit({"approval": approval.id, "summary": approval.summary})
        is_busy = any(map(runner.is_under_way, wakes))
        if position == log.head and not changed.is_set():
            if not is_busy and runner.is_caught_up(call.community):
                return wakes
            await changed.wait()


@operation
async def read(
    call: Call, channel: str, thread: str | None = None, limit: Limit = 50, follow: bool = False
) -> None:
    """Emit messages, oldest first."""
    me, log = call.me, call.community.log
    channel_id, position = me.channel(channel).id, log.head
    root = me.thread_in(channel_id, thread) if thread else None
    page = await (
        reading.read_thread(me, root, limit) if root else reading.read_channel(me, channel_id, limit)
    )
    messages = page.messages[-limit:]
    await call.emit({"messages": [describe(me, message) for message in messages]})
    shown = {message.seq for message in messages}
    while follow:
        entries, position = await log.after(position)
        here = [
            e for e in entries if e.channel == channel_id and e.event.kind in kinds.MESSAGES and me.can_see(e)
        ]
        await _emit(call, [e for e in here if e.seq not in shown and root in (None, root_of(e.event))])


async def _emit(call: Call, entries: list[Entry]) -> None:
    if entries:
        await call.emit({"messages": await described(call.me, entries)})


async def described(me: Member, entries: list[Entry]) -> list[dict[str, Any]]:
    return [describe(me, message) for message in await reading.with_edits(me, entries)]


@operation
async def search(
    call: Call, text: str, channel: str | None = None, author: str | None = None, limit: Limit = 20
) -> list[dict[str, Any]]:
    me = call.me
    wanted = Filter(
        search=text,
        channels=[me.channel(channel).id] if channel else None,
        authors=[me.directory.find(author)] if author else None,
        limit=limit,
    )
    return [describe(me, message) for message in await reading.search(me, wanted)]


@operation
async def edit(call: Call, message: str, text: str) -> str:
    """Returns a warning, or nothing."""
    return (await posting.edit(call.me, call.me.message(message), text)).warning


@operation
async def delete(call: Call, message: str) -> None:
    await posting.delete(call.me, call.me.message(message))


@operation
async def react(call: Call, message: str, emoji: str, off: bool = False) -> None:
    await (posting.unreact if off else posting.react)(call.me, call.me.message(message), emoji)


@operation
async def vote(call: Call, message: str, direction: Literal[1, 0, -1]) -> None:
    """On a forum post or comment. 0 takes a vote back."""
    await posting.vote(call.me, call.me.message(message), direction)


@operation
async def typing(call: Call, channel: str, thread: str | None = None) -> None:
    found = call.me.channel(channel)
    await presence.typing(call.me, found, call.me.thread_in(found.id, thread) if thread else None)
