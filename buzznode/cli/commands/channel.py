from typing import Any

import click

from buzznode.cli.arguments import existing_folder
from buzznode.cli.asking import confirm, yes_option
from buzznode.cli.base import Group, json_option
from buzznode.cli.client import call
from buzznode.cli.output import say, show, table

_channel = click.argument("channel")
_ttl = click.option(
    "--ttl", type=click.IntRange(0), metavar="SECONDS", help="Archive it when idle this long."
)


@click.group("channel", cls=Group)
def command() -> None:
    """Channels, DMs and their members."""


def _flags(channel: dict[str, Any]) -> str:
    kind = "solo" if channel["solo"] else channel["type"]
    return " ".join([channel["visibility"], kind, "archived" * channel["archived"]])


@command.command("list")
@json_option
def list_() -> None:
    """List the channels that you can read."""
    show(
        call("channel.list"),
        lambda channels: table(
            ["name", "kind", "members", "id"],
            ([c["name"], _flags(c), c["members"], c["id"]] for c in channels),
        ),
    )


@command.command("show")
@_channel
@json_option
def show_(channel: str) -> None:
    """Print a channel's settings and members."""

    def as_text(found: dict[str, Any]) -> str:
        facts = [
            (name, found[name]) for name in ("name", "id", "about", "topic", "purpose", "ttl") if found[name]
        ]
        members = table(["member", "role"], ([m["name"], m["role"]] for m in found["members"]))
        return f"{table([], [*facts, ('kind', _flags(found))])}\n\n{members}"

    show(call("channel.show", channel=channel), as_text)


@command.command()
@click.argument("name")
@click.option("--private", is_flag=True, help="Only its members can read it.")
@click.option("--type", type=click.Choice(["stream", "forum"]), default="stream")
@click.option("--solo", is_flag=True, help="A private chat with your agents, who answer at the top level.")
@click.option("--about")
@_ttl
@json_option
def create(**settings: Any) -> None:
    """Create a channel, and print its id."""
    show(call("channel.create", **settings), lambda channel: channel["id"])


@command.command()
@click.argument("members", nargs=-1, required=True)
@json_option
def dm(members: tuple[str, ...]) -> None:
    """Open a DM with these members, and print its id."""
    show(call("channel.dm", members=members), lambda channel: channel["id"])


@command.command()
@_channel
@click.option("--name")
@click.option("--about")
@click.option("--topic")
@click.option("--purpose")
@click.option("--visibility", type=click.Choice(["open", "private"]))
@click.option("--join-role", type=click.Choice(["member", "guest"]), help="Guests can only read.")
@_ttl
def edit(**settings: Any) -> None:
    """Change a channel's settings. `--ttl 0` clears its TTL."""
    call("channel.edit", **settings)


@command.command()
@_channel
@click.argument("member")
@click.option("--role", type=click.Choice(["owner", "admin", "member", "bot", "guest"]))
def add(channel: str, member: str, role: str | None) -> None:
    """Add a person or an agent, or change their role."""
    call("channel.add", channel=channel, member=member, role=role)


@command.command()
@_channel
@click.argument("member")
def remove(channel: str, member: str) -> None:
    """Remove a person or an agent."""
    call("channel.remove", channel=channel, member=member)


@command.command()
@_channel
def join(channel: str) -> None:
    """Join an open channel."""
    call("channel.join", channel=channel)


@command.command()
@_channel
def leave(channel: str) -> None:
    """Leave a channel."""
    call("channel.leave", channel=channel)


@command.command()
@_channel
def archive(channel: str) -> None:
    """Make a channel read-only."""
    call("channel.edit", channel=channel, archived=True)


@command.command()
@_channel
def unarchive(channel: str) -> None:
    """Let an archived channel be written to again."""
    call("channel.edit", channel=channel, archived=False)


@command.command()
@_channel
@yes_option
def delete(channel: str, yes: bool) -> None:
    """Delete a channel for everyone."""
    name = call("channel.show", channel=channel)["name"]
    confirm(f"Nobody will be able to read #{name} again. Delete it?", yes)
    call("channel.delete", channel=channel)


@command.command()
@_channel
@click.argument("folder", metavar="DIR", type=existing_folder)
@click.option("--worktree", is_flag=True, help="Give each thread a git worktree, shared by its agents.")
def bind(channel: str, folder: str, worktree: bool) -> None:
    """Have your agents work in this folder when they are in this channel."""
    call("folder.bind", channel=channel, folder=folder, worktree=worktree)


@command.command()
@_channel
def unbind(channel: str) -> None:
    """Send agents back to their own workspaces. Worktrees that hold no work are removed."""
    for path in call("folder.unbind", channel=channel):
        say(f"kept {path}: it holds uncommitted or unmerged work")
