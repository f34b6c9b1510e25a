"""Which conversation a wake belongs to, and where its answer goes."""

from typing import NamedTuple

from buzznode.agents.registry import Agent
from buzznode.community.community import Community
from buzznode.nostr.event import is_hex32


class Place(NamedTuple):
    conversation: str  # its key
    scope: str  # `thread`, `channel`, `dm`, `solo` or `standalone`
    channel: str | None
    root: str | None  # the thread that an answer goes to unless the agent says otherwise


def reachable(place: Place, community: Community) -> Place:
    """Where an answer can go. A synced reply may name a thread of another channel, or one not here."""
    trace = community.log.trace(place.root) if place.root else None
    return place if trace and trace.channel == place.channel else place._replace(root=None)


def place_of(
    agent: Agent, community: Community, channel_id: str | None, root: str | None, cause: str
) -> Place:
    """A top-level message is its own `root`."""
    base = f"{agent.pubkey}/{community.id}"
    root = root if root and is_hex32(root) else None  # a replicated event's tags can hold anything
    channel = community.state.channels.get(channel_id or "")
    if channel is None:
        return Place(f"{base}/{cause}", "standalone", None, None)
    if channel.is_solo:
        return Place(f"{base}/{channel.id}", "solo", channel.id, None)
    if channel.is_dm:
        return Place(f"{base}/{channel.id}", "dm", channel.id, None if root == cause else root)
    if agent.config.scope == "channel" or root is None:
        return Place(f"{base}/{channel.id}", "channel", channel.id, root)
    return Place(f"{base}/{channel.id}/{root}", "thread", channel.id, root)
