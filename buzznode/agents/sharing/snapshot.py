"""Buzz's agent files: `buzz-agent-snapshot` version 1, as JSON or inside a PNG."""

import base64
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import msgspec

from buzznode.agents.sharing.definition import Definition, Offer, checked_about
from buzznode.agents.sharing.files import MIB, as_json, check_size
from buzznode.errors import BuzzError
from buzznode.store.media_types import CARD_KEYWORD

FORMAT = "buzz-agent-snapshot"
MAX_JSON_BYTES = 5 * MIB
MAX_CARD_BYTES = 10 * MIB
_PNG = b"\x89PNG\r\n\x1a\n"
_CARD_PREFIX = CARD_KEYWORD.encode() + b"\0"
_UNREAD = {
    f"{FORMAT}-encrypted": "it is locked to the keys of its owner and agent; export it again unlocked",
    "buzz-team-snapshot": "it holds a team, not one agent; export each of its agents",
}
_STAYS_BEHIND = {
    "respondTo": "who it responds to",
    "respondToAllowlist": "who it responds to",
    "parallelism": "parallelism",
    "namePool": "its pool of names",
    "idleTimeoutSeconds": "timeouts",
    "maxTurnDurationSeconds": "timeouts",
}


class _Definition(msgspec.Struct, rename="camel", omit_defaults=True):
    name: str = ""
    system_prompt: str | None = None
    runtime: str | None = None
    model: str | None = None
    provider: str | None = None


class _Profile(msgspec.Struct, rename="camel", omit_defaults=True):
    display_name: str = ""
    about: str | None = None
    avatar_url: str | None = None
    avatar_data_url: str | None = None


class _Memory(msgspec.Struct):
    level: str = "none"
    entries: list[Any] | None = []


class _Snapshot(msgspec.Struct):
    format: str
    version: int
    definition: _Definition
    profile: _Profile = msgspec.field(default_factory=_Profile)
    memory: _Memory = msgspec.field(default_factory=_Memory)


def read_snapshot(data: bytes) -> Offer:
    """A card is told from JSON by its bytes, never by its name."""
    is_card = data.startswith(_PNG)
    check_size(len(data), MAX_CARD_BYTES if is_card else MAX_JSON_BYTES)
    if data.startswith((b"\xff\xd8\xff", b"RIFF", b"GIF8")):
        raise BuzzError("it is a picture with no agent in it; a card loses its agent when it is converted")
    body = as_json(_manifest_in(data) if is_card else data)
    if (found := body.get("format") if isinstance(body, dict) else None) != FORMAT:
        raise BuzzError(_UNREAD.get(str(found), f"it is not an agent file: its format is not {FORMAT}"))
    if body.get("version") != 1:
        raise BuzzError(f"its version is {body.get('version')!r:.20}, and buzznode reads version 1")
    try:
        snapshot = msgspec.convert(body, _Snapshot)
    except msgspec.ValidationError as error:
        raise BuzzError(f"it is damaged: {error}") from None
    stated, profile = snapshot.definition, snapshot.profile
    definition = Definition(
        name=profile.display_name.strip() or stated.name,
        instructions=stated.system_prompt or "",
        runtime=stated.runtime or "",
        provider=stated.provider or "",
        model=stated.model or "",
        picture=profile.avatar_url or "",
    ).checked()
    about = checked_about(profile.about or "")
    left = [label for key, label in _STAYS_BEHIND.items() if body["definition"].get(key)]
    left += ["memory"] * bool(snapshot.memory.entries)
    left += ["its picture"] * bool(not definition.picture and (profile.avatar_data_url or profile.avatar_url))
    return Offer(definition=definition, about=about, left_behind=list(dict.fromkeys(left)))


def as_manifest(definition: Definition) -> bytes:
    """The text of an `.agent.json`."""
    stated = _Definition(
        definition.name,
        definition.instructions or None,
        definition.runtime or None,
        definition.model or None,
        definition.provider or None,
    )
    snapshot = _Snapshot(FORMAT, 1, stated, _Profile(definition.name, avatar_url=definition.picture or None))
    return msgspec.json.format(msgspec.json.encode(snapshot)) + b"\n"


def with_manifest(png: bytes, definition: Definition) -> bytes:
    """An `.agent.png`. The manifest goes straight after the header, where every reader looks."""
    chunk = b"tEXt" + _CARD_PREFIX + base64.b64encode(as_manifest(definition))
    header_end = len(_PNG) + 25
    framed = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return png[:header_end] + framed + png[header_end:]


def _manifest_in(png: bytes) -> bytes:
    texts = [body for kind, body in _chunks(png) if kind == b"tEXt" and body.startswith(_CARD_PREFIX)]
    if not texts:
        raise BuzzError("it is a picture with no agent in it; a card loses its agent when it is saved again")
    try:
        return base64.b64decode(texts[0].removeprefix(_CARD_PREFIX), validate=True)
    except ValueError:
        raise BuzzError("it is damaged: the agent in it is not base64") from None


def _chunks(png: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Pixels are never decoded, so a card's size in memory is its size on disk."""
    start, kind = len(_PNG), b""
    while kind != b"IEND":
        end = start + 8 + int.from_bytes(png[start : start + 4])
        if end + 4 > len(png):
            raise BuzzError("it is damaged: the PNG is cut short")
        if zlib.crc32(png[start + 4 : end]) != int.from_bytes(png[end : end + 4]):
            raise BuzzError("it is damaged: a checksum in the PNG is wrong")
        kind = png[start + 4 : start + 8]
        yield kind, png[start + 8 : end]
        start = end + 4
