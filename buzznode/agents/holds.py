"""Telling the sender that a mention is held: a reaction, which reaches their node and any Buzz client."""

import logging

from buzznode.agents.runtime import Runtime
from buzznode.agents.wakes import Wake
from buzznode.chat import posting
from buzznode.errors import BuzzError

HELD_EMOJI = "⏸️"

logger = logging.getLogger(__name__)


async def mark_held(runtime: Runtime, wake: Wake, *, held: bool = True) -> None:
    agent, community = runtime.agents.get(wake.agent), runtime.communities.get(wake.community)
    message = community.log.get(wake.cause) if community else None
    if not (agent and community and message and runtime.agents.runs_here(agent, community)):
        return
    if wake.author == runtime.owner.pubkey:
        return  # the owner sees the wake itself
    member = runtime.agents.member(agent, community)
    try:
        await (posting.react if held else posting.unreact)(member, message, HELD_EMOJI)
    except BuzzError as error:
        logger.warning("could not show whether wake %s is held: %s", wake.id, error)
