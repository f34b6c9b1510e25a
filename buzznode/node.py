"""Wiring: opening a home, and serving it."""

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import NamedTuple

import msgspec
import trio

from buzznode.agents.runner import Runner
from buzznode.agents.sharing.packs.shelf import Shelf
from buzznode.agents.teams import Teams
from buzznode.attention.service import Attention
from buzznode.chat import channels
from buzznode.chat.member import Member
from buzznode.community.communities import Communities
from buzznode.community.community import founding_event
from buzznode.custody.signer import Signer
from buzznode.custody.vault import Vault
from buzznode.errors import BuzzError
from buzznode.home import Address, Home
from buzznode.nostr.event import Event
from buzznode.plugins.loader import Plugins
from buzznode.store.damage import naming_nonsense
from buzznode.store.database import Connection, Database, open_database
from buzznode.store.formats import NODE
from buzznode.store.identity import Identity, put_identity, read_identity
from buzznode.store.keys import Keys
from buzznode.store.settings import put_setting, read_setting
from buzznode.sync.service import Sync
from buzznode.tasks import background, keep_running, running, underlying
from buzznode.tools.bundled import bundled_tools
from buzznode.tools.table import Toolbox
from buzznode.web.services import Services

#: Opens the vault with this header, or makes a new one when given `None`.
Unlock = Callable[[bytes | None], Awaitable[Vault]]


class Setup(NamedTuple):
    """Whom a new home is for."""

    name: str
    owner: Signer
    founds: bool = True  # a second machine joins its owner's communities instead


class _FirstRun(msgspec.Struct):
    """Saved with the keys, so that a setup that was cut short is finished by the next start."""

    name: str
    founding: Event


@asynccontextmanager
async def open_node(home: Home, unlock: Unlock, setup: Setup | None = None) -> AsyncIterator[Services]:
    """Hold a home and open what is in it. Nothing is served and no agent runs until `serving`."""
    missing = BuzzError(f"there is no node in {home.path} yet; run `buzznode init`")
    if setup is None and not (home.database.exists() or _has_history(home)):
        raise missing
    with home.locked():
        if _has_history(home) and not (home.database.exists() and home.database.stat().st_size):
            # Going on would make a new identity, with no rights in the history that is here.
            raise BuzzError(f"{home.database}, which holds your keys, is gone: restore it from a backup")
        async with open_database(home.database, NODE) as db, underlying() as nursery:
            if identity := read_identity(db):
                keys = Keys(db, await unlock(identity.vault))
            elif setup:
                keys = Keys(db, await unlock(None))
                identity = await _create_identity(db, keys, setup)
            else:
                raise missing
            with naming_nonsense(home.database):
                node = await _open_parts(home, db, keys, identity, nursery)
            async with running(partial(node.communities.run_for_each, node.runner.follow)):
                yield node


async def _open_parts(
    home: Home, db: Database, keys: Keys, identity: Identity, nursery: trio.Nursery
) -> Services:
    owner = keys.signer(identity.owner)
    communities = Communities(home, db, owner, keys.signer(identity.relay), nursery)
    await communities.open_all()
    await _finish_first_run(db, communities, owner)
    parts = (home, db, keys, owner, communities)
    runner = Runner(*parts)
    await runner.recover()
    toolbox, attention = Toolbox(runner, bundled_tools), Attention(runner)
    plugins = Plugins(runner, toolbox, attention)
    return Services(*parts, runner, toolbox, attention, plugins, Teams(runner), Shelf(runner), Sync(*parts))


@asynccontextmanager
async def serving(node: Services, listeners: list[trio.SocketListener]) -> AsyncIterator[None]:
    """Serve the relay, the tools and the UI on these sockets, and run the agents and sync."""
    # A command that opens the node for itself does not pay for these imports.
    from buzznode.relay.relay import Relay
    from buzznode.tools.mcp import mcp_route
    from buzznode.web.app import make_app
    from buzznode.web.public import serve_public
    from buzznode.web.server import serve

    node.port = listeners[0].socket.getsockname()[1]
    token = secrets.token_urlsafe(32)
    relay = node.relay = Relay(node.communities)
    app = make_app(node, token, [mcp_route(node.toolbox), *relay.routes])
    async with background() as nursery:
        await nursery.start(node.plugins.run)  # first, since they add agent types, tools and sources
        nursery.start_soon(serve, listeners, app, relay)
        nursery.start_soon(keep_running, "Attention", node.attention.run)
        await nursery.start(node.runner.run, f"http://127.0.0.1:{node.port}/mcp")
        await nursery.start(node.sync.run, relay)
        nursery.start_soon(keep_running, "the public listener", partial(serve_public, node, relay))
        node.home.announce(Address(node.port, token))
        yield


def _has_history(home: Home) -> bool:
    return any(home.communities.glob("*.db"))


async def _create_identity(db: Database, keys: Keys, setup: Setup) -> Identity:
    relay = Signer()
    identity = Identity(keys.vault.header, setup.owner.pubkey, relay.pubkey)
    first_run = _FirstRun(setup.name, founding_event(setup.owner, setup.name))

    def save(connection: Connection) -> None:
        keys.put(connection, setup.owner)
        keys.put(connection, relay)
        put_identity(connection, identity)
        if setup.founds:
            put_setting(connection, "first_run", first_run)

    await db.write(save)
    return identity


async def _finish_first_run(db: Database, communities: Communities, owner: Signer) -> None:
    first_run = read_setting(db, "first_run", _FirstRun)
    if first_run and first_run.founding.id not in communities.set_aside:
        me = Member(await communities.add(first_run.founding), owner)
        await me.update_profile(display_name=first_run.name, name=first_run.name)
        if not me.channels():
            await channels.create(me, "general")
        await db.execute("DELETE FROM settings WHERE name = 'first_run'")
