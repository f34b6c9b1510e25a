import click

from buzznode.cli.base import Group, json_option
from buzznode.cli.client import call
from buzznode.cli.output import show, table


@click.group("member", cls=Group)
def command() -> None:
    """Who belongs to the community."""


@command.command("list")
@json_option
def list_() -> None:
    """List the members and their agents."""
    show(
        call("member.list"),
        lambda members: table(
            ["name", "role", "npub"],
            ([m["name"], m["role"] + (" (archived)" if m["archived"] else ""), m["npub"]] for m in members),
        ),
    )


@command.command()
@click.argument("npub")
@click.option("--role", type=click.Choice(["member", "admin"]), help="Also changes a member's role.")
@click.option("--allow", multiple=True, metavar="AGENT", help="Let them address this agent of yours.")
def add(npub: str, role: str | None, allow: tuple[str, ...]) -> None:
    """Add someone by their npub or hex key."""
    agents = [call("agent.show", agent=agent)["pubkey"] for agent in allow]  # so that a typo adds nobody
    pubkey = call("member.add", member=npub, role=role)
    for agent in agents:
        call("agent.allow", agent=agent, member=pubkey)


@command.command()
@click.argument("member")
def remove(member: str) -> None:
    """Remove a member, and with them their agents. What they wrote stays."""
    call("member.remove", member=member)


@command.command()
@click.argument("member")
@click.option("--undo", is_flag=True, help="Offer them again.")
def archive(member: str, undo: bool) -> None:
    """Hide a retired identity from pickers."""
    call("member.archive", member=member, archived=not undo)


@command.command()
@click.argument("name")
def rename(name: str) -> None:
    """Change your own displayed name."""
    call("member.rename", name=name)
