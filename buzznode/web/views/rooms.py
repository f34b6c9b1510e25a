"""Channels, forums, DMs and Solo chats, as lists show them."""

from typing import NamedTuple

from buzznode.chat import channels
from buzznode.community.state import Channel
from buzznode.web.pages import Visit
from buzznode.web.unread import Tally
from buzznode.web.views.people import Person, person


class Room(NamedTuple):
    id: str
    title: str
    icon: str
    person: Person | None  # the other side of a DM for two
    is_working: bool
    unread: int
    mentions: int


class Section(NamedTuple):
    title: str
    adding: str
    dialog: str
    rooms: list[Room]


def room(visit: Visit, channel: Channel, tally: Tally | None = None) -> Room:
    others = [key for key in channel.members if key != visit.me.pubkey] if channel.is_dm else []
    return Room(
        channel.id,
        channels.title(visit.me, channel),
        _icon(channel),
        person(visit, others[0]) if len(others) == 1 else None,
        any(turn.place.channel == channel.id for turn in visit.node.runner.lanes.turns.values()),
        *(tally or (0, 0)),
    )


def sections(visit: Visit, tallies: dict[str, Tally]) -> list[Section]:
    me, hidden = visit.me, channels.hidden(visit.me)
    shared = Section("Channels", "New channel", "/dialogs/new-channel", [])
    direct = Section("Direct messages", "New message", "/dialogs/new-message", [])
    solo = Section("Solo chats", "New Solo chat", "/dialogs/new-solo", [])
    for channel in me.channels():
        is_wanted = (me.pubkey in channel.members or not channel.is_dm) and channel.id not in hidden
        if (is_wanted and not channel.archived) or channel.id in tallies:
            section = direct if channel.is_dm else solo if channel.is_solo else shared
            section.rooms.append(room(visit, channel, tallies.get(channel.id)))
    direct.rooms.sort(key=lambda each: each.title.casefold())
    return [shared, direct, solo]


def _icon(channel: Channel) -> str:
    if channel.is_dm or channel.is_solo:
        return "people" if channel.is_dm else "spark"
    return "forum" if channel.type == "forum" else "hash" if channel.is_open else "lock"
