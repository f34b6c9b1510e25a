"""The shape of threads, read without their text."""

from collections.abc import Collection
from typing import NamedTuple

from buzznode.community.community import Community
from buzznode.community.limits import MAX_THREAD_DEPTH
from buzznode.nostr import kinds
from buzznode.nostr.event import Event
from buzznode.nostr.filter import Filter
from buzznode.nostr.threads import thread_of
from buzznode.relay.access import gated
from buzznode.store.rows import decode_stored

#: An event with its content left out.
HEAD = "json_set(CAST(e.json AS TEXT), '$.content', '')"


class Reply(NamedTuple):
    seq: int
    head: Event
    parent: str
    depth: int


async def replies_to(
    community: Community, reader: str, roots: list[str], channels: Collection[str] | None
) -> dict[str, list[Reply]]:
    """Every reply under each root that the reader may see, oldest first."""
    wanted = Filter(kinds=kinds.MESSAGES, channels=channels, tags={"e": roots})
    rows = await community.log.select(gated(community, reader, wanted), f"e.seq, {HEAD}")
    heads = [(seq, head, thread) for seq, json in rows if (thread := thread_of(head := decode_stored(json)))]
    parents = {head.id: thread.parent for _, head, thread in heads}
    replies: dict[str, list[Reply]] = {root: [] for root in roots}
    for seq, head, thread in sorted(heads, key=lambda row: (row[1].created_at, row[1].id)):
        if thread.root in replies:
            replies[thread.root].append(
                Reply(seq, head, thread.parent, _depth(head.id, thread.root, parents))
            )
    return replies


def _depth(event_id: str, root: str, parents: dict[str, str]) -> int:
    """A deleted ancestor counts as a direct reply."""
    depth = 0
    while event_id != root and depth < MAX_THREAD_DEPTH:
        event_id, depth = parents.get(event_id, root), depth + 1
    return depth
