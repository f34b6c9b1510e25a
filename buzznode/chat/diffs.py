"""Posting a patch: as much as a message can show, with the whole of it attached."""

import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from buzznode.chat.attachments import attach
from buzznode.chat.member import Member
from buzznode.community.limits import MAX_DIFF_BYTES
from buzznode.errors import BuzzError
from buzznode.nostr.event import Tag

# Buzz requires both tags, and work on a laptop often has neither a remote nor a commit.
NO_REPOSITORY = "http://localhost/"
UNCOMMITTED = "0000000"

# Outside git, the next file's `---` line follows a hunk directly, and would pass for a removal.
_HUNK = re.compile(rb"^@@.*\n(?:(?!--- .*\n\+\+\+ .*\n@@)(?:[ +\\-].*|\r?)(?:\n|\Z))*+", re.MULTILINE)
_LOOKAHEAD_BYTES = 16 * 1024
_STARTS_A_CHANGE = re.compile(rb"^(@@|diff --)", re.MULTILINE)


def cut_at_hunk(patch: bytes, limit: int) -> bytes:
    """The whole hunks that fit, or if the first does not, its whole lines that do."""
    if len(patch) <= limit:
        return patch
    ends = [hunk.end() for hunk in _HUNK.finditer(patch[: limit + _LOOKAHEAD_BYTES]) if hunk.end() <= limit]
    return patch[: ends[-1] if ends else patch.rfind(b"\n", 0, limit) + 1 or limit]


async def prepare(
    member: Member, patch: bytes, *, repo: str | None, commit: str | None, details: Sequence[Tag] = ()
) -> tuple[str, list[Tag]]:
    """The content and tags of a kind 40008."""
    if not _STARTS_A_CHANGE.search(patch):
        raise BuzzError("that is not a unified diff; make one with `git diff --no-color` or `diff -u`")
    if not re.fullmatch("[0-9a-fA-F]{7,64}", commit := commit or UNCOMMITTED):
        raise BuzzError("a commit is 7 to 64 hex digits")
    tags = [["repo", _without_credentials(repo or NO_REPOSITORY)], ["commit", commit], *details]
    # Only what is shown loses bytes that are not UTF-8. The attachment applies as it is.
    readable = patch.decode("utf-8-sig", errors="replace").encode()
    shown = cut_at_hunk(readable, MAX_DIFF_BYTES)
    if len(shown) < len(readable):
        tags.append(["truncated", "true"])
    return shown.decode(errors="ignore"), [*tags, await attach(member, patch, "changes.patch")]


def _without_credentials(repo: str) -> str:
    """`git remote get-url` prints them."""
    if not re.fullmatch(r"https?://[^\s\[\]]{1,2000}", repo, re.ASCII) or not repo.isascii():
        raise BuzzError("a repository is named by an http or https URL; leave it out if it has none")
    parts = urlsplit(repo)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
