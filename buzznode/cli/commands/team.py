from typing import Any

import click

from buzznode.cli import offers, packs
from buzznode.cli.arguments import chosen
from buzznode.cli.base import Group, json_option
from buzznode.cli.client import call
from buzznode.cli.output import show, table

_team = click.argument("team")
_instructions = click.option("--instructions", metavar="TEXT", help="For every member's system prompt.")


@click.group("team", cls=Group)
def command() -> None:
    """Teams of your agents. @TEAM in a message mentions them all."""


def _members(team: dict[str, Any]) -> str:
    return ", ".join(member["name"] for member in team["members"])


def _team_text(team: dict[str, Any]) -> str:
    return f"{team['name']}: {_members(team) or 'no members'}\n\n{team['instructions']}".rstrip()


@command.command()
@click.argument("name")
@click.argument("members", metavar="[AGENT]...", nargs=-1)
@_instructions
@json_option
def create(**given: Any) -> None:
    """Create a team."""
    show(call("team.create", **chosen(given)), _team_text)


@command.command()
@click.option("--builder", metavar="TYPE", help="Another type for the builder.")
@click.option("--reviewer", metavar="TYPE", help="Another type for the reviewer.")
@offers.choice_options
def starter(builder: str | None, reviewer: str | None, **options: Any) -> None:
    """Create the ready-made team: a planner, a builder and a reviewer, of the given --type."""
    packs.install_pack(None, types=chosen({"builder": builder, "reviewer": reviewer}), **options)


@command.command()
@_team
@click.option("--name")
@_instructions
@click.option("--add", metavar="AGENT", multiple=True)
@click.option("--remove", metavar="AGENT", multiple=True)
@json_option
def edit(**given: Any) -> None:
    """Change a team. Its members take the change at their next turn."""
    show(call("team.edit", **given), _team_text)


@command.command("list")
@json_option
def list_() -> None:
    """List the community's teams."""
    show(
        call("team.list"),
        lambda teams: table(
            ["team", "owner", "members"],
            ([team["name"], team["owner"], _members(team)] for team in teams),
            empty="No teams yet. `buzznode team starter --type TYPE` makes one.",
        ),
    )


@command.command("show")
@_team
@json_option
def show_(team: str) -> None:
    """Print a team's members and instructions."""
    show(call("team.show", team=team), _team_text)


@command.command()
@_team
def delete(team: str) -> None:
    """Delete a team. Its agents stay."""
    call("team.delete", team=team)
