"""Whether a wake may run. Asked when it is made, and again when its turn comes."""

from buzznode.agents.registry import Agent
from buzznode.agents.wakes import Wake
from buzznode.community.community import Community
from buzznode.nostr.filter import Filter
from buzznode.nostr.threads import ANSWERS_TAG


def refusal(wake: Wake, agent: Agent, community: Community) -> str | None:
    """Why it can never run as things stand."""
    state, name = community.state, agent.config.name
    if not state.admits(agent.pubkey):
        return f"{name} is no longer a member of this community."
    if wake.channel is None:
        return None
    channel = state.channels.get(wake.channel)
    if channel is None or channel.archived:
        return "The channel is archived or deleted."
    if not channel.may_post(agent.pubkey):
        return f"{name} cannot post in this channel. Add it as a member."
    # A removed member can still backdate a message, but must not wake anyone with it.
    if wake.author and not (state.admits(wake.author) and channel.may_post(wake.author)):
        return "Its author can no longer post here."
    if wake.has_message and community.log.get(wake.cause) is None:
        return "The message was deleted."
    return None


def is_answered(wake: Wake, community: Community) -> bool:
    """By the log, which knows of an answer given before a crash, or on another node."""
    if wake.posted or not wake.has_message:
        return wake.posted
    return bool(community.log.newest(Filter(authors=[wake.agent], tags={ANSWERS_TAG: [wake.cause]})))
