"""Prints docs/cli.md from the commands' own help: `python scripts/cli_reference.py > docs/cli.md`."""

import inspect
import re
from collections.abc import Iterator

import click

from buzznode.cli.main import buzznode

INTRODUCTION = """\
# Commands

`scripts/cli_reference.py` writes this page from the commands' own help.

Every command takes `--home DIR` (or `BUZZNODE_HOME`) and `--community NAME`. A channel or member is given by
name, id or npub. Errors go to standard error, with a status other than 0. A command goes through the running
node; when none runs, it opens the home and does the work itself.
"""
SHARED_OPTIONS = ("home", "community", "help", "json")
RANGE = re.compile(r" *\[[\d<=]*x[<>]=\d+\]|; [\d<=]*x[<>]=\d+")


def sections(ctx: click.Context) -> Iterator[str]:
    command = ctx.command
    if ctx.parent:
        yield f"## {command.name}" if ctx.parent.parent is None else ""
        arguments = [piece for piece in command.collect_usage_pieces(ctx) if piece != "[OPTIONS]"]
        arguments += ["[--json]"] * any(parameter.name == "json" for parameter in command.params)
        summary = " ".join(inspect.cleandoc(command.help or "").replace("\b", "").split())
        yield f"**`{' '.join([ctx.command_path, *arguments])}`**\n{summary}"
        own = [p for p in command.params if isinstance(p, click.Option) and p.name not in SHARED_OPTIONS]
        records = filter(None, (option.get_help_record(ctx) for option in own))
        yield "\n".join(f"- `{flags}` {RANGE.sub('', text)}".rstrip() for flags, text in records)
    if isinstance(command, click.Group):
        for name in command.list_commands(ctx):
            if (child := command.get_command(ctx, name)) and not child.hidden:
                yield from sections(click.Context(child, ctx, name))


if __name__ == "__main__":
    print(INTRODUCTION)
    print("\n\n".join(filter(None, sections(click.Context(buzznode, info_name="buzznode")))))
