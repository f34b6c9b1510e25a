"""Asking the person at the terminal, for a go-ahead or for a secret."""

import os
import signal
import sys

import click

from buzznode.cli.arguments import read_text
from buzznode.errors import BuzzError

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


def confirm(question: str, yes: bool) -> None:
    if not yes:
        if not sys.stdin.isatty():
            raise BuzzError("nothing was changed; add --yes to go ahead")
        click.confirm(question, abort=True, err=True)


def ask_secret(prompt: str, *, new: bool = False) -> str:
    # trio would hold back Ctrl-C until the prompt returned.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return str(click.prompt(prompt, hide_input=True, confirmation_prompt=new, err=True))
    finally:
        signal.signal(signal.SIGINT, previous)


def api_key() -> str:
    return (ask_secret("API key") if sys.stdin.isatty() else read_text("-")).strip()


def given_passphrase() -> str | None:
    return os.environ.get("BUZZNODE_PASSPHRASE")


def given_file_passphrase() -> str | None:
    """A variable of its own comes first, since `BUZZNODE_PASSPHRASE` also says that there is no keychain."""
    return os.environ.get("BUZZNODE_FILE_PASSPHRASE", given_passphrase())


def file_passphrase(of: str, *, new: bool) -> str:
    if (given := given_file_passphrase()) is not None:
        return given
    if not sys.stdin.isatty():
        raise BuzzError(f"{of} needs a passphrase: run this in a terminal, or set BUZZNODE_FILE_PASSPHRASE")
    return ask_secret(f"Choose a passphrase for {of}" if new else f"Passphrase of {of}", new=new)
