"""The relay's notices in a timeline, in words."""

from collections.abc import Iterator
from itertools import groupby

import msgspec

from buzznode.chat.member import Member
from buzznode.chat.reading import Message
from buzznode.nostr import kinds
from buzznode.nostr.event import Event

_WORDS = {
    "member_joined": "{target} joined",
    "member_left": "{target} left",
    "member_removed": "{actor} removed {target}",
    "topic_changed": "{actor} set the topic: {topic}",
    "purpose_changed": "{actor} set the purpose: {purpose}",
    "visibility_changed": "{actor} made this channel {visibility}",
    "channel_archived": "This channel was archived",
    "channel_unarchived": "{actor} reopened this channel",
    "message_deleted": "{actor} removed a message",
}


class _Notice(msgspec.Struct):
    type: str
    actor: str
    target: str = ""
    topic: str = ""
    purpose: str = ""
    visibility: str = ""


def with_notices(me: Member, messages: list[Message]) -> Iterator[tuple[Message, str]]:
    """Each message, with no words; and for each run of notices, its first with the words of them all."""
    for is_notice, run in groupby(messages, lambda message: message.event.kind == kinds.SYSTEM_MESSAGE):
        if not is_notice:
            yield from ((message, "") for message in run)
            continue
        # Notices are dated only to the second.
        notices = sorted(run, key=lambda notice: (notice.event.created_at, notice.seq))
        if said := [words for notice in notices if (words := _words(me, notice.event))]:
            yield notices[0], " · ".join(said)


def _words(me: Member, event: Event) -> str:
    """Empty for a notice that is not worth a line."""
    try:
        notice = msgspec.json.decode(event.content, type=_Notice)
    except msgspec.DecodeError:
        return ""
    # A hosted relay may name one who leaves only as the actor.
    keys = {"actor": notice.actor, "target": notice.target or notice.actor}
    names = {role: me.directory.label(key) for role, key in keys.items() if key}
    return _WORDS.get(notice.type, "").format_map(msgspec.structs.asdict(notice) | names)
