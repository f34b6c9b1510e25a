"""What is damaged in a node that opened all the same, and mending it."""

from pathlib import Path
from typing import Any

import msgspec

from buzznode.community.check import check_community
from buzznode.store.database import Damaged
from buzznode.store.settings import damaged_settings, reset_damaged_settings
from buzznode.web.api import Call, operation

_LOST = "Its message was lost with a damaged file. Release it once sync has brought that back."


class Fault(msgspec.Struct):
    subject: str
    text: str  # the cause, and the way out


@operation
async def faults(call: Call) -> list[Fault]:
    node = call.node
    found = [Fault(each.name, str(each.error())) for each in node.communities.set_aside.values()]
    for name in damaged_settings(node.db):
        cause = f"the setting {name!r} in {node.home.database} is damaged, and a default is used in its place"
        found.append(Fault("settings", f"{cause}. `buzznode db repair` keeps that default"))
    return found


@operation
async def run(
    call: Call, backup: str | None = None, check: bool = False, allow_reopening: bool = False
) -> dict[str, Any]:
    """Mend all of `faults`. With `check`, look for damage in the open communities too."""
    from buzznode.web.api.db import full_path

    node, rebuilt = call.node, []
    async with node.communities.repairing:
        for community_id, aside in list(node.communities.set_aside.items()):
            if not aside.is_damaged:  # its cause may have been put right
                await _reopen(call, community_id)
        unmendable = await _find_damage(call) if check else []
        for community_id, aside in list(node.communities.set_aside.items()):
            if aside.is_damaged:
                file = full_path(backup) if backup else None
                rebuilt.append(await _rebuild(call, community_id, file, allow_reopening))
        reset = await reset_damaged_settings(node.db)
    node.runner.changes.notify("community", "")
    return {"rebuilt": rebuilt, "settings": reset, "faults": [*unmendable, *await faults(call)]}


async def _find_damage(call: Call) -> list[Fault]:
    """Returns what cannot be mended while the node serves, since links, turns and sockets hold the log."""
    communities, in_use = call.node.communities, []
    for community in list(communities):
        try:
            await check_community(community)
        except Damaged as damage:
            if call.node.port is None:
                await communities.put_aside(community, damage)
            else:
                text = f"{community.name} is damaged ({damage.problem}), and is in use"
                in_use.append(Fault(community.name, f"{text}: stop the node, then run `buzznode db repair`"))
    return in_use


async def _rebuild(call: Call, community_id: str, file: Path | None, may_reopen: bool) -> dict[str, Any]:
    from buzznode.sync.files.repair import rebuild

    communities = call.node.communities
    name = communities.set_aside[community_id].name
    outcome, kept_in = await rebuild(call.node.db, communities, community_id, file, may_reopen=may_reopen)
    await _reopen(call, community_id)
    from_backup = f", {outcome.from_backup:,} of them from the backup" * bool(outcome.from_backup)
    text = f"Rebuilt {name} with {outcome.kept:,} events{from_backup}."
    if outcome.lost or outcome.unseen:
        text += f" At least {outcome.lost:,} could not be read"
        text += f", and {outcome.unseen:,} that rest on those stay unseen" * bool(outcome.unseen)
        text += ": sync with a peer, or import a member's export, to get them back."
    if outcome.reopens:
        text += " Some who were shut out can read again: check who is in, and what is private."
    if kept_in:
        text += f" The damaged file is kept in {kept_in}."
    return msgspec.structs.asdict(outcome) | {"community": name, "text": text}


async def _reopen(call: Call, community_id: str) -> None:
    """And give it what the node does for each community as it starts."""
    node, runner = call.node, call.node.runner
    await node.communities.open(community_id, node.communities.set_aside[community_id].name)
    if community := node.communities.get(community_id):
        runner.settle_cut_short(community)
        for wake in list(runner.wakes.open.values()):
            is_due = (wake.community, wake.state, wake.has_message) == (community_id, "queued", True)
            if is_due and not community.log.trace(wake.cause):
                runner.wakes.move(wake, "held", _LOST, "late")
        await runner.agents.finish_announcing()
        for agent in runner.agents:
            if community_id in agent.communities:
                await runner.agents.announce(agent, community)  # it may have been edited meanwhile
                runner.changes.notify("agent", agent.pubkey)  # its wakes and watches go on
        node.sync.start_links(community)
