"""Changing an agent's type, and saying beforehand what that costs."""

from typing import Any, NamedTuple

from buzznode.agents.config import OF_ONE_TYPE
from buzznode.agents.registry import Agent, Agents
from buzznode.errors import BuzzError

_CARRIED = ["name, key and picture", "instructions", "memory", "channels and teams", "workspace"]
_CARRIED += ["who it responds to, and its rules", "budgets and saved approvals"]


class Retyping(NamedTuple):
    settings: dict[str, Any]  # for `Agents.edit`
    carried: list[str]
    lost: list[str]


def plan_retyping(agents: Agents, agent: Agent, kind: str, chosen: dict[str, Any]) -> Retyping:
    """`chosen` are settings for the new type. Raises `BuzzError` if the result could not be saved."""
    config = agent.config
    if kind == config.type:
        raise BuzzError(f"{config.name} is already of type {kind}")
    settings = OF_ONE_TYPE | chosen | {"type": kind}
    changed = config.changed(settings)
    agents.check(changed, agent.pubkey)
    before = {"command": " ".join(config.command), "model": config.model, "thinking": config.thinking}
    lost = [f"{name} {value}" for name, value in before.items() if value and name not in chosen]
    lost += [f"option {name}" for name in config.options if name not in changed.options]
    lost += ["its API key"] * bool(agents.api_key(agent))
    lost += ["each conversation's context: the next turn starts from its recent messages"]
    if changed.permissions == config.permissions:
        return Retyping(settings, [*_CARRIED, f"permissions {config.permissions}"], lost)
    return Retyping(
        settings, _CARRIED, [*lost, f"permissions {config.permissions}, now {changed.permissions}"]
    )
