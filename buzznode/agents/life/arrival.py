"""Bringing one of the owner's agents into another of their communities."""

from buzznode.agents.life.departure import set_archived
from buzznode.agents.life.pictures import copy_picture
from buzznode.agents.registry import Agent
from buzznode.agents.runner import Runner
from buzznode.chat.member import Member
from buzznode.community.community import Community
from buzznode.errors import BuzzError


async def join(runner: Runner, agent: Agent, community: Community) -> Agent:
    """With the same key, settings and picture. Running it again finishes one that was cut short."""
    agents, name = runner.agents, agent.config.name
    if agent.deleting:
        raise BuzzError(f"{name} is being deleted")
    agents.check_may_join(community)
    homes = [each for each in agents.communities_of(agent) if agents.runs_here(agent, each)]
    if not homes:
        raise BuzzError(f"{name} has its home on another node; add it to {community.name} from there")
    if community.id not in agent.communities.keys() - agent.leaving:
        agent = await agents.set_membership(agent.pubkey, community, community.log.head)
    await agents.announce(agent, community, claim=True)
    member = agents.member(agent, community)
    await set_archived(Member(community, runner.owner), member, archived=False)
    if not member.directory.profile(agent.pubkey).picture:
        await copy_picture(homes[0], member)
    runner.changes.notify("agent", agent.pubkey)
    return agent
