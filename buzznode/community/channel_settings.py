"""The settings that a channel's creation or edit names, checked and typed."""

import re
from typing import Any

from buzznode.community.limits import MAX_LABELS, MAX_NAME_CHARACTERS, MAX_TTL_SECONDS
from buzznode.community.roles import GUEST, MEMBER
from buzznode.errors import Refused
from buzznode.nostr.event import Event

TYPES = ("stream", "forum", "dm", "workflow", "system")
#: What any member who can post may set. The rest takes an admin.
MEMBER_SETTINGS = frozenset({"topic", "purpose"})
#: Either of these shuts non-members out, so setting it counts as removing them.
CLOSING = {"visibility": "private", "join_role": GUEST}

_LABEL = re.compile(r"[a-z0-9.:-]{1,64}")


def settings_in(command: Event) -> dict[str, Any]:
    """Absent tags are left out, and so change nothing."""
    settings: dict[str, Any] = {}
    for name, *values in command.tags:
        value = values[0] if values else ""
        if name in ("about", "topic", "purpose"):
            settings[name] = value
        elif name == "name":
            settings[name] = _name(value)
        elif name == "visibility":
            settings[name] = _one_of(name, value, "open", "private")
        elif name == "join_role":
            settings[name] = _one_of(name, value, MEMBER, GUEST)
        elif name in ("archived", "unlisted"):
            settings[name] = _one_of(name, value or "true", "true", "false") == "true"
        elif name == "ttl":
            settings[name] = _ttl(value)
    if command.has("t"):
        settings["labels"] = _labels(command.values("t"))
    return settings


def _name(text: str) -> str:
    name = text.lstrip("# \t\r\n").strip()
    if not name:
        raise Refused("invalid: channel name is required")
    if len(name) > MAX_NAME_CHARACTERS:
        raise Refused(f"invalid: a channel name has at most {MAX_NAME_CHARACTERS} characters")
    return name


def _one_of(name: str, value: str, *choices: str) -> str:
    if value not in choices:
        raise Refused(f"invalid: {name} must be {' or '.join(choices)}")
    return value


def _ttl(text: str) -> int | None:
    if not text:
        return None
    if not re.fullmatch("[0-9]{1,10}", text) or not 0 < int(text) <= MAX_TTL_SECONDS:
        raise Refused("invalid: ttl must be a positive number of seconds")
    return int(text)


def _labels(values: list[str]) -> tuple[str, ...]:
    labels = tuple(dict.fromkeys(filter(None, values)))
    if len(labels) > MAX_LABELS or any(label in TYPES or not _LABEL.fullmatch(label) for label in labels):
        raise Refused(f"invalid: at most {MAX_LABELS} labels, each matching {_LABEL.pattern} and not a type")
    return labels
