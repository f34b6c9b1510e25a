"""Opening the node in this process: unlocking it from a terminal, logging, and stopping on a signal."""

import getpass
import logging
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from logging.handlers import RotatingFileHandler
from typing import Any, TypeVar

import click
import msgspec
import trio

from buzznode.cli.base import say, selected_community
from buzznode.custody.unlock import PassphraseNeeded, WrongPassphrase, create_vault, open_vault
from buzznode.custody.vault import Vault
from buzznode.home import Home
from buzznode.node import open_node, serving
from buzznode.tasks import background
from buzznode.web.api import Call, perform

T = TypeVar("T")
_PASSPHRASE_TRIES = 3


def default_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError, ImportError):  # a container's user may have no name
        return "owner"


def given_passphrase() -> str | None:
    return os.environ.get("BUZZNODE_PASSPHRASE")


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
    for _ in range(_PASSPHRASE_TRIES - 1):
        try:
            return await unlock_with(header, ask_passphrase(new=header is None))
        except WrongPassphrase as error:
            say(str(error), err=True)
    return await unlock_with(header, ask_passphrase(new=False))


def ask_passphrase(prompt: str = "Passphrase", *, new: bool) -> str:
    # trio would hold back Ctrl-C until the prompt returned.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return str(click.prompt(prompt, hide_input=True, confirmation_prompt=new, err=True))
    finally:
        signal.signal(signal.SIGINT, previous)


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


def call_locally(
    home: Home, operation: str, arguments: dict[str, Any], on_item: Callable[[Any], None], *, serve: bool
) -> Any:
    async def emit(item: Any) -> None:
        on_item(as_json_data(item))

    async def main() -> tuple[Any]:
        async with AsyncExitStack() as stack:
            node = await stack.enter_async_context(open_node(home, unlock_in_terminal))
            if not operation.startswith("plugin."):  # one that hangs must still be easy to switch off
                node.plugins.load()  # for their agent types
            if serve:
                from buzznode.web.server import listen

                await stack.enter_async_context(serving(node, await listen(0)))
            return (await perform(Call(node, selected_community(), emit), operation, arguments),)
        raise AssertionError("unreachable")

    finished = run_until_signalled(home, main)
    if finished is None:
        raise click.Abort
    return as_json_data(finished[0])


def as_json_data(value: Any) -> Any:
    """As it would have arrived from a running node."""
    return msgspec.json.decode(msgspec.json.encode(value))
