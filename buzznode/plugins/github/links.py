"""Addresses of pull requests."""

import re
from typing import NamedTuple

from buzznode.plugins.api import BuzzError

_LINK = re.compile(
    r"https?://(?:www\.)?github\.com/([\w-]{1,39})/((?!\.\.?/)[\w.-]{1,100})/pull/([1-9]\d{0,8})(?![a-z\d])",
    re.ASCII | re.IGNORECASE,
)


class Link(NamedTuple):
    owner: str
    repository: str
    number: int

    @property
    def url(self) -> str:
        return f"https://github.com/{self.owner}/{self.repository}/pull/{self.number}"

    @property
    def label(self) -> str:
        return f"{self.owner}/{self.repository}#{self.number}"


def parse_link(url: str) -> Link:
    """Case, and whatever follows the number, make no difference."""
    if found := _LINK.match(url.strip()):
        return _link(found)
    raise BuzzError(f"{url[:200]!r} is not a pull request: give https://github.com/OWNER/REPO/pull/NUMBER")


def links_in(text: str) -> list[Link]:
    """Each once, in order."""
    return list(dict.fromkeys(map(_link, _LINK.finditer(text))))


def _link(found: re.Match[str]) -> Link:
    return Link(found[1].lower(), found[2].lower(), int(found[3]))
