"""Whether a wake may run. Asked when it is made, and again when its turn comes."""

from buzznode.agents.registry import Agent
from buzznode.agents.runtime import Runtime
from buzznode.agents.wakes import Wake
from buzznode.chat.directory import directory_of
from buzznode.community.community import Community
from buzznode.community.state import Channel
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


def answers(runtime: Runtime, agent: Agent, sender: str, channel: Channel, community: Community) -> bool:
    """By the agent's `respond_to`."""
    mode = agent.config.respond_to
    if mode == "nobody":
        return False
    is_invited = mode == "anyone" or (mode == "allowlist" and sender in agent.config.allowlist)
    return runtime.is_ours(sender, community) or (is_invited and not channel.is_dm)


def unanswered_sender(runtime: Runtime, wake: Wake, agent: Agent, community: Community) -> str | None:
    """Why it has to wait for the owner to let its sender through. Ask `refusal` first."""
    if not (wake.author and wake.channel) or wake.let_through_at is not None:
        return None
    channel = community.state.channels[wake.channel]
    if answers(runtime, agent, wake.author, channel, community):
        return None
    sender = directory_of(community).label(wake.author)
    return f"{agent.config.name} does not answer {sender}{' in a DM' * channel.is_dm}."


def is_answered(wake: Wake, community: Community) -> bool:
    """By the log, which knows of an answer given before a crash, or on another node."""
    if wake.posted or not wake.has_message:
        return wake.posted
    return bool(community.log.newest(Filter(authors=[wake.agent], tags={ANSWERS_TAG: [wake.cause]})))
