"""What one filter of `/query` returns. Buzz's extra fields make it a feed, a thread or a window."""

from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from buzznode.community.community import Community
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.nostr.event import encode, is_hex32
from buzznode.nostr.filter import Filter, Natural
from buzznode.relay.access import gated
from buzznode.relay.hub import Hub
from buzznode.relay.replies import replies_to
from buzznode.relay.results import BODY, Body, cap_limit
from buzznode.relay.windows import window

_FEED_KINDS = {
    "mentions": kinds.MESSAGES,
    "needs_action": frozenset({kinds.WORKFLOW_APPROVAL, kinds.REMINDER}),
    "activity": frozenset({kinds.MESSAGE, kinds.MESSAGE_V2, kinds.FORUM_POST}),
}
_PRESENCE_KINDS = frozenset({kinds.PRESENCE, kinds.PRESENCE_SNAPSHOT})


class _Extras(msgspec.Struct, gc=False):
    page: Annotated[int, msgspec.Meta(ge=0, le=2**31)] | None = None
    search_sort: str | None = None
    search_mode: str | None = None
    feed_types: list[str] | None = None
    depth_limit: Natural | None = None
    thread_cursor: Natural | None = None
    thread_cursor_id: str | None = None
    top_level: bool | None = None
    include_aux: bool | None = None
    include_summaries: bool | None = None


async def look_up(hub: Hub, reader: str, wanted: Filter, fields: Any) -> list[Body]:
    """`fields` is the JSON that `wanted` was read from."""
    try:
        extras = msgspec.convert(fields, _Extras)
    except msgspec.ValidationError as error:
        raise Refused(f"invalid: malformed filter: {error}") from None
    if wanted.before_id is not None and (wanted.until is None or not is_hex32(wanted.before_id)):
        raise Refused("invalid: before_id is an event id, and requires until")
    community = hub.community
    if extras.top_level:
        return await window(
            community, reader, wanted, aux=bool(extras.include_aux), summaries=bool(extras.include_summaries)
        )
    if extras.feed_types:
        return await _feed(community, reader, wanted, extras.feed_types)
    if extras.depth_limit is not None and len(wanted.tags.get("e", ())) == 1:
        return await _thread(community, reader, wanted, extras)
    if wanted.kinds and wanted.authors and _PRESENCE_KINDS.issuperset(wanted.kinds):
        return _presence(hub, wanted)
    query = gated(community, reader, wanted)
    query.offset = cap_limit(wanted) * (max(extras.page or 1, 1) - 1)
    query.prefix = extras.search_mode == "prefix"
    query.order = "newest" if extras.search_sort == "newest" else "default"
    return [body for (body,) in await community.log.select(query, BODY)]


async def _feed(community: Community, reader: str, wanted: Filter, feeds: list[str]) -> list[Body]:
    """Each feed in turn, within one limit."""
    limit = cap_limit(wanted, 20, 100)
    found: dict[int, Body] = {}
    for feed in filter(_FEED_KINDS.__contains__, dict.fromkeys(feeds)):
        tags = {} if feed == "activity" else {"p": [reader]}
        query = gated(community, reader, replace(wanted, kinds=_FEED_KINDS[feed], tags=tags))
        found.update(await community.log.select(query, f"e.seq, {BODY}"))
    return list(found.values())[:limit]


async def _thread(community: Community, reader: str, wanted: Filter, extras: _Extras) -> list[Body]:
    """Oldest first, from just after the cursor."""
    (root,) = wanted.tags["e"]
    limit = cap_limit(wanted, 100, 500)
    replies = (await replies_to(community, reader, [root], wanted.channels))[root]
    # With no id, the cursor passes its whole second.
    cursor = (-1 if extras.thread_cursor is None else extras.thread_cursor, extras.thread_cursor_id or "g")
    bodies: list[Body] = [
        reply.seq
        for reply in replies
        if reply.depth <= (extras.depth_limit or 0)
        and (reply.head.created_at, reply.head.id) > cursor
        and wanted.matches(reply.head, reply.head.tag("h"))
    ]
    return bodies[:limit]


def _presence(hub: Hub, wanted: Filter) -> list[Body]:
    return [
        encode(hub.community.relay.sign(kinds.PRESENCE, [["p", pubkey]], status))
        for pubkey in wanted.authors or ()
        if (status := hub.presence.status(pubkey))
    ]
