"""The owner's nodes, and which of them runs an agent."""

from typing import Any

from buzznode.agents.life import moving
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.filter import Filter
from buzznode.sync.files.device_link import write_link
from buzznode.sync.files.devices import check_device_name, devices_of, name_device
from buzznode.web.api import Call, operation
from buzznode.web.api.db import full_path


@operation
async def list_(call: Call) -> list[dict[str, Any]]:
    community, directory = call.community, call.me.directory
    records = community.log.find(Filter(authors=[call.node.owner.pubkey], kinds=[kinds.AGENT_RECORD]))
    return [
        {
            "id": node,
            "name": name,
            "here": node == community.relay.pubkey,
            "agents": sorted(
                directory.name(entry.event.tag("d") or "")
                for entry in records
                if entry.event.tag("home") == node
            ),
        }
        for node, name in devices_of(community).items()
    ]


@operation
async def rename(call: Call, name: str) -> None:
    """Name this node, which also makes it known to the owner's others."""
    check_device_name(name)
    others = (
        taken for node, taken in devices_of(call.community).items() if node != call.community.relay.pubkey
    )
    if name.casefold() in map(str.casefold, others):
        raise BuzzError(f"another of your devices is called {name!r}")
    for community in list(call.node.communities):
        await name_device(community, name)


@operation
async def link(call: Call, path: str, passphrase: str) -> dict[str, Any]:
    names = await write_link(call.node.db, call.node.communities, full_path(path), passphrase)
    return {"path": path, "communities": names}


@operation
async def move_agent(call: Call, agent: str, to: str | None = None) -> str:
    return await moving.move(call.node.runner, call.node.packs, agent, to, call.community)
