"""What the commands for files share: a file's passphrase, progress, and an import's report."""

import os
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from buzznode.cli.base import say
from buzznode.errors import BuzzError

_LISTED_PROBLEMS = 20
_LOG_EVERY = 100_000


def file_passphrase(of: str, *, new: bool) -> str:
    """A variable of its own comes first, since `BUZZNODE_PASSPHRASE` also says that there is no keychain."""
    for name in ("BUZZNODE_FILE_PASSPHRASE", "BUZZNODE_PASSPHRASE"):
        if name in os.environ:
            return os.environ[name]
    if not sys.stdin.isatty():
        raise BuzzError(f"{of} needs a passphrase: run this in a terminal, or set BUZZNODE_FILE_PASSPHRASE")
    prompt = f"Choose a passphrase for {of}" if new else f"Passphrase of {of}"
    return str(click.prompt(prompt, hide_input=True, confirmation_prompt=new, err=True))


@contextmanager
def progress() -> Iterator[Callable[[dict[str, int]], None]]:
    """One line that a terminal rewrites. A log gets a line now and then."""
    is_terminal, shown = sys.stderr.isatty(), 0

    def update(item: dict[str, int]) -> None:
        nonlocal shown
        if item["total"] and (is_terminal or item["done"] - shown >= _LOG_EVERY):
            shown = item["done"]
            line = f"Checking signatures: {shown:,} of {item['total']:,} ({shown / item['total']:.0%})"
            click.echo(f"\r{line}\x1b[K" if is_terminal else line, nl=not is_terminal, err=True)

    try:
        yield update
    finally:
        if is_terminal and shown:
            click.echo("\r\x1b[K", nl=False, err=True)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def describe_import(report: dict[str, Any]) -> str:
    name, problems = report["community"], report["problems"]
    counts = ", ".join(f"{report[key]:,} {key}" for key in ("new", "known", "waiting", "refused"))
    lines = [f"{name}: {counts}" + (f"; {counted(report['media'], 'attachment')}" if report["media"] else "")]
    lines += [f"  {count:,} waiting: {reason}" for reason, count in report["waiting_for"].items()]
    lines += [f"  {count:,} refused: {reason}" for reason, count in report["refused_for"].items()]
    lines += [f"  {problem}" for problem in problems[:_LISTED_PROBLEMS]]
    if len(problems) > _LISTED_PROBLEMS:
        lines.append("  and more, of which --json lists the first 100")
    if report["vouched"]:
        lines.append(f"You vouch for {counted(report['vouched'], 'author')}, who do not become members.")
    if report["adopted"]:
        lines.append(f"Adopted {counted(len(report['adopted']), 'channel')}.")
    if report["dry_run"]:
        lines.append(f"Nothing was changed{f'; {name} would be a new community here' * report['joined']}.")
    elif report["joined"]:
        lines.append(f"This community is new here. Switch to it: buzznode community use {shlex.quote(name)}")
    return "\n".join(lines)


def warn(warnings: list[str]) -> None:
    for warning in dict.fromkeys(warnings):
        say(f"warning: {warning}", err=True)
