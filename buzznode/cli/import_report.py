"""An import's progress, and its report."""

import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from buzznode.wording import plural

_LISTED_PROBLEMS = 20
_LOG_EVERY = 100_000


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


def joined_line(community: str) -> str:
    return f"This community is new here. Switch to it: buzznode community use {shlex.quote(community)}"


def describe_import(report: dict[str, Any]) -> str:
    name, problems = report["community"], report["problems"]
    counts = ", ".join(f"{report[key]:,} {key}" for key in ("new", "known", "waiting", "refused"))
    lines = [f"{name}: {counts}" + (f"; {plural(report['media'], 'attachment')}" if report["media"] else "")]
    lines += [f"  {count:,} waiting: {reason}" for reason, count in report["waiting_for"].items()]
    lines += [f"  {count:,} refused: {reason}" for reason, count in report["refused_for"].items()]
    lines += [f"  {problem}" for problem in problems[:_LISTED_PROBLEMS]]
    if len(problems) > _LISTED_PROBLEMS:
        lines.append("  and more, of which --json lists the first 100")
    if report["vouched"]:
        lines.append(f"You vouch for {plural(report['vouched'], 'author')}, who do not become members.")
    if report["adopted"]:
        lines.append(f"Adopted {plural(len(report['adopted']), 'channel')}.")
    if report["dry_run"]:
        lines.append(f"Nothing was changed{f'; {name} would be a new community here' * report['joined']}.")
    elif report["joined"]:
        lines.append(joined_line(name))
    return "\n".join(lines)
