"""The owner's nodes, as a community's log knows them. A node goes by its relay key."""

import socket

from buzznode.chat.member import Member
from buzznode.community.community import Community
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import is_hex32
from buzznode.nostr.filter import Filter

MAX_NAME_CHARACTERS = 64
_PREFIX = "buzznode:device:"
_SHORTEST_ID = 8


def devices_of(community: Community) -> dict[str, str]:
    """Each node's name by its id: this one, those that are named, and those that are home to an agent."""
    found = {community.relay.pubkey: ""}
    for entry in community.log.find(Filter(authors=[community.owner.pubkey], kinds=[kinds.AGENT_RECORD])):
        found[entry.event.tag("home") or ""] = ""
    for entry in community.log.find(Filter(authors=[community.owner.pubkey], kinds=[kinds.PRIVATE_RECORD])):
        found[(entry.event.tag("d") or "").removeprefix(_PREFIX)] = entry.event.content
    return {node: name for node, name in found.items() if is_hex32(node)}


def device_label(community: Community, node: str) -> str:
    return devices_of(community).get(node) or node[:_SHORTEST_ID]


def find_device(community: Community, reference: str) -> str:
    """By name, or by the start of its id."""
    devices, wanted = devices_of(community), reference.strip().casefold()
    found = [
        node
        for node, name in devices.items()
        if wanted == (name or node).casefold() or (len(wanted) >= _SHORTEST_ID and node.startswith(wanted))
    ]
    if len(found) != 1:
        problem = "several of your devices are" if found else "none of your devices is"
        raise BuzzError(
            f"{problem} called {reference!r}", in_terminal="`buzznode device list` shows those heard from"
        )
    return found[0]


def check_device_name(name: str) -> None:
    if not 0 < len(name) <= MAX_NAME_CHARACTERS or not name.isprintable() or name != name.strip():
        raise BuzzError(f"a device's name is 1 to {MAX_NAME_CHARACTERS} printable characters")


async def name_device(community: Community, name: str | None = None, node: str | None = None) -> None:
    """By default this node, which keeps a name that it has and otherwise takes the machine's."""
    node, devices = node or community.relay.pubkey, devices_of(community)
    if name is None:
        name = devices.get(node) or socket.gethostname()[: MAX_NAME_CHARACTERS - 5]
        if name != devices.get(node) and name in devices.values():
            name += f"-{node[:4]}"
    if name != devices.get(node) and community.state.admits(community.owner.pubkey) and not community.replica:
        await Member(community, community.owner).replace(kinds.PRIVATE_RECORD, _PREFIX + node, [], name)
