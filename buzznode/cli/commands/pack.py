from pathlib import Path
from typing import Any

import click

from buzznode.cli import offers, packs
from buzznode.cli.arguments import local_path
from buzznode.cli.asking import confirm, yes_option
from buzznode.cli.base import Group, json_option
from buzznode.cli.client import call
from buzznode.cli.output import say, show, table
from buzznode.errors import BuzzError

_folder = click.argument("folder", type=local_path)
_pack = click.argument("pack")


@click.group("pack", cls=Group)
def command() -> None:
    """Persona Packs: folders that define a team of agents."""


def _read(folder: str) -> dict[str, Any]:
    """Here, so that checking a pack needs no node."""
    import msgspec

    from buzznode.agents.sharing.packs.contents import read_folder
    from buzznode.agents.sharing.packs.resolution import resolve

    pack: dict[str, Any] = msgspec.to_builtins(resolve(read_folder(Path(folder))))
    return pack


@command.command()
@_folder
@json_option
@click.pass_context
def validate(ctx: click.Context, folder: str) -> None:
    """Check a pack. The status is 0 if it is clean, 1 for errors, and 2 for warnings alone."""
    pack = _read(folder)
    show(
        {sort: pack[sort] for sort in ("errors", "warnings")},
        lambda _: packs.problems_text(pack) or "Valid.",
    )
    ctx.exit(1 if pack["errors"] else 2 if pack["warnings"] else 0)


@command.command()
@_folder
@json_option
def inspect(folder: str) -> None:
    """Print all that each of a pack's agents would get."""
    pack = _read(folder)
    if pack["errors"]:
        raise BuzzError("the pack cannot be read:\n" + "\n".join(pack["errors"]))
    show(pack, packs.pack_text)


@command.command()
@click.argument("path", metavar="FOLDER", type=local_path)
@click.option("--accept", is_flag=True, help="Also accept its skills and MCP servers.")
@offers.choice_options
def install(**given: Any) -> None:
    """Create a pack's agents and their team, or update those that it made before."""
    packs.install_pack(**given)


@command.command("list")
@json_option
def list_() -> None:
    """List the installed packs."""

    def row(each: dict[str, Any]) -> list[str]:
        pack = each["pack"]
        state = "not accepted" if each["waiting"] else "accepted" if packs.equipment_text(pack) else "none"
        return [pack["id"], pack["name"], pack["version"], ", ".join(each["agents"]), state]

    heading = ["id", "name", "version", "agents", "skills and servers"]
    show(call("pack.list"), lambda packs: table(heading, map(row, packs), empty="No packs are installed."))


@command.command()
@_pack
@yes_option
def accept(pack: str, yes: bool) -> None:
    """Show an installed pack's skills and MCP servers, and let its agents use them."""
    found = call("pack.show", pack=pack)
    if not (equipment := packs.equipment_text(found["pack"])):
        raise BuzzError(f"{found['pack']['name']} has no skills or MCP servers")
    say(f"{equipment}They are in {found['folder']}.")
    confirm(packs.ACCEPT_QUESTION, yes)
    call("pack.accept", pack=pack, digest=found["pack"]["digest"])


@command.command()
@_pack
def revoke(pack: str) -> None:
    """Take a pack's skills and servers from its agents, from their next turn."""
    call("pack.revoke", pack=pack)


@command.command()
@_pack
def remove(pack: str) -> None:
    """Remove a pack's files, skills and servers. Its agents and their team stay."""
    call("pack.remove", pack=pack)
