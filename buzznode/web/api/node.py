"""The node as a whole: its status, and which agents this machine can run."""

from pathlib import Path
from typing import Any

import apsw
import trio

from buzznode import __version__
from buzznode.agents.drafts import Drafts
from buzznode.harness.contract import Readiness
from buzznode.home import DEFAULT_PORT
from buzznode.nostr.nip19 import npub
from buzznode.web.api import Call, operation, perform

NEED_SETTINGS = ("acp", "scripted")  # there is nothing to check until an agent gives its command or script


@operation
async def status(call: Call) -> dict[str, Any]:
    node, community_id = call.node, call.node.communities.id_of(call.community_name)
    path = "" if community_id == node.communities.default_id else f"/c/{community_id}"
    if community := node.communities.get(community_id):
        await node.runner.catch_up(community)
    faults = [fault.text for fault in await perform(call, "repair.faults", {})]
    faults += filter(None, [node.runner.fault_in(community) if community else node.runner.wakes.fault])
    return {
        "version": __version__,
        "home": str(node.home.path),
        "running": node.port is not None,
        "url": node.port and f"http://127.0.0.1:{node.port}",
        "relay": f"ws://127.0.0.1:{node.port or DEFAULT_PORT}{path}",
        "owner": node.owner.pubkey,
        "npub": npub(node.owner.pubkey),
        "name": community and call.me.directory.name(node.owner.pubkey),
        "protection": node.keys.vault.protection,
        "community": (community or node.communities.set_aside[community_id]).name,
        "community_id": community_id,
        "events": community and community.log.head,  # `None` if its file did not open
        "agents": sum(community_id in agent.communities for agent in node.runner.agents),
        "approvals": len(node.runner.approvals.waiting()),
        "held": sum(wake.hold is not None for wake in node.runner.wakes.open.values()),
        "peers": await perform(call, "peer.list", {}) if community else [],
        "incoming": await perform(call, "peer.incoming", {}),
        "drafts": len(Drafts(node.runner).waiting()),
        "fault": "\n".join(faults) or None,  # a line for each
        "sqlite": apsw.sqlite_lib_version(),
    }


@operation
async def doctor(call: Call, type: str | None = None, with_faults: bool = False) -> list[dict[str, Any]]:
    """Check each type of agent, and each agent that has a command or options of its own."""
    runner = call.node.runner
    checks: list[tuple[str, str, dict[str, Any]]] = [
        (key, key, {}) for key in runner.launcher.types if key not in NEED_SETTINGS
    ]
    for agent in runner.agents:
        config = agent.config
        own = {"command": config.command, "options": config.options, "api_key": runner.agents.api_key(agent)}
        if any(own.values()):
            checks.append((f"agent {config.name}", config.type, own))
    checks = [check for check in checks if type in (None, check[1])]
    results: dict[str, Readiness] = {}

    async def check(subject: str, key: str, own: dict[str, Any]) -> None:
        if key in runner.launcher.types:
            results[subject] = await runner.launcher.check(key, **own)
        else:
            fix = "Enable the plugin that provides it, or change the agent's type."
            results[subject] = Readiness(state="missing", found=f"There is no type {key}.", fix=fix)

    async with trio.open_nursery() as nursery:
        for each in checks:
            nursery.start_soon(check, *each)
    faults = await perform(call, "repair.faults", {}) if with_faults else []
    return [
        *(
            {"subject": f.subject, "type": None, "readiness": Readiness(state="broken", found=f.text)}
            for f in faults
        ),
        *({"subject": subject, "type": key, "readiness": results[subject]} for subject, key, _ in checks),
    ]


@operation
async def setup(call: Call, type: str, archive: str | None = None) -> str:
    """Install a type's tested adapter, and return its path."""
    return str(await call.node.runner.launcher.setup(type, Path(archive) if archive else None))
