"""A page of a channel's timeline (NIP-CW), with what a client needs to draw it."""

from collections.abc import Collection
from typing import Any

from msgspec.structs import replace

from buzznode.community.community import Community
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.nostr.event import Tag, encode
from buzznode.nostr.filter import Filter
from buzznode.relay.access import gated
from buzznode.relay.replies import Reply, replies_to
from buzznode.relay.results import BODY, Body, cap_limit

_DELETIONS = frozenset({kinds.DELETION, kinds.MODERATE})
_AUXILIARY = _DELETIONS | {kinds.REACTION, kinds.EDIT}
_MAX_AUXILIARY = 10_000
_PARTICIPANTS = 10
_COLUMNS = f"lower(hex(e.id)), e.created_at, {BODY}"


async def window(
    community: Community, reader: str, wanted: Filter, *, aux: bool, summaries: bool
) -> list[Body]:
    """The rows, then what is aimed at them, then their threads' summaries, then the window's bounds."""
    if wanted.channels is None or len(wanted.channels) != 1:
        raise Refused("invalid: top_level requires exactly one #h channel")
    if (wanted.until is None) != (wanted.before_id is None):
        raise Refused("invalid: a window's cursor requires both until and before_id")
    (channel,) = wanted.channels
    if channel not in community.scope(reader).channels:
        return []
    limit = max(cap_limit(wanted, 50, 200), 1)
    query = gated(community, reader, replace(wanted, limit=limit + 1))
    query.top_level, query.order = True, "newest"
    rows = await community.log.select(query, _COLUMNS)
    has_more, rows = len(rows) > limit, rows[:limit]
    ids = [row[0] for row in rows]
    bodies: list[Body] = [row[2] for row in rows]

    def overlay(kind: int, tags: list[Tag], content: object) -> bytes:
        return encode(community.relay.sign(kind, [*tags, ["h", channel]], encode(content).decode()))

    if aux:
        aimed = await _aimed_at(community, reader, channel, ids, _AUXILIARY)
        aimed |= await _aimed_at(community, reader, channel, list(aimed), _DELETIONS)
        bodies += aimed.values()
    if summaries:
        for root, replies in (await replies_to(community, reader, ids, [channel])).items():
            if replies:
                bodies.append(
                    overlay(kinds.THREAD_SUMMARY, [["e", root], ["d", root]], _summary(root, replies))
                )
    place = "head" if wanted.until is None else f"{wanted.until}:{wanted.before_id}"
    cursor = {"created_at": rows[-1][1], "id": rows[-1][0]} if has_more else None
    bounds = {"has_more": has_more, "next_cursor": cursor}
    return [*bodies, overlay(kinds.WINDOW_BOUNDS, [["d", f"{channel}:{place}"]], bounds)]


async def _aimed_at(
    community: Community, reader: str, channel: str, ids: list[str], of_kinds: Collection[int]
) -> dict[str, Body]:
    wanted = Filter(kinds=of_kinds, channels=[channel], tags={"e": ids}, limit=_MAX_AUXILIARY)
    rows = await community.log.select(gated(community, reader, wanted), _COLUMNS)
    return {event_id: body for event_id, _, body in rows}


def _summary(root: str, replies: list[Reply]) -> dict[str, Any]:
    return {
        "reply_count": sum(reply.parent == root for reply in replies),
        "descendant_count": len(replies),
        "last_reply_at": replies[-1].head.created_at,
        "participants": list(dict.fromkeys(reply.head.pubkey for reply in reversed(replies)))[:_PARTICIPANTS],
    }
