"""How commands print."""

import json
import re
import time
from collections.abc import Callable, Iterable, Sequence
from textwrap import indent
from typing import Any

import click

from buzznode.cli.base import wants_json

SHORT_ID = 8
#: The end of the year 9999. Authors choose their dates, and a later one cannot be formatted.
_LAST_DATE = 253402200000
# Text from other people must not drive the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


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


def aside(text: str) -> None:
    """What is not the result, and so keeps out of the way of JSON."""
    say(text, err=wants_json())


def warn(warnings: list[str]) -> None:
    for warning in dict.fromkeys(warnings):
        say(f"warning: {warning}", err=True)


def block(text: str) -> str:
    """Marked on every line, so that it cannot pass for the command's own output."""
    return indent(text or "(none)", "  | ", lambda line: True)


def local_time(at: float, *, seconds: bool = False) -> str:
    return time.strftime("%Y-%m-%d %H:%M" + ":%S" * seconds, time.localtime(min(at, _LAST_DATE)))
