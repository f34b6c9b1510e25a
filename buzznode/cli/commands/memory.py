import click

from buzznode.cli.base import Group, json_option
from buzznode.cli.client import call
from buzznode.cli.output import show, table


@click.group("memory", cls=Group)
def command() -> None:
    """What an agent remembers between conversations."""


@command.command("list")
@click.argument("agent")
@json_option
def list_(agent: str) -> None:
    """List an agent's entries."""
    show(
        call("memory.list", agent=agent),
        lambda entries: table(
            ["entry", "begins"],
            ([entry["slug"], entry["text"][:70]] for entry in entries),
            empty="Its memory is empty.",
        ),
    )


@command.command()
@click.argument("agent")
@click.argument("entry")
@json_option
def read(agent: str, entry: str) -> None:
    """Print an entry."""
    show(call("memory.read", agent=agent, slug=entry), lambda found: found["text"])


@command.command()
@click.argument("agent")
@click.argument("entry")
@click.argument("text")
def write(agent: str, entry: str, text: str) -> None:
    """Create or replace an entry. A change to `core` reaches the agent's next new session."""
    call("memory.write", agent=agent, slug=entry, text=text)


@command.command()
@click.argument("agent")
@click.argument("entry")
def delete(agent: str, entry: str) -> None:
    """Delete an entry."""
    call("memory.delete", agent=agent, slug=entry)
