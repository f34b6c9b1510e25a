"""The community's catalog of agents. To adopt one, give its `offer` to `share.import`."""

from contextlib import suppress
from typing import Any

from buzznode.agents.sharing import catalog
from buzznode.agents.sharing.definition import Definition, Offer
from buzznode.chat.directory import fold_name
from buzznode.errors import BuzzError
from buzznode.web.api import Call, operation
from buzznode.web.api.share import definition_of

_SHORTEST_ID = 6


def _describe(call: Call, listing: catalog.Listing) -> dict[str, Any]:
    is_mine = listing.publisher == call.me.pubkey
    agent = call.node.runner.agents.get(listing.address) if is_mine else None
    current = None
    with suppress(BuzzError):  # what could not be shared now differs from what was
        current = definition_of(call, agent) if agent else listing.definition
    return {
        "id": listing.id,
        "publisher": call.me.directory.label(listing.publisher),
        "mine": is_mine,
        "agent": agent.pubkey if agent else None,
        "outdated": current != listing.definition,  # sharing it again would update it
        "updated_at": listing.updated_at,
        "offer": Offer(definition=listing.definition),
    }


@operation
async def list_(call: Call) -> list[dict[str, Any]]:
    return [_describe(call, listing) for listing in await catalog.listings(call.me)]


@operation
async def show(call: Call, listing: str) -> dict[str, Any]:
    """By its name, or the start of its id."""
    wanted = fold_name(listing.strip())
    found = [
        each
        for each in await catalog.listings(call.me)
        if fold_name(each.definition.name) == wanted
        or (len(wanted) >= _SHORTEST_ID and each.id.startswith(wanted))
    ]
    if not found:
        raise BuzzError(
            f"the catalog has no {listing!r}", in_terminal="`buzznode catalog list` shows what it has"
        )
    if len(found) > 1:
        ids = ", ".join(f"{each.id[:8]} (by {call.me.directory.label(each.publisher)})" for each in found)
        raise BuzzError(f"several are called {listing!r}; use one of their ids: {ids}")
    return _describe(call, found[0])


@operation
async def share(call: Call, agent: str) -> Definition:
    """List an agent, or update its listing. Returns what every member can now read."""
    found = call.node.runner.agents.find(agent)
    if call.community.id not in found.communities.keys() - found.leaving:
        raise BuzzError(f"{found.config.name} is not in {call.community.name}")
    definition = definition_of(call, found)
    await catalog.share(call.me, found.pubkey, definition)
    return definition


@operation
async def unshare(call: Call, agent: str) -> None:
    found = call.node.runner.agents.find(agent)
    if catalog.own_listing(call.me, found.pubkey) is None:
        raise BuzzError(f"{found.config.name} is not in the catalog of {call.community.name}")
    await catalog.unshare(call.me, found.pubkey)
