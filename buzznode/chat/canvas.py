"""A channel's canvas: one shared document, of which every revision is kept."""

import time

from buzznode.chat.member import Member
from buzznode.community.limits import MAX_CONTENT_BYTES
from buzznode.community.state import Channel
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import Event
from buzznode.nostr.filter import Filter

NO_REVISION = "none"


async def history(
    member: Member, channel: Channel, limit: int, before: Event | None = None, until: int | None = None
) -> list[Event]:
    """Revisions, newest first."""
    wanted = Filter(kinds=[kinds.CANVAS], channels=[channel.id], limit=limit, until=until)
    if before:
        wanted.until, wanted.before_id = before.created_at, before.id
    return [entry.event for entry in await member.read(wanted)]


async def current(member: Member, channel: Channel) -> Event | None:
    return next(iter(await history(member, channel, 1)), None)


def revision(member: Member, channel: Channel, reference: str) -> Event:
    entry = member.event(reference)
    if entry.event.kind != kinds.CANVAS or entry.channel != channel.id:
        raise BuzzError(f"{reference} is not a revision of this channel's canvas")
    return entry.event


async def save(member: Member, channel: Channel, text: str, expected: str | None = None) -> Event:
    """`expected` is the id of the revision that was edited, or `NO_REVISION`. A stale one is refused."""
    if len(text.encode(errors="replace")) > MAX_CONTENT_BYTES:
        raise BuzzError(f"a canvas holds at most {MAX_CONTENT_BYTES // 1024} KiB")
    latest = await current(member, channel)
    tags = [["h", channel.id], ["expected-revision", expected or (latest.id if latest else NO_REVISION)]]
    # Within one second the lower id would win, whichever came last.
    created_at = max(int(time.time()), latest.created_at + 1 if latest else 0)
    return await member.publish(kinds.CANVAS, tags, text, created_at)
