"""Which conversation a wake belongs to, and where its answer goes."""

from typing import NamedTuple

from buzznode.agents.registry import Agent
from buzznode.community.community import Community


class Place(NamedTuple):
    conversation: str  # its key
    scope: str  # `thread`, `channel`, `dm`, `solo` or `standalone`
    channel: str | None
    root: str | None  # the thread that an answer goes to unless the agent says otherwise


def place_of(
    agent: Agent, community: Community, channel_id: str | None, root: str | None, cause: str
) -> Place:
    """A top-level message is its own `root`."""
    base = f"{agent.pubkey}/{community.id}"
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
