"""An agent's memory entries (NIP-AE): their names, addresses and plaintext bodies."""

import hmac
import json
import re
from typing import Any, NamedTuple

from buzznode.errors import BuzzError
from buzznode.nostr.nip44 import MAX_PLAINTEXT_BYTES

CORE = "core"
MAX_SLUG_BYTES = 255
_SLUG = re.compile(r"core|mem(/[a-z0-9][a-z0-9_-]{0,63})+")


class Engram(NamedTuple):
    slug: str
    text: str | None  # `None` deletes the entry


def is_slug(text: str) -> bool:
    return len(text) <= MAX_SLUG_BYTES and _SLUG.fullmatch(text) is not None


def full_slug(name: str) -> str:
    """The slug that a typed name stands for: `mem/` may be left off."""
    slug = name if name == CORE or name.startswith("mem/") else f"mem/{name}"
    if not is_slug(slug):
        raise BuzzError(
            "A memory's name is `core`, or parts joined by `/`, such as `mem/projects/billing`. Each part "
            "is up to 64 of a-z, 0-9, `_` and `-`, and starts with a letter or digit. "
            f"The whole is at most {MAX_SLUG_BYTES} characters."
        )
    return slug


def address(conversation_key: bytes, slug: str) -> str:
    """The `d` tag, which tells nobody but the agent and its owner what the slug is."""
    return hmac.digest(conversation_key, b"agent-memory/v1/d-tag\0" + slug.encode(), "sha256").hex()


def _text_field(slug: str) -> str:
    return "profile" if slug == CORE else "value"


def encode_body(slug: str, text: str | None) -> str:
    if slug == CORE and text is None:
        raise BuzzError("The core memory cannot be deleted. Set it to empty text instead.")
    body = json.dumps({"slug": slug, _text_field(slug): text}, ensure_ascii=False, separators=(",", ":"))
    excess = len(body.encode(errors="surrogatepass")) - MAX_PLAINTEXT_BYTES
    if excess > 0:
        raise BuzzError(f"This memory is {excess:,} bytes too long. Shorten it, or split it into several.")
    return body


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) != len(pairs):
        raise ValueError("duplicate key")
    return fields


def parse_body(body: str) -> Engram | None:
    """`None` if it is invalid. The caller checks that the slug derives the event's `d` tag."""
    try:
        fields = json.loads(body, object_pairs_hook=_without_duplicates)
        slug = fields["slug"]
        text = fields[_text_field(slug)]
        if text is not None or slug == CORE:
            str.encode(text)  # refuses other types, and the lone surrogates that JSON can spell
        return Engram(slug, text) if is_slug(slug) else None
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
