"""Reading a client's frames, far enough to say which of its requests a refusal is about."""

import re
from typing import Any

import msgspec

from buzznode.errors import Refused
from buzznode.relay.limits import MAX_SUBSCRIPTION_ID_BYTES

_split = msgspec.json.Decoder(list[msgspec.Raw]).decode
_string = msgspec.json.Decoder(str).decode
_EVENT_ID = re.compile(rb'\s*\[\s*"(?:EVENT|AUTH)".*?"id"\s*:\s*"([0-9a-f]{64})"', re.DOTALL)
_MALFORMED = (ValueError, msgspec.DecodeError, RecursionError)


class BadFrame(Refused):
    """A frame that does not parse."""


def split_frame(message: bytes) -> tuple[str, list[msgspec.Raw]]:
    """The verb, and the items after it, still unread."""
    try:
        items = _split(message)
        return _string(items[0]), items[1:]
    except IndexError:
        raise BadFrame("the array is empty") from None
    except RecursionError:
        raise BadFrame("it is nested too deeply") from None
    except _MALFORMED as error:
        raise BadFrame(str(error)) from None


def decode(data: bytes | msgspec.Raw) -> Any:
    try:
        return msgspec.json.decode(data)
    except _MALFORMED as error:
        raise Refused(f"invalid: malformed JSON: {error}") from None


def subscription_name(items: list[msgspec.Raw]) -> str:
    try:
        name = _string(items[0])
    except (IndexError, *_MALFORMED):
        name = ""
    if not 0 < len(name.encode()) <= MAX_SUBSCRIPTION_ID_BYTES:
        raise BadFrame(f"a subscription id is a string of 1 to {MAX_SUBSCRIPTION_ID_BYTES} bytes")
    return name


def claimed_id(message: bytes) -> str | None:
    """The id of an event that does not parse, so that its sender is not left waiting for an OK."""
    found = _EVENT_ID.match(message)
    return found[1].decode() if found else None
