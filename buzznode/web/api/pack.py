"""Persona Packs. A `path` is a pack's folder on this machine; without one, it is the ready-made team."""

from pathlib import Path
from typing import Any

import trio

from buzznode.agents.sharing.definition import Choices
from buzznode.agents.sharing.packs.contents import Contents, read_folder
from buzznode.agents.sharing.packs.installation import STARTER, Installation
from buzznode.agents.sharing.packs.resolution import Pack, resolve
from buzznode.agents.sharing.packs.shelf import Installed, check_digest
from buzznode.web.api import Call, operation
from buzznode.web.api import agent as agent_api


def _read(path: str | None) -> tuple[Contents, Pack]:
    contents = read_folder(Path(path) if path else STARTER)
    return contents, resolve(contents)


def _describe(call: Call, installed: Installed) -> dict[str, Any]:
    agents = filter(None, map(call.node.runner.agents.get, installed.agents.values()))
    return {
        "pack": installed.pack,
        "folder": str(call.node.packs.folder(installed.pack)),
        "agents": [agent.config.name for agent in agents],
        "accepted": installed.accepted,
        "waiting": installed.is_waiting,
    }


@operation
async def inspect(call: Call, path: str | None = None) -> Pack:
    """What each persona would get, with the pack's `errors` and `warnings`."""
    return (await trio.to_thread.run_sync(_read, path))[1]


@operation
async def install(
    call: Call,
    digest: str,
    path: str | None = None,
    choices: dict[str, Choices] | None = None,
    channels_to_join: list[str] | None = None,
    accept: bool = False,
    dry_run: bool = False,
) -> dict[str, Any]:
    """`digest` is from `inspect`, `choices` are by persona or `*`, and `accept` is for its equipment."""
    node = call.node
    contents, pack = await trio.to_thread.run_sync(_read, path)
    check_digest(pack, digest)
    async with node.packs.editing:
        joining = agent_api.channels_for(call, channels_to_join)
        plan = Installation(node.runner, node.packs, node.teams, call.me, pack, choices or {})
        outline = {
            "team": plan.team_name,
            "new_channels": plan.new_channels,
            "agents": [
                {name: step.settings[name] for name in ("name", "type", "model", "permissions")}
                | {"updated": step.existing is not None}
                for step in plan.steps
            ],
        }
        if not dry_run:
            await plan.run(contents, joining, accept=accept)
            outline["waiting"] = _describe(call, node.packs.find(pack.id))["waiting"]
    return outline


@operation
async def list_(call: Call) -> list[dict[str, Any]]:
    return [_describe(call, installed) for installed in call.node.packs.installed.values()]


@operation
async def show(call: Call, pack: str) -> dict[str, Any]:
    return _describe(call, call.node.packs.find(pack))


@operation
async def accept(call: Call, pack: str, digest: str) -> None:
    """Let an installed pack's skills and servers work, as `show` showed them."""
    await call.node.packs.accept(pack, digest)


@operation
async def revoke(call: Call, pack: str) -> None:
    await call.node.packs.accept(pack, None)


@operation
async def remove(call: Call, pack: str) -> None:
    await call.node.packs.remove(pack)
