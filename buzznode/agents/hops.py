"""Counting the turns that agents have taken since a person spoke, so that a loop among them can be paused."""

from buzznode.agents.wakes import Wakes
from buzznode.community.community import Community
from buzznode.nostr.attestation import owner_of_event
from buzznode.nostr.event import Event, Tag

_TAG = "hops"


def hops_tag(hops: int) -> Tag:
    """For whatever an agent posts in a turn that began at this count."""
    return [_TAG, str(hops + 1)]


def is_by_agent(community: Community, event: Event) -> bool:
    return event.pubkey in community.state.owners or owner_of_event(event) is not None


def hops_of(wakes: Wakes, community: Community, agent: str, event: Event) -> int:
    """The hop count of a wake that this event causes."""
    if not is_by_agent(community, event):
        return 0
    claimed = event.tag(_TAG) or ""
    if claimed.isascii() and claimed.isdigit() and len(claimed) < 10:
        return max(int(claimed), 1)
    # Another runner's agent does not count, so take it to be answering this agent's last turn.
    return hops_after_last_turn(wakes, agent)


def hops_after_last_turn(wakes: Wakes, agent: str) -> int:
    return sum(wake.hops + 1 for wake in wakes.latest(1, agent)) + 1
