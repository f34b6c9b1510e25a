"""Whether a watch's wakes can go where it says."""

from typing import Literal, NamedTuple

from buzznode.attention.book import Watch
from buzznode.community.community import Community
from buzznode.nostr import kinds


class Obstacle(NamedTuple):
    status: Literal["held", "blocked"]  # `held` may pass by itself, as when a sync brings what is missing
    reason: str


def obstacle(watch: Watch, community: Community) -> Obstacle | None:
    channel_id, root_id, state = watch.spec.channel, watch.spec.root, community.state
    if channel_id is None:
        return None
    if channel_id in state.deleted_channels:
        return Obstacle("blocked", "The delivery channel was deleted.")
    if (channel := state.channels.get(channel_id)) is None:
        return Obstacle("held", "The delivery channel is not known on this node yet.")
    if not (state.admits(watch.agent) and watch.agent in channel.members and channel.may_post(watch.agent)):
        return Obstacle("blocked", "The agent is not a member of the delivery channel, or cannot post there.")
    if channel.archived:
        return Obstacle("blocked", "The delivery channel is archived.")
    if root_id is None:
        return None
    root = community.log.get(root_id)
    if root is None and community.log.trace(root_id) is None:
        return Obstacle("held", "The thread's root is not on this node yet.")
    if root is None or root.channel != channel_id or root.event.kind not in kinds.MESSAGES:
        return Obstacle(
            "blocked", "The thread's root was deleted, or is not a message in the delivery channel."
        )
    return None
