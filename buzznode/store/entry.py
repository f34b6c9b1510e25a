"""An event as the log holds it, and the columns and index keys that derive from it."""

import re
import struct
from enum import IntEnum
from hashlib import sha256

import msgspec

from buzznode.nostr import kinds
from buzznode.nostr.event import Event, Tag, encode, is_hex32
from buzznode.nostr.filter import is_tag_letter
from buzznode.nostr.threads import thread_of

SHOWN, HIDDEN, PURGED = 0, 1, 2
FOR_AUTHOR, FOR_TAGGED = 1, 2
LOCAL_TAGS = b'{"local":'  # how the JSON of a `localised_entry` begins

#: A pseudo-tag for `Filter.tags`, whose values are the hashes of the media that an event links to.
MEDIA_TAG = "@"
_MEDIA_LINK = re.compile(rb"/media/([0-9a-f]{64})")

TAGGED_ONLY = frozenset(
    {
        *(kinds.GIFT_WRAP, kinds.OBSERVER_FRAME, kinds.HIDDEN_DMS),
        *(kinds.MEMBER_ADDED, kinds.MEMBER_REMOVED, kinds.TURN_METRIC),
    }
)
AUTHOR_ONLY = frozenset({kinds.PRIVATE_RECORD, 30300, 30350})
_AUDIENCES = (
    dict.fromkeys(TAGGED_ONLY, FOR_TAGGED)
    | dict.fromkeys(AUTHOR_ONLY, FOR_AUTHOR)
    | {kinds.ENGRAM: FOR_AUTHOR | FOR_TAGGED}
)
_SHAREABLE = frozenset({kinds.PERSONA, kinds.TEAM_CATALOG})
#: Every other kind is for anyone who may read where it is stored.
PERSONAL_KINDS = _SHAREABLE.union(_AUDIENCES)


class Origin(IntEnum):
    LIVE = 0
    SYNCED = 1
    IMPORTED = 2


class Entry(msgspec.Struct, gc=False):
    event: Event
    channel: str | None  # where it is stored; `None` for a global event
    json: bytes
    origin: int = Origin.LIVE
    state: int = SHOWN
    received_at: int = 0
    seq: int = 0  # stays 0 if the event was known, superseded or ephemeral


def entry_for(event: Event, channel: str | None, origin: int = Origin.LIVE) -> Entry:
    # Encoding afresh drops extra fields, so that only signed data is ever served.
    return Entry(event, channel, encode(event), origin)


def localised_entry(signed: Event, tags: list[Tag], channel: str | None, origin: int) -> Entry:
    """For an event whose tags name things by another relay's ids. It is read by `tags`, and served signed."""
    json = LOCAL_TAGS + encode(tags) + b"," + encode(signed)[1:]
    return Entry(msgspec.structs.replace(signed, tags=tags), channel, json, origin)


def audience_of(event: Event) -> int:
    """Who may read it besides passing the channel's gate: 0 for anyone, else `FOR_` flags."""
    if event.kind in _SHAREABLE:
        return 0 if ["shared", "true"] in event.tags else FOR_AUTHOR
    return _AUDIENCES.get(event.kind, 0)


def address_of(event: Event) -> str | None:
    """What a newer version shares with this one, besides the author and kind."""
    if kinds.is_addressable(event.kind):
        return next((tag[1] if len(tag) > 1 else "" for tag in event.tags if tag[0] == "d"), "")
    return "" if kinds.is_replaceable(event.kind) else None


def is_top_level(event: Event) -> bool:
    thread = thread_of(event)
    return thread is None or (thread.root == thread.parent and event.tag("broadcast") == "1")


def tag_key(name: str, value: str) -> bytes:
    if is_hex32(value):
        return name.encode() + b"#" + bytes.fromhex(value)
    return f"{name}={value}".encode()


def tag_keys(entry: Entry) -> set[bytes]:
    keys = set()
    for tag in entry.event.tags:
        # The channel column already indexes a channel event's `h`.
        if len(tag) > 1 and (tag[0] != "h" or not entry.channel) and is_tag_letter(tag[0]):
            keys.add(tag_key(tag[0], tag[1]))
    if b"/media/" in entry.json:
        keys.update(tag_key(MEDIA_TAG, found) for found in linked_media(entry.json))
    return keys


def linked_media(json: bytes) -> set[str]:
    return {found.decode() for found in _MEDIA_LINK.findall(json)}


def chain_link(previous: bytes, seq: int, event_id: bytes, author: str, kind: int, created_at: int) -> bytes:
    """The audit chain leaves bodies out, so that it survives their deletion."""
    return sha256(previous + event_id + author.encode() + struct.pack(">QHQ", seq, kind, created_at)).digest()
