"""How a tool's result shows what others wrote: on one line, bounded, and unable to pass for anything else."""

from collections.abc import Iterable
from typing import Annotated

import msgspec

from buzznode.agents.prompts import clipped, quoted
from buzznode.chat.member import Member
from buzznode.errors import BuzzError

MAX_RESULT_CHARACTERS = 48_000  # harnesses cut a longer result, or put it in a file
PAGE_CHARACTERS = 24_000

Count = Annotated[int, msgspec.Meta(ge=1)]
Natural = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


def said(text: str, limit: int = 300) -> str:
    return quoted(clipped(text, limit))


def who(viewer: Member, pubkey: str) -> str:
    """A name can be chosen to deceive, so the key and the standing go with it."""
    owners = viewer.community.state.owners
    standing = {owners.get(viewer.pubkey): " (your owner)", viewer.pubkey: " (you)"}.get(pubkey, "")
    owner = f" owner {owners[pubkey]}" if pubkey in owners and not standing else ""
    return f"{pubkey} {quoted(viewer.directory.label(pubkey))}{standing}{owner}"


def fitting(lines: Iterable[str], room: int = MAX_RESULT_CHARACTERS) -> list[str]:
    """The first lines that fit, and at least one."""
    kept: list[str] = []
    for line in lines:
        room -= len(line) + 1
        if room < 0 and kept:
            break
        kept.append(line)
    return kept


def listed(lines: list[str], empty: str, room: int = MAX_RESULT_CHARACTERS) -> str:
    kept = fitting(lines, room)
    if left_out := len(lines) - len(kept):
        kept.append(f"{left_out} more are left out; ask for fewer.")
    return "\n".join(kept) or empty


def next_page(**arguments: object) -> str:
    return f"More: {quoted({name: value for name, value in arguments.items() if value is not None})}"


def document(text: str, offset: int, **again: object) -> str:
    """One page of a long text. `again` are the arguments that ask for the same text."""
    if offset > len(text):
        raise BuzzError(f"the text has only {len(text)} characters")
    size = PAGE_CHARACTERS
    while len(page := quoted(text[offset : offset + size])) > MAX_RESULT_CHARACTERS:
        size //= 2
    return f"{page}\n{next_page(**again, offset=offset + size)}" if offset + size < len(text) else page
