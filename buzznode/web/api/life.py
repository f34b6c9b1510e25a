"""An agent's later life: another type, other communities, the archive and deletion."""

from typing import Any

from buzznode.agents.life import arrival
from buzznode.agents.life.departure import Departure, set_archived
from buzznode.agents.life.retyping import plan_retyping
from buzznode.chat import channels
from buzznode.chat.member import Member
from buzznode.community.community import Community
from buzznode.sync.hosted import link as hosted
from buzznode.web.api import Call, operation
from buzznode.web.api.agent import channels_for, describe


def _departure(call: Call) -> Departure:
    async def report(step: str, community: Community | None) -> None:
        await call.emit({"step": step, "community": community.name if community else None})

    async def confirm(community: Community, since_seq: int) -> None:
        await hosted.confirm(call.node.sync, community, since_seq)

    return Departure(call.node.runner, call.node.teams, confirm, report)


@operation
async def retype(
    call: Call, agent: str, type: str, settings: dict[str, Any] | None = None, apply: bool = False
) -> dict[str, Any]:
    """What a change of type carries over and loses. Only `apply` makes it. `settings` are the new type's."""
    agents = call.node.runner.agents
    found = agents.find(agent)
    plan = plan_retyping(agents, found, type, settings or {})
    if apply:
        await agents.edit(found.pubkey, plan.settings, api_key="")
    return {"name": found.config.name, "from": found.config.type, "carried": plan.carried, "lost": plan.lost}


@operation
async def archive(call: Call, agent: str, archived: bool = True) -> None:
    """Stop an agent and hide it from pickers in all its communities, or undo both. Nothing is removed."""
    runner = call.node.runner
    found = await runner.agents.edit(agent, {"stopped": archived})
    for community in filter(None, map(runner.communities.get, found.communities.keys() - found.leaving)):
        if community.state.admits(found.pubkey):
            owner, member = Member(community, call.node.owner), runner.agents.member(found, community)
            await set_archived(owner, member, archived=archived)


@operation
async def join(call: Call, agent: str, channels_to_join: list[str] | None = None) -> dict[str, Any]:
    """Add an agent from another community to the selected one."""
    runner, joining = call.node.runner, channels_for(call, channels_to_join)
    joined = await arrival.join(runner, runner.agents.find(agent), call.community)
    for channel in joining:
        if joined.pubkey not in channel.members:
            await channels.add_member(call.me, channel, joined.pubkey)
    return describe(call, joined)


@operation
async def leave(call: Call, agent: str) -> None:
    """Remove it from the selected community alone. Emits as `delete` does."""
    await _departure(call).leave(call.node.runner.agents.find(agent), call.community)
    await call.node.attention.forget_departed()


@operation
async def delete(call: Call, agent: str) -> dict[str, Any]:
    """Emits `{step, community}` as each step is confirmed. After a failure, call it again.

    The steps are `stopped`; for each community `channels`, `teams`, `catalog`, `archived`, `record` and
    `left`; then `sessions` and `key`. Returns the workspace, if there is one: its files are the owner's.
    """
    runner = call.node.runner
    found = runner.agents.find(agent)
    workspace = runner.folders.own_workspace(found)
    await _departure(call).delete(found, call.community)
    await call.node.attention.forget_departed()
    return {"name": found.config.name, "workspace": str(workspace) if workspace.exists() else None}


@operation
async def forget(call: Call, agent: str) -> None:
    """Give up on the selected community, which the agent could not leave."""
    await _departure(call).forget(call.node.runner.agents.find(agent), call.community)
    await call.node.attention.forget_departed()
