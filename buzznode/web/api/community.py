"""The communities that this node has."""

from typing import Any

from buzznode.chat import channels
from buzznode.chat.member import Member
from buzznode.community.community import Community, founding_event
from buzznode.sync.arrival import introduce_owner
from buzznode.web.api import Call, operation


def describe(call: Call, community: Community) -> dict[str, Any]:
    node, state = call.node, community.state
    return {
        "id": community.id,
        "name": community.name,
        "default": community.id == node.communities.default_id,
        "role": state.roster.get(node.owner.pubkey),  # `None` for one who is not a member
        "members": len(state.roster),
        "channels": len(Member(community, node.owner).channels()),
        "agents": [agent.config.name for agent in node.runner.agents if community.id in agent.communities],
    }


@operation
async def list_(call: Call) -> list[dict[str, Any]]:
    return [describe(call, community) for community in call.node.communities]


@operation
async def create(call: Call, name: str) -> dict[str, Any]:
    communities, owner = call.node.communities, call.node.owner
    communities.check_name(name)
    community = await communities.add(founding_event(owner, name))
    await introduce_owner(communities, community)
    await channels.create(Member(community, owner), "general")
    return describe(call, community)


@operation
async def rename(call: Call, name: str, of: str | None = None) -> dict[str, Any]:
    """On this node alone. By default, the selected community."""
    community = call.node.communities.find(of or call.community_name)
    await call.node.communities.rename(community, name)
    return describe(call, community)


@operation
async def use(call: Call, name: str | None = None) -> dict[str, Any]:
    """Make one the default. With no name, the selected one."""
    community = call.node.communities.find(name or call.community_name)
    await call.node.communities.make_default(community)
    return describe(call, community)
