"""The group that this package's modules add their commands to."""

import click

from buzznode.cli.base import Group

agent_argument = click.argument("agent", metavar="NAME")


@click.group("agent", cls=Group)
def command() -> None:
    """Your agents."""
