"""The `buzznode` command. Each module of `commands/` holds one command, imported only when it is used."""

import gc
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from importlib import import_module
from io import TextIOWrapper
from typing import NoReturn

import click

from buzznode import __version__
from buzznode.cli import commands
from buzznode.cli.base import Group
from buzznode.cli.output import say
from buzznode.errors import BuzzError, cause_of


class _Commands(Mapping[str, click.Command]):
    def __init__(self) -> None:
        self._names = [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, name: str) -> click.Command:
        if name not in self._names:
            raise KeyError(name)
        command: click.Command = import_module(f"{commands.__name__}.{name}").command
        return command


@click.group(
    "buzznode",
    cls=Group,
    commands=_Commands(),
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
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
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            # On Windows a pipe or a file would get a code page that lacks most characters.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        buzznode(prog_name="buzznode")
    except BuzzError as error:
        _fail(str(error))
    except OSError as error:  # of a folder that was named, the working one, or standard output
        sys.stdout = None  # or Python would try to flush it again
        _fail(": ".join(map(str, filter(None, [error.filename, cause_of(error)]))))


def _fail(message: str) -> NoReturn:
    say(f"error: {message}", err=True)
    sys.exit(1)
