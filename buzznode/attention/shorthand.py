"""What is stored for a watch's field that a tool gives in a handier form, such as a name for an id."""

import re
import time
from typing import Any

from buzznode.attention.objects import UUID_PATTERN, Invalid
from buzznode.chat.member import Member
from buzznode.errors import BuzzError
from buzznode.nostr.event import is_hex32

_LONGEST_LIST = 100  # of channels or authors; a longer one is refused without looking up its names


def resolved(member: Member, field: str, value: Any) -> Any:
    try:
        match field, value:
            case "since", "now":
                return int(time.time())
            case "max_occurrences" | "expires_at", "unbounded":
                return None
            case "channel", str() if not re.fullmatch(UUID_PATTERN, value):
                return member.channel(value).id
            case "root", str() if not is_hex32(value):
                return member.event(value).event.id
            case "channels", list() if len(value) <= _LONGEST_LIST:
                return [
                    each if re.fullmatch(UUID_PATTERN, each) else member.channel(each).id for each in value
                ]
            case "authors" | "exclude_authors", list() if len(value) <= _LONGEST_LIST:
                return [each if is_hex32(each) else member.directory.find(each) for each in value]
    except BuzzError as error:
        raise Invalid(f"`{field}`: {error}") from None
    return value
