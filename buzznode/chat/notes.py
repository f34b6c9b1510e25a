"""Notes (NIP-23): named documents that their author keeps up to date, and the whole community can read."""

import re
import time
from collections.abc import Sequence

from buzznode.chat.member import Member
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import Event
from buzznode.nostr.filter import Filter

_NAME = re.compile(r"[a-z0-9._-]{1,80}")


def coordinate(author: str, name: str) -> str:
    return f"{kinds.NOTE}:{author}:{name}"


async def find(
    member: Member, limit: int, *, name: str | None = None, author: str | None = None, tag: str | None = None
) -> list[Event]:
    """Newest first."""
    wanted = Filter(kinds=[kinds.NOTE], authors=[author] if author else None, limit=limit)
    wanted.tags = {letter: [value] for letter, value in (("d", name), ("t", tag)) if value}
    return [entry.event for entry in await member.read(wanted)]


async def save(
    member: Member,
    name: str,
    *,
    text: str | None,
    title: str | None,
    summary: str | None,
    topics: Sequence[str] | None,
) -> None:
    """Whatever is `None` stays as it was."""
    if not _NAME.fullmatch(name):
        raise BuzzError("a note's name is 1 to 80 of a-z, 0-9, `.`, `_` and `-`")
    log, now = member.community.log, int(time.time())
    stored = log.current(member.pubkey, kinds.NOTE, name)
    if stored is None and (not title or text is None):
        raise BuzzError("a new note needs a title and its text")
    before = stored.event.tags if stored else [["d", name], ["published_at", str(now)]]
    changed = {"title": [title] if title else None, "t": topics}
    changed["summary"] = None if summary is None else [summary]
    tags = [tag for tag in before if changed.get(tag[0]) is None and tag[0] != "auth"]
    tags += [[key, value] for key, values in changed.items() for value in values or () if value]
    # A deletion covers every version up to its own date.
    sql = "SELECT max(created_at) + 1 FROM deletions WHERE target = ? AND deleter = ?"
    after_deletion = log.db.value(sql, coordinate(member.pubkey, name), member.pubkey) or 0
    created_at = max(log.next_version_time(member.pubkey, kinds.NOTE, name), after_deletion)
    await member.publish(
        kinds.NOTE, tags, stored.event.content if stored and text is None else text or "", created_at
    )


async def delete(member: Member, name: str) -> None:
    if not await member.retract(kinds.NOTE, name):
        raise BuzzError(f"you have no note called {name!r}")
