"""The agent types that come with buzznode, one module each."""

from buzznode.harness.adapter import AgentType
from buzznode.harness.types import acp, builtin


def bundled_types() -> list[AgentType]:
    return [acp.TYPE, builtin.SCRIPTED]
