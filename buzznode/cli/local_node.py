"""Opening the node in this process: unlocking it from a terminal, logging, and stopping on a signal."""

import getpass
import logging
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from logging.handlers import RotatingFileHandler
from typing import Any, TypeVar

import click
import msgspec
import trio

from buzznode.cli.asking import ask_secret, given_passphrase
from buzznode.cli.base import selected_community
from buzznode.cli.output import say
from buzznode.custody.unlock import PassphraseNeeded, WrongPassphrase, create_vault, open_vault
from buzznode.custody.vault import Vault
from buzznode.home import Home
from buzznode.node import open_node, serving
from buzznode.tasks import background
from buzznode.web.api import Call, perform

T = TypeVar("T")
_PASSPHRASE_TRIES = 3
#: By header. A command may open the node several times, and asks for its passphrase once.
_opened: dict[bytes | None, Vault] = {}


def default_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError, ImportError):  # a container's user may have no name
        return "owner"


async def unlock_with(header: bytes | None, passphrase: str | None) -> Vault:
    return await (create_vault(passphrase) if header is None else open_vault(header, passphrase))


async def unlock_in_terminal(header: bytes | None) -> Vault:
    """By `BUZZNODE_PASSPHRASE`, else the keychain, else by asking, if there is a terminal to ask in."""
    try:
        return await unlock_with(header, given_passphrase())
    except PassphraseNeeded:
        if not sys.stdin.isatty():
            raise
    if header is None:
        say(
            "There is no keychain here, so a passphrase will protect your keys. It cannot be reset.", err=True
        )
    prompt = "Passphrase" if header is None else "Passphrase of this node"
    for _ in range(_PASSPHRASE_TRIES - 1):
        try:
            return await unlock_with(header, ask_secret(prompt, new=header is None))
        except WrongPassphrase as error:
            say(str(error), err=True)
    return await unlock_with(header, ask_secret(prompt))


def run_until_signalled(home: Home, main: Callable[[], Awaitable[T]]) -> T | None:
    """Run `main` under trio. Ctrl-C or a kill cancels it, so that agents are stopped and files closed."""

    async def cancel_on_signal(scope: trio.CancelScope) -> None:
        names = ("SIGINT", "SIGTERM", "SIGHUP")
        # `nohup` has asked for its signal to be ignored, and Windows has no SIGHUP.
        signals = [getattr(signal, name) for name in names if hasattr(signal, name)]
        with trio.open_signal_receiver(
            *(s for s in signals if signal.getsignal(s) != signal.SIG_IGN)
        ) as received:
            await anext(received)
        scope.cancel()

    async def run() -> T | None:
        async with background() as nursery:
            nursery.start_soon(cancel_on_signal, nursery.cancel_scope)
            return await main()
        return None

    handler = RotatingFileHandler(home.log, maxBytes=1 << 20, backupCount=1, encoding="utf-8", delay=True)
    logging.raiseExceptions = False  # on a full disk the log fails too
    logging.basicConfig(
        handlers=[handler], format="%(asctime)s %(levelname)s %(name)s: %(message)s", force=True
    )
    return trio.run(run)


def run_to_end(home: Home, main: Callable[[], Awaitable[T]]) -> T:
    """For work that a signal leaves unfinished."""

    async def boxed() -> tuple[T]:
        return (await main(),)

    finished = run_until_signalled(home, boxed)
    if finished is None:
        raise click.Abort
    return finished[0]


async def _unlock_once(header: bytes | None) -> Vault:
    if header not in _opened:
        _opened[header] = await unlock_in_terminal(header)
    return _opened[header]


def call_locally(
    home: Home, operation: str, arguments: dict[str, Any], on_item: Callable[[Any], None], *, serve: bool
) -> Any:
    async def emit(item: Any) -> None:
        on_item(as_json_data(item))

    async def main() -> Any:
        async with AsyncExitStack() as stack:
            node = await stack.enter_async_context(open_node(home, _unlock_once))
            if not operation.startswith("plugin."):  # one that hangs must still be easy to switch off
                node.plugins.load()  # for their agent types
            if serve:
                from buzznode.web.server import listen

                await stack.enter_async_context(serving(node, await listen(0)))
            return await perform(Call(node, selected_community(), emit), operation, arguments)

    return as_json_data(run_to_end(home, main))


def as_json_data(value: Any) -> Any:
    """As it would have arrived from a running node."""
    return msgspec.json.decode(msgspec.json.encode(value))
