"""Teams of the owner's agents."""

from typing import Any

from buzznode.chat.teams import Team, teams_of
from buzznode.errors import BuzzError
from buzznode.web.api import Call, operation


def describe(call: Call, team: Team) -> dict[str, Any]:
    directory = call.me.directory
    return {
        "id": team.id,
        "name": team.name,
        "owner": directory.label(team.owner),
        "mine": team.owner == call.me.pubkey,
        "instructions": call.node.teams.instructions(team),
        "members": [{"pubkey": key, "name": directory.label(key)} for key in team.members],
    }


def _joining(call: Call, references: tuple[str, ...]) -> list[str]:
    """An agent is never added to a community on the way into a team."""
    for agent in call.node.runner.agents:
        if call.community.id not in agent.communities and {agent.pubkey, agent.config.name} & {*references}:
            raise BuzzError(
                f"add {agent.config.name} to {call.community.name} first",
                in_terminal="use `buzznode agent join`",
            )
    return list(map(call.me.directory.find, references))


@operation
async def list_(call: Call) -> list[dict[str, Any]]:
    """The community's teams. Only the owner's own come with instructions."""
    return [describe(call, team) for team in teams_of(call.community)]


@operation
async def show(call: Call, team: str) -> dict[str, Any]:
    return describe(call, call.node.teams.find(call.community, team))


@operation
async def create(
    call: Call, name: str, members: tuple[str, ...] = (), instructions: str = ""
) -> dict[str, Any]:
    return describe(
        call, await call.node.teams.create(call.community, name, instructions, _joining(call, members))
    )


@operation
async def edit(
    call: Call,
    team: str,
    name: str | None = None,
    instructions: str | None = None,
    add: tuple[str, ...] = (),
    remove: tuple[str, ...] = (),
) -> dict[str, Any]:
    changed = await call.node.teams.edit(
        call.community,
        team,
        name=name,
        instructions=instructions,
        add=_joining(call, add),
        remove=list(map(call.me.directory.find, remove)),
    )
    return describe(call, changed)


@operation
async def delete(call: Call, team: str) -> None:
    """Its agents stay."""
    await call.node.teams.delete(call.community, team)
