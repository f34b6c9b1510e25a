from pathlib import Path
from typing import Any

import click

from buzznode.cli.arguments import existing_file, local_path
from buzznode.cli.asking import file_passphrase
from buzznode.cli.base import Group, json_option, selected_home
from buzznode.cli.client import call
from buzznode.cli.output import SHORT_ID, show, table, warn
from buzznode.errors import BuzzError


@click.group("device", cls=Group)
def command() -> None:
    """Be the same person on several machines."""


def _row(device: dict[str, Any]) -> list[str]:
    return [
        device["name"] + " (this one)" * device["here"],
        device["id"][:SHORT_ID],
        ", ".join(device["agents"]),
    ]


@command.command("list")
@json_option
def list_() -> None:
    """List your nodes that this one has heard of, and the agents that each runs."""
    show(call("device.list"), lambda found: table(["name", "id", "agents"], map(_row, found)))


@command.command()
@click.argument("name")
def rename(name: str) -> None:
    """Name this node."""
    call("device.rename", name=name)


@command.command()
@click.argument("file")
@json_option
def link(file: str) -> None:
    """Write your key and all that you may read to one encrypted file, for `device join`."""
    done = call("device.link", path=local_path(file), passphrase=file_passphrase("the link", new=True))
    show(done, "Wrote {path}\nOn the other machine, run `buzznode device join` on it.".format_map)


@command.command()
@click.argument("file", type=existing_file)
@click.option("--name", help="What to call this node. Default: the machine's name.")
@json_option
def join(file: Path, name: str | None) -> None:
    """Create a node from the file that `device link` wrote. Use this in place of `init`."""
    from buzznode.cli import local_node
    from buzznode.node import Setup, open_node
    from buzznode.sync.files.device_link import join_link, read_link
    from buzznode.sync.files.devices import check_device_name

    if name is not None:
        check_device_name(name)
    home = selected_home()
    owner, bundles = read_link(file, file_passphrase("the link", new=False))

    async def create() -> list[Any]:
        async with open_node(home, local_node.unlock_in_terminal, Setup("", owner, founds=False)) as node:
            if node.owner.pubkey != owner.pubkey:
                raise BuzzError(
                    f"{home.path} holds another identity's node; choose another folder with --home"
                )
            return await join_link(node.db, node.communities, bundles, name)

    reports = local_node.run_to_end(home, create)
    show(
        {"home": str(home.path), "owner": owner.pubkey, "communities": [r.community for r in reports]},
        lambda done: f"{done['home']} is now yours too, with {', '.join(done['communities'])}.",
    )
    warn([line for report in reports for line in report.warnings])
