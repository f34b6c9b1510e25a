"""The relay, and nothing else, over TLS for other machines. It listens only once the owner has asked."""

import socket
from functools import partial
from urllib.parse import urlsplit

import trio
from starlette.applications import Starlette

from buzznode.errors import BuzzError
from buzznode.relay.relay import Relay
from buzznode.sync.listening import Door, Listening
from buzznode.tasks import background
from buzznode.web.server import serve
from buzznode.web.services import Services

RETRY_SECONDS = 30  # an address may come with the network


async def serve_public(node: Services, relay: Relay) -> None:
    """Until cancelled. A door that cannot be opened is shown in `status`, and does not stop the node."""
    listening = node.sync.listening
    listening.applied = trio.Event()
    try:
        while True:
            listening.changed, applied, listening.problem = trio.Event(), listening.applied, ""
            async with background() as nursery:
                if door := listening.door:
                    try:
                        listeners = await _open(listening, door)
                    except BuzzError as error:
                        listening.problem = str(error)
                    else:
                        app, hosts = Starlette(routes=relay.routes), partial(_is_ours, door)
                        nursery.start_soon(partial(serve, listeners, app, relay, public=True, hosts=hosts))
                applied.set()
                with trio.move_on_after(RETRY_SECONDS if listening.problem else float("inf")):
                    await listening.changed.wait()
    finally:
        listening.applied = None


async def _open(listening: Listening, door: Door) -> list[trio.SSLListener[trio.SocketStream]]:
    context = listening.context(door)
    try:
        return await trio.open_ssl_over_tcp_listeners(
            door.port, context, host=door.bind, https_compatible=True
        )
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise BuzzError(
            f"cannot listen on {door.bind or 'all addresses'}, port {door.port}: {cause}"
        ) from None


def _is_ours(door: Door, host: str) -> bool:
    """A sign-in names the host that was dialled. Taking any would let another relay pass one on to us."""
    import psutil

    try:
        asked = urlsplit(f"//{host}")
        if (asked.port or 443) != door.port:
            return False
    except ValueError:
        return False
    return asked.hostname == door.host or any(
        found.family in (socket.AF_INET, socket.AF_INET6) and found.address == asked.hostname
        for addresses in psutil.net_if_addrs().values()
        for found in addresses
    )
