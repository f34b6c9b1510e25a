"""Syncing on demand, and watching it."""

from typing import Any

import trio

from buzznode.errors import BuzzError
from buzznode.sync.link import Link
from buzznode.tasks import background
from buzznode.web.api import Call, operation
from buzznode.web.api.peer import describe, selected


@operation
async def once(call: Call, peer: str | None = None) -> list[dict[str, Any]]:
    """Bring each peer into step, or say why not. A paused one must be named, and stays paused."""
    results: dict[Link, dict[str, Any]] = {link: {} for link in selected(call, peer)}

    async def bring(link: Link) -> None:
        sent, received = link.sent, link.received
        in_step = None if link.peer.paused and peer is None else await call.node.sync.once(link)
        counts = {"in_step": in_step, "sent": link.sent - sent, "received": link.received - received}
        results[link] = await describe(link) | counts

    async with trio.open_nursery() as nursery:
        for link in results:
            nursery.start_soon(bring, link)
    return list(results.values())


@operation
async def follow(call: Call, peer: str | None = None) -> None:
    """Emit each peer whenever its state changes, until the caller hangs up."""
    emitting = trio.Lock()

    async def watch(link: Link) -> None:
        shown = None
        while True:
            changed, state = link.changed, (link.state, link.peer.problem)
            if link.state not in ("stopped", "connecting") and state != shown:
                shown = state
                async with emitting:
                    await call.emit(await describe(link))
            await changed.wait()

    if not (links := selected(call, peer)):
        raise BuzzError("there are no peers", in_terminal="add one with `buzznode peer add`")
    async with background() as nursery:
        for link in links:
            nursery.start_soon(watch, link)
        await trio.sleep_forever()
