"""The agent types that come with buzznode, one module each."""

from buzznode.harness.adapter import AgentType
from buzznode.harness.types import acp, builtin, claude, codex, goose, opencode, pi


def bundled_types() -> list[AgentType]:
    return [
        claude.TYPE,
        codex.TYPE,
        goose.TYPE,
        pi.TYPE,
        opencode.TYPE,
        builtin.LOCAL,
        acp.TYPE,
        builtin.SCRIPTED,
    ]
