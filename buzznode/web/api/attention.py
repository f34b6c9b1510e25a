"""The owner's view of what agents watch, and the owner's say in it."""

from typing import Any

import msgspec

from buzznode.attention.desk import Desk
from buzznode.attention.service import Attention
from buzznode.errors import BuzzError
from buzznode.web.api import Call, operation

Json = dict[str, Any]


async def _attention(call: Call) -> Attention:
    await call.node.plugins.ready()  # they decide whether Attention runs, and which sources there are
    return call.node.attention


async def _desk(call: Call, agent: str) -> Desk:
    return Desk(await _attention(call), call.node.runner.agents.find(agent), call.community)


@operation
async def switch(call: Call, agent: str, on: bool) -> None:
    """For every community that the agent is in."""
    await (await _attention(call)).switch(call.node.runner.agents.find(agent).pubkey, on=on)


@operation
async def list_(call: Call, agent: str | None = None) -> list[Json]:
    """For each agent in the community, or for this one: its switch, and its watches by Interest."""
    agents = call.node.runner.agents
    listed = []
    for each in [agents.find(agent)] if agent else [a for a in agents if call.community.id in a.communities]:
        desk = await _desk(call, each.pubkey)
        facts = {"agent": each.pubkey, "name": each.config.display_name}
        offered = [offer for offer in await offers(call) if offer["agent"] == each.pubkey]
        saved = {"interests": desk.overview(), "damaged": desk.damaged()}
        listed.append(facts | {"on": desk.is_on, **saved, "offers": offered})
    return listed


@operation
async def history(call: Call, agent: str, watch: str | None = None, limit: int = 50) -> list[Json]:
    """Its latest Attention wakes, newest first."""
    return await (await _desk(call, agent)).history(limit, watch)


@operation
async def pause(call: Call, agent: str, watch: str) -> None:
    await (await _desk(call, agent)).update_watch(watch, {"enabled": False})


@operation
async def resume(call: Call, agent: str, watch: str) -> None:
    """From now on. A source that has completed or failed runs again."""
    desk = await _desk(call, agent)
    if (desk.show_watch(watch)["object"] or {}).get("type") == "timer":
        await desk.rearm_timer(watch, {})
    else:
        await desk.update_watch(watch, {"enabled": True})


@operation
async def ring(call: Call, agent: str, watch: str) -> None:
    await (await _desk(call, agent)).ring_timer(watch)


@operation
async def remove(call: Call, agent: str, watch: str) -> None:
    await (await _desk(call, agent)).remove_watch(watch)


@operation
async def remove_interest(call: Call, agent: str, interest: str) -> None:
    await (await _desk(call, agent)).remove_interest(interest)


@operation
async def offers(call: Call) -> list[Json]:
    """Where an agent's call was refused because its Attention was off. For the inbox."""
    agents = call.node.runner.agents
    return [
        msgspec.structs.asdict(offer) | {"name": agents.find(offer.agent).config.display_name}
        for offer in call.node.attention.offers.all()
    ]


@operation
async def accept(call: Call, offer: int) -> None:
    """Enable and retry."""
    attention = await _attention(call)
    await attention.accept(attention.offers.get(offer))


@operation
async def dismiss(call: Call, offer: int) -> None:
    await call.node.attention.offers.remove(call.node.attention.offers.get(offer))


@operation
async def classifier(call: Call, url: str | None = None, model: str = "", api_key: str = "") -> Json:
    """Show the model that answers classifier questions, or set it. An empty `url` removes it."""
    current = call.node.attention.classifier
    if url is not None:
        await current.configure(url, model, api_key)
    elif model or api_key:
        raise BuzzError("give the server's URL too")
    return msgspec.structs.asdict(current.model) | {"error": current.error}
