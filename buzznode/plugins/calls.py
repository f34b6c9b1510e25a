"""Who is calling a plugin's tool or operation."""

from dataclasses import dataclass
from pathlib import Path

from buzznode.agents.registry import Agent


@dataclass(frozen=True)
class ToolCall:
    agent: Agent
    community: str  # its id
    scope: str  # `thread`, `channel`, `dm`, `solo` or `standalone`
    channel: str | None  # of the conversation; `None` in a standalone turn
    root: str | None
    workspace: Path


@dataclass(frozen=True)
class OwnerCall:
    community: str  # the id of the selected one
