"""Running the node until it is stopped: unlocking it, saying that it is ready, and showing the UI."""

import gc
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from importlib import import_module

import trio

from buzznode.cli import local_node
from buzznode.cli.browser import show_link
from buzznode.cli.heap import trim_after_collections
from buzznode.cli.output import say
from buzznode.custody.signer import Signer
from buzznode.custody.unlock import PassphraseNeeded
from buzznode.custody.vault import Vault
from buzznode.home import Address, Home
from buzznode.node import Setup, Unlock, open_node, serving
from buzznode.store.database import StorageError
from buzznode.tasks import background
from buzznode.web import sessions
from buzznode.web.services import Services
from buzznode.web.warm_up import expect_browser


async def _listen(port: int) -> list[trio.SocketListener]:
    from buzznode.web.server import listen

    return await listen(port)


def _import_server() -> None:
    for name in ("web.server", "web.app", "web.succession", "tools.mcp"):
        import_module(f"buzznode.{name}")


async def run_node(home: Home, port: int, *, launch: bool) -> None:
    listeners: list[trio.SocketListener] = []
    unlocked_by = None  # the sign-in token of a browser that gave the passphrase

    async def unlock(header: bytes | None) -> Vault:
        nonlocal unlocked_by
        try:
            async with background() as nursery:
                # Unlocking waits for scrypt, the keychain or a person, and none of them needs Python.
                nursery.start_soon(trio.to_thread.run_sync, _import_server)
                return await local_node.unlock_in_terminal(header)
        except PassphraseNeeded:
            from buzznode.web.unlock_page import UnlockPage

        listeners.extend(await _listen(port))
        page = UnlockPage(listeners, header)
        home.announce(Address(page.port, page.command_token))
        say(f"ready http://127.0.0.1:{page.port}")
        say("The node waits for a passphrase, in the browser or in BUZZNODE_PASSPHRASE.", err=True)
        show_link(page.link, launch=launch)
        unlocked_by = page.sign_in_token
        return await page.vault()

    async with open_node(home, unlock, Setup(local_node.default_name(), Signer())) as node:
        link = None
        with suppress(StorageError):  # on a full disk, browsers that are signed in can still read
            link = await sessions.issue_link(node.db, token=unlocked_by)
        listeners = listeners or await _listen(port)
        async with _serving_until_replaced(node, listeners):
            gc.freeze()  # what is loaded by now stays, so no collection need look at it again
            trim_after_collections()
            if unlocked_by is None:
                say(f"ready http://127.0.0.1:{node.port}")
            if unlocked_by is None and link:
                show_link(f"http://127.0.0.1:{node.port}{link}", launch=launch)
            if launch:
                expect_browser()
    while node.succession:
        node.succession.install()
        async with open_node(home, _same_vault(node)) as node, _serving_until_replaced(node, listeners):
            pass


@asynccontextmanager
async def _serving_until_replaced(
    node: Services, listeners: list[trio.SocketListener]
) -> AsyncIterator[None]:
    """After the block, go on serving until the browser's first run has a node to put in this one's place."""
    from buzznode.web.server import copies_of
    from buzznode.web.succession import Succession

    def create(home: Home, owner: Signer, founds: bool) -> AbstractAsyncContextManager[Services]:
        return open_node(home, _same_vault(node), Setup(local_node.default_name(), owner, founds))

    node.succession = succession = Succession(node, create)
    async with serving(node, copies_of(listeners)):
        yield
        await succession.due.wait()


def _same_vault(node: Services) -> Unlock:
    async def unlock(header: bytes | None) -> Vault:
        return node.keys.vault

    return unlock
