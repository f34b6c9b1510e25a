from typing import Any

import click

from buzznode.cli.base import Group, json_option
from buzznode.cli.client import call
from buzznode.cli.output import show, table


@click.group("community", cls=Group)
def command() -> None:
    """The communities on this node. Importing a file or taking an invite joins one."""


def _row(community: dict[str, Any]) -> list[object]:
    name = community["name"] + " (default)" * community["default"]
    counts = community["members"], community["channels"]
    return [name, community["role"] or "not a member", *counts, ", ".join(community["agents"])]


@command.command("list")
@json_option
def list_() -> None:
    """List them."""
    show(
        call("community.list"),
        lambda found: table(["name", "role", "members", "channels", "your agents"], map(_row, found)),
    )


@command.command()
@click.argument("name")
@json_option
def create(name: str) -> None:
    """Found a community, with a `general` channel."""
    show(call("community.create", name=name), "Created {name}.".format_map)


@command.command()
@click.argument("name")
@click.argument("new_name")
@json_option
def rename(name: str, new_name: str) -> None:
    """Change what this node calls one."""
    show(call("community.rename", name=new_name, of=name), lambda community: "")


@command.command()
@click.argument("name")
@json_option
def use(name: str) -> None:
    """Make one the default, for commands without --community and for the relay's plain URL."""
    show(call("community.use", name=name), "{name} is now the default.".format_map)
