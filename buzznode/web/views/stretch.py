"""A channel's timeline in stretches, which the browser loads, refreshes and drops as it scrolls.

A stretch is named by the positions that bound it, not by a count, so refreshing one shows what has synced
into its middle, and neighbours never overlap or leave a gap.
"""

from typing import NamedTuple

from buzznode.chat.member import Member
from buzznode.chat.reading import Position, nearest
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.filter import Filter
from buzznode.nostr.threads import display_order
from buzznode.store.entry import Entry

SIZE = 30
_LARGEST = 2 * SIZE  # a stretch that has grown past this is cut
_SHOWN = kinds.MESSAGES | {kinds.SYSTEM_MESSAGE}


class Stretch(NamedTuple):
    entries: list[Entry]
    after: Position | None  # `None` from the channel's start
    upto: Position | None  # `None` up to the present


def position_of(entry: Entry) -> Position:
    return display_order(entry.event)


def as_text(position: Position | None) -> str:
    return f"{position[0]}-{position[1]}" if position else ""


def from_text(text: str) -> Position | None:
    time, _, event = text.partition("-")
    if text and not (time.isdecimal() and len(time) < 19):
        raise BuzzError(f"{text!r} is not a position in a channel")
    return (int(time), event) if text else None


async def ending_at(me: Member, channel: str, upto: Position | None) -> Stretch:
    found = await _nearest(me, channel, SIZE + 1, None, upto, backwards=True)
    return Stretch(found[:SIZE][::-1], position_of(found[SIZE]) if len(found) > SIZE else None, upto)


async def between(me: Member, channel: str, after: Position | None, upto: Position | None) -> Stretch:
    found = await _nearest(me, channel, _LARGEST + 1, after, upto, backwards=False)
    if len(found) > _LARGEST:
        return Stretch(found[:_LARGEST], after, position_of(found[_LARGEST - 1]))
    return Stretch(found, after, upto)


async def around(me: Member, channel: str, entry: Entry) -> Stretch:
    return await between(me, channel, (await ending_at(me, channel, position_of(entry))).after, None)


async def _nearest(
    me: Member, channel: str, count: int, after: Position | None, upto: Position | None, *, backwards: bool
) -> list[Entry]:
    wanted = Filter(kinds=_SHOWN, channels=[channel])
    wanted.since, wanted.until = (bound[0] // 1000 if bound else None for bound in (after, upto))

    def admits(at: Position) -> bool:
        return (not after or at > after) and (not upto or at <= upto)

    return await nearest(me, wanted, count, admits, top_level=True, order="newest" if backwards else "oldest")
