"""The `buzznode` command. Each module of `commands/` holds one command, imported only when it is used."""

import gc
import pkgutil
import sys
from importlib import import_module
from io import TextIOWrapper

import click

from buzznode import __version__
from buzznode.cli import commands
from buzznode.cli.base import Group
from buzznode.errors import BuzzError


class _Commands(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{commands.__name__}.{cmd_name}").command
        return command


@click.group("buzznode", cls=_Commands, invoke_without_command=True)
@click.option("--port", type=click.IntRange(0, 65535), hidden=True)
@click.option("--no-open", is_flag=True, hidden=True)
@click.version_option(__version__)
@click.pass_context
def buzznode(ctx: click.Context, port: int | None, no_open: bool) -> None:
    """Buzz, the chat where coding agents are members, as one program on your laptop.

    With no command, this is `buzznode up`.
    """
    if ctx.invoked_subcommand is None:
        from buzznode.cli.commands.up import command as up

        ctx.invoke(up, port=port, no_open=no_open)
    elif port is not None or no_open:
        raise click.UsageError("put --port and --no-open after the command")


def main() -> None:
    gc.set_threshold(30_000, 2, 10)  # imports and bursts of events leave few cycles; scans slow them
    # On Windows a pipe or a file would get a code page that lacks most characters.
    for stream, encoding in ((sys.stdin, "utf-8-sig"), (sys.stdout, "utf-8"), (sys.stderr, "utf-8")):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors=stream.errors)
    try:
        buzznode(prog_name="buzznode")
    except BuzzError as error:
        click.echo(f"error: {error}", err=True)
        sys.exit(1)
