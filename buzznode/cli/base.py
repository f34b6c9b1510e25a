"""What every command shares: `--home`, `--community` and `--json`, and how it prints."""

import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from buzznode.home import Home

# Text from other people must not drive the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def _remember(ctx: click.Context, option: click.Parameter, value: Any) -> None:
    if value:
        ctx.meta[option.name or ""] = value


class Command(click.Command):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        shared: dict[str, Any] = {"expose_value": False, "callback": _remember}
        self.params += [
            click.Option(["--home"], metavar="DIR", help="The node's folder [env: BUZZNODE_HOME].", **shared),
            click.Option(["--community"], metavar="NAME", help="Default: the node's first.", **shared),
        ]


class Group(Command, click.Group):
    command_class = Command
    group_class = type


json_option = click.option("--json", is_flag=True, expose_value=False, callback=_remember, help="Print JSON.")


def selected_home() -> Home:
    path = click.get_current_context().meta.get("home") or os.environ.get("BUZZNODE_HOME")
    return Home(Path(path) if path else None)


def selected_community() -> str | None:
    return click.get_current_context().meta.get("community")


def wants_json() -> bool:
    return "json" in click.get_current_context().meta


def say(text: str, *, err: bool = False) -> None:
    click.echo(_CONTROL.sub("\ufffd", text.replace("\r\n", "\n")), err=err)


def show(data: Any, as_text: Callable[[Any], str]) -> None:
    """Print one result, as a JSON line under `--json`."""
    if wants_json():
        click.echo(json.dumps(data, separators=(",", ":")))
    elif text := as_text(data):
        say(text)


def table(heading: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str = "") -> str:
    """Aligned columns. Importing a table library would take longer than the rest of the command."""
    cells = [[" ".join(str(cell).split()) for cell in row] for row in rows]
    if not cells:
        return empty
    lines = [[title.upper() for title in heading], *cells] if heading else cells
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def local_path(text: str) -> str:
    """The node may run in another folder, so a path goes to it absolute."""
    return str(Path(text).expanduser().absolute())


def command_words(text: str) -> list[str]:
    try:
        words = shlex.split(text, posix=sys.platform != "win32")
    except ValueError as error:
        raise click.UsageError(f"--command cannot be split into words: {error}") from None
    # The agent starts in its workspace, where a path that is relative to here would mean nothing.
    is_local = [("/" in word or index > 0) and Path(word).is_file() for index, word in enumerate(words)]
    return [local_path(word) if local else word for word, local in zip(words, is_local, strict=True)]
