"""What an event must look like, wherever it comes from and whatever else is stored."""

import re
from collections.abc import Callable

import msgspec

from buzznode.community.channel_ids import is_channel_id
from buzznode.community.limits import (
    MAX_CONTENT_BYTES,
    MAX_DIFF_BYTES,
    MAX_EVENT_BYTES,
    MAX_REACTION_CHARACTERS,
    MAX_TAGS,
)
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, is_hex32
from buzznode.store.entry import Entry, entry_for

_ALWAYS_GLOBAL = kinds.ROSTER_COMMANDS | {
    *(kinds.GIFT_WRAP, kinds.PRESENCE, kinds.OBSERVER_FRAME, kinds.TURN_METRIC, kinds.APP_DATA, kinds.STATUS),
    *(kinds.ENGRAM, kinds.PERSONA, kinds.AGENT_RECORD, kinds.TEAM_CATALOG, kinds.DM_OPEN),
}
_NEEDS_CHANNEL = kinds.CHANNEL_CONTENT | kinds.CHANNEL_COMMANDS | {kinds.DM_HIDE}
_NIP44 = re.compile(r"A[g-v][A-Za-z0-9+/]{128,}={0,2}")
_SLUG = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")


def checked_entry(event: Event, origin: int) -> Entry:
    """The entry for a well-formed event, in the channel that its own tags name. Raises `Refused`."""
    entry = entry_for(event, tagged_channel(event), origin)
    if len(entry.json) > MAX_CONTENT_BYTES:  # else both sizes are within bounds
        require(len(entry.json) <= MAX_EVENT_BYTES, f"event exceeds {MAX_EVENT_BYTES} bytes")
        require(
            len(event.content.encode()) <= MAX_CONTENT_BYTES, f"content exceeds {MAX_CONTENT_BYTES} bytes"
        )
    if len(event.tags) > MAX_TAGS:
        raise Refused(f"invalid: more than {MAX_TAGS} tags")
    if check := _CHECKS.get(event.kind):
        check(event)
    return entry


def is_always_global(kind: int) -> bool:
    """An `h` tag does not put such an event in a channel."""
    return kind in _ALWAYS_GLOBAL or kinds.is_replaceable(kind)


def tagged_channel(event: Event) -> str | None:
    if is_always_global(event.kind):
        return None
    channels = event.values("h")
    if not channels:
        require(event.kind not in _NEEDS_CHANNEL, "channel-scoped events must include an h tag")
        return None
    require(len(channels) == 1 or len(set(channels)) == 1, "an event belongs to one channel")
    require(is_channel_id(channels[0]), "a channel id is a lowercase UUID")
    return channels[0]


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Refused(f"invalid: {problem}")


def _one_key(event: Event, name: str) -> str:
    values = event.values(name)
    require(len(values) == 1 and is_hex32(values[0]), f"exactly one {name} tag of 64 hex digits is required")
    return values[0]


def _encrypted_for_one(event: Event) -> None:
    _one_key(event, "p")
    require(_NIP44.fullmatch(event.content), "content must be NIP-44 encrypted")


def _relay_only(event: Event) -> None:
    if event.kind in (kinds.MEMBER_ADDED, kinds.MEMBER_REMOVED):
        raise Refused("invalid: membership notifications are relay-signed only")
    raise Refused("restricted: relay-only kind")


def _credential(event: Event) -> None:
    raise Refused("invalid: auth events cannot be published")


def _profile(event: Event) -> None:
    try:
        msgspec.json.decode(event.content)
    except (msgspec.DecodeError, RecursionError):
        raise Refused("invalid: kind:0 content must be valid JSON") from None


def _deletion(event: Event) -> None:
    targets = event.values("e") + event.values("a")
    require(len(targets) == 1 and targets[0], "a deletion names exactly one e or a tag")


def _reaction(event: Event) -> None:
    require(event.values("e"), "a reaction needs an e tag")
    is_custom = event.content == f":{event.tag('emoji')}:"
    require(is_custom or len(event.content) <= MAX_REACTION_CHARACTERS, "reaction is too long")


def _vote(event: Event) -> None:
    _one_key(event, "e")
    require(event.content in ("+", "-"), "a vote is + or -")


def _diff(event: Event) -> None:
    require(len(event.content.encode()) <= MAX_DIFF_BYTES, f"diff exceeds {MAX_DIFF_BYTES} bytes")
    require((event.tag("repo") or "").startswith(("http://", "https://")), "a diff needs an http(s) repo tag")
    require(re.fullmatch("[0-9a-fA-F]{7,}", event.tag("commit") or ""), "a diff needs a commit tag")


def _engram(event: Event) -> None:
    _one_key(event, "d")
    _encrypted_for_one(event)


def _persona(event: Event) -> None:
    slugs, shared = event.values("d"), [tag for tag in event.tags if tag[0] == "shared"]
    require(len(slugs) == 1 and _SLUG.fullmatch(slugs[0]), f"exactly one d tag matching {_SLUG.pattern}")
    require(shared in ([], [["shared", "true"]]), 'the shared tag must be ["shared","true"]')


def _agent_telemetry(event: Event) -> None:
    agent = _one_key(event, "agent")
    require(event.kind != kinds.TURN_METRIC or agent == event.pubkey, "the agent tag must be the signer")
    require(
        event.kind != kinds.OBSERVER_FRAME or len(event.values("frame")) == 1, "one frame tag is required"
    )
    _encrypted_for_one(event)


_CHECKS: dict[int, Callable[[Event], object]] = {
    **dict.fromkeys(kinds.RELAY_SIGNED, _relay_only),
    **dict.fromkeys((kinds.RELAY_AUTH, kinds.HTTP_AUTH, kinds.BLOSSOM_AUTH), _credential),
    kinds.PROFILE: _profile,
    kinds.DELETION: _deletion,
    kinds.REACTION: _reaction,
    kinds.EDIT: lambda event: _one_key(event, "e"),
    kinds.FORUM_VOTE: _vote,
    kinds.DIFF: _diff,
    kinds.ENGRAM: _engram,
    kinds.PERSONA: _persona,
    kinds.OBSERVER_FRAME: _agent_telemetry,
    kinds.TURN_METRIC: _agent_telemetry,
}
