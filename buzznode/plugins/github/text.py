"""Bounds on text from GitHub, which anyone may have written."""

import re

BODY_CHARACTERS = 1000

# Control characters, those that reorder text or hide it from people, and halves of surrogate pairs.
_UNSEEN = re.compile(
    r"[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]"
)
_GITHUB_LINK = re.compile(r"https://github\.com/[\w./#?=&%-]{1,300}", re.ASCII)


def body(text: str, limit: int = BODY_CHARACTERS) -> str:
    """Its start, with every kind of line break as a newline."""
    return _UNSEEN.sub("", "\n".join(text[:limit].splitlines()))


def line(text: str, limit: int = 300) -> str:
    return " ".join(body(text, limit).split())


def github_link(url: str | None) -> str:
    """Empty unless it leads to GitHub."""
    return url if url and _GITHUB_LINK.fullmatch(url) else ""
