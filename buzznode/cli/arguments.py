"""Turning what was typed into an operation's arguments."""

import os
import shlex
import sys
from pathlib import Path
from typing import Any

import click

from buzznode.errors import BuzzError

existing_file = click.Path(exists=True, dir_okay=False, path_type=Path)
existing_folder = click.Path(exists=True, file_okay=False, resolve_path=True)


def local_path(text: str) -> str:
    """The node may run in another folder, so a path goes to it absolute."""
    return str(Path(os.path.expanduser(text)).absolute())  # noqa: PTH111 (`Path` raises at `~name`)


def command_words(text: str) -> list[str]:
    try:
        words = shlex.split(text, posix=sys.platform != "win32")
    except ValueError as error:
        raise click.UsageError(f"--command cannot be split into words: {error}") from None
    # The agent starts in its workspace, where a path that is relative to here would mean nothing.
    is_file = os.path.isfile  # `Path.is_file` raises at a long word, such as a script after `sh -c`
    return [
        local_path(word) if ("/" in word or index > 0) and is_file(word) else word
        for index, word in enumerate(words)
    ]


def read_text(file: Path | str) -> str:
    """`-` is standard input."""
    try:
        with click.open_file(file, encoding="utf-8-sig") as opened:
            return str(opened.read())
    except UnicodeError:
        name = "standard input" if file == "-" else file
        raise BuzzError(f"{name} is not UTF-8 text; save it as UTF-8") from None


def chosen(options: dict[str, Any]) -> dict[str, Any]:
    """Those that were given."""
    return {name: value for name, value in options.items() if value is not None}
