from typing import Any

import click

from buzznode.cli import offers
from buzznode.cli.base import Group, json_option
from buzznode.cli.client import call
from buzznode.cli.output import SHORT_ID, say, show, table

_agent = click.argument("agent")
_listing = click.argument("listing", metavar="NAME")


@click.group("catalog", cls=Group)
def command() -> None:
    """The agents that this community's members offer for others to copy."""


def _row(listing: dict[str, Any]) -> list[str]:
    definition = listing["offer"]["definition"]
    by = listing["publisher"] + " (changed since; share it again to update)" * listing["outdated"]
    return [
        listing["id"][:SHORT_ID],
        definition["name"],
        definition["runtime"] or "-",
        definition["model"] or "-",
        by,
    ]


@command.command("list")
@json_option
def list_() -> None:
    """List the catalog."""
    heading = ["id", "name", "type", "model", "by"]
    show(call("catalog.list"), lambda found: table(heading, map(_row, found), empty="The catalog is empty."))


@command.command("show")
@_listing
@json_option
def show_(listing: str) -> None:
    """Print a listing, by its name or id."""
    show(
        call("catalog.show", listing=listing),
        lambda found: offers.offer_text(found["offer"], by=found["publisher"]).rstrip(),
    )


@command.command()
@_listing
@click.option("--name", help="In place of its own.")
@offers.choice_options
def adopt(listing: str, **options: Any) -> None:
    """Make an agent of your own, with a new key, from a listing."""
    offers.adopt([call("catalog.show", listing=listing)["offer"]], **options)


@command.command()
@_agent
def share(agent: str) -> None:
    """List one of your agents, or update its listing. Every member can then read its instructions."""
    say(f"{call('catalog.share', agent=agent)['name']} is in the catalog.")


@command.command()
@_agent
def unshare(agent: str) -> None:
    """Take one of your agents out of the catalog. Copies that others made stay theirs."""
    call("catalog.unshare", agent=agent)
