"""The relay's notices in a timeline, in words."""

import msgspec

from buzznode.chat.member import Member
from buzznode.nostr.event import Event

_WORDS = {
    "channel_created": "{actor} created this channel",
    "dm_created": "{actor} started this conversation",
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


def words_of(me: Member, event: Event) -> str:
    """Empty for a notice that is not worth a line."""
    try:
        notice = msgspec.json.decode(event.content, type=_Notice)
    except msgspec.DecodeError:
        return ""
    names = {role: me.directory.label(key) for role in ("actor", "target") if (key := getattr(notice, role))}
    return _WORDS.get(notice.type, "").format_map(msgspec.structs.asdict(notice) | names)
