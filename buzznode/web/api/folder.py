"""The folders that channels are bound to."""

from pathlib import Path

from buzznode.agents.folders import Binding
from buzznode.web.api import Call, operation


@operation
async def bind(call: Call, channel: str, folder: str, worktree: bool = False) -> None:
    binding = Binding(Path(folder), worktree)
    await call.node.runner.folders.bind(call.community.id, call.me.channel(channel).id, binding)


@operation
async def unbind(call: Call, channel: str) -> list[str]:
    """Returns the worktrees that were kept because they hold work."""
    kept = await call.node.runner.folders.unbind(call.community.id, call.me.channel(channel).id)
    return list(map(str, kept))
