"""Who is calling a plugin's tool or operation."""

from dataclasses import dataclass
from pathlib import Path

from buzznode.agents.registry import Agent
from buzznode.attention.desk import Desk


@dataclass(frozen=True)
class ToolCall:
    agent: Agent
    community: str  # its id
    scope: str  # `thread`, `channel`, `dm`, `solo` or `standalone`
    channel: str | None  # of the conversation; `None` in a standalone turn
    root: str | None
    workspace: Path
    attention: Desk  # the agent's Interests and watches


@dataclass(frozen=True)
class OwnerCall:
    community: str  # the id of the selected one
