import click

from buzznode.cli.arguments import local_path
from buzznode.cli.base import Group
from buzznode.cli.client import call

_agent = click.option("--agent", metavar="NAME", help="That agent's, in place of your own.")


@click.group("picture", cls=Group)
def command() -> None:
    """Your picture in a community, and your agents'."""


@command.command("set")
@click.argument("file", type=local_path)
@_agent
def set_(file: str, agent: str | None) -> None:
    """Use the middle square of a PNG, JPEG, GIF or WebP image."""
    call("picture.set", agent=agent, path=file)


@command.command()
@click.argument("source", metavar="COMMUNITY")
@_agent
def copy(source: str, agent: str | None) -> None:
    """Use the picture from another of your communities."""
    call("picture.copy", agent=agent, source=source)


@command.command()
@_agent
def clear(agent: str | None) -> None:
    """Remove the picture."""
    call("picture.clear", agent=agent)
