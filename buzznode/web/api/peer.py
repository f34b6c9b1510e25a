"""The nodes and relays with which a community is kept in step."""

from typing import Any

from buzznode.sync.link import Link
from buzznode.web.api import Call, operation


@operation
async def list_(call: Call) -> list[dict[str, Any]]:
    return [await describe(link) for link in call.node.sync.links(call.community)]


async def describe(link: Link) -> dict[str, Any]:
    peer = link.peer
    return {
        "id": peer.id,
        "community": link.community.name,
        "kind": peer.kind,
        "url": peer.url,
        "state": link.state,
        "backlog": await link.backlog(),
        "synced_at": peer.synced_at,
        "problem": "" if link.state == "live" else peer.problem,
        "detail": link.detail,
    }
