"""What a page of messages has drawn from others: reactions, replies and votes. One query a page each."""

from collections.abc import Collection
from typing import NamedTuple

from buzznode.chat.member import Member
from buzznode.community.live_content import reaction_key
from buzznode.nostr import kinds
from buzznode.nostr.event import Event
from buzznode.nostr.filter import Filter
from buzznode.nostr.threads import display_order, root_of


class ThreadSummary(NamedTuple):
    replies: int
    last_at: int
    participants: list[str]  # the latest to speak first


class Votes(NamedTuple):
    score: int
    mine: int  # 1, -1 or 0


async def reactions(member: Member, messages: Collection[str]) -> dict[str, dict[str, list[str]]]:
    """Message id -> emoji -> who chose it, each in the order of first use."""
    found: dict[str, dict[str, list[str]]] = {}
    aimed = await _aimed_at(member, messages, [kinds.REACTION])
    for author, target, emoji in dict.fromkeys(map(reaction_key, aimed)):
        if target in messages:
            found.setdefault(target, {}).setdefault(emoji, []).append(author)
    return found


async def thread_summaries(member: Member, roots: Collection[str]) -> dict[str, ThreadSummary]:
    """For those that have replies."""
    threads: dict[str, list[Event]] = {}
    for reply in await _aimed_at(member, roots, kinds.MESSAGES):
        if (root := root_of(reply)) in roots and root != reply.id:
            threads.setdefault(root, []).append(reply)
    return {
        root: ThreadSummary(
            len(replies), replies[-1].created_at, list(dict.fromkeys(r.pubkey for r in reversed(replies)))
        )
        for root, replies in threads.items()
    }


async def votes(member: Member, posts: Collection[str]) -> dict[str, Votes]:
    """For those that have any. Only a member's latest vote counts."""
    cast: dict[str, dict[str, int]] = {}
    for vote in await _aimed_at(member, posts, [kinds.FORUM_VOTE]):
        cast.setdefault(vote.tag("e") or "", {})[vote.pubkey] = 1 if vote.content == "+" else -1
    return {post: Votes(sum(by.values()), by.get(member.pubkey, 0)) for post, by in cast.items()}


async def _aimed_at(member: Member, ids: Collection[str], of_kinds: Collection[int]) -> list[Event]:
    found = await member.read(Filter(kinds=of_kinds, tags={"e": ids})) if ids else []
    return sorted((entry.event for entry in found), key=display_order)
