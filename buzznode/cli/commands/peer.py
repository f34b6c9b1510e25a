from typing import Any

import click

from buzznode.cli.arguments import local_path
from buzznode.cli.base import Group, json_option, wants_json
from buzznode.cli.client import call
from buzznode.cli.import_report import joined_line
from buzznode.cli.output import local_time, say, show, table
from buzznode.cli.peers import incoming_rows, label, notes


@click.group("peer", cls=Group)
def command() -> None:
    """The nodes and relays that this node syncs with. Give a PEER by its number or address."""


@command.command()
@click.argument("url")
@click.option("--mailbox", is_flag=True, help="Use URL as a sealed mailbox, without checking it first.")
@click.option("--plain", multiple=True, metavar="CHANNEL", help="Mirror this open channel, unencrypted.")
@click.option("--hosted", is_flag=True, help="Take URL for a hosted Buzz, whatever it says of itself.")
@click.option("--accept-terms", is_flag=True, help="Accept a hosted Buzz's terms.")
@click.option("--confirm-age", is_flag=True, help="Confirm that you meet a hosted Buzz's age limit.")
@json_option
def add(**arguments: Any) -> None:
    """Add an invite link, another node, a hosted Buzz, or any Nostr relay as a sealed mailbox."""
    show(call("peer.add", **arguments), _added)


def _added(peer: dict[str, Any]) -> str:
    lines = [f"Added peer {peer['id']}: {label(peer)}."]
    if peer["joined"]:
        lines.append(joined_line(peer["community"]))
    if peer["problem"]:
        lines.append(f"Its last sync failed: {peer['problem']}")
    if peer["state"] == "stopped":
        lines.append("It syncs while the node runs, or on `buzznode sync --once`.")
    return "\n".join(lines)


@command.command("list")
@json_option
def list_() -> None:
    """List the peers. A backlog is the events that one is not known to have."""
    heading = ["peer", "kind", "address", "community", "state", "backlog", "in step", "notes"]
    show(call("peer.list"), lambda peers: table(heading, map(_row, peers), empty="No peers."))


def _row(peer: dict[str, Any]) -> list[object]:
    when = local_time(peer["synced_at"]) if peer["synced_at"] else "never"
    return [*map(peer.get, ("id", "kind", "address", "community", "state", "backlog")), when, notes(peer)]


@command.command()
@click.argument("peer")
def remove(peer: str) -> None:
    """Stop syncing with a peer. What it has already sent stays."""
    call("peer.remove", peer=peer)


@command.command()
@click.argument("peer", required=False)
def pause(peer: str | None) -> None:
    """Stop dialling a peer, or all of them, until `resume`."""
    call("peer.pause", peer=peer)


@command.command()
@click.argument("peer", required=False)
def resume(peer: str | None) -> None:
    """Undo `pause`."""
    call("peer.pause", peer=peer, paused=False)


@command.command()
@click.argument("npub", required=False)
@click.option("--via", metavar="PEER", help="Invite through this mailbox.")
@json_option
def invite(npub: str | None, via: str | None) -> None:
    """Print a link for `peer add`, and put NPUB on the roster. The link works only for members."""
    made = call("peer.invite", member=npub, via=via)
    show(made, "{link}".format_map)
    if made["local_only"] and not wants_json():
        say("This link works on this machine alone. For others, first run `buzznode peer listen`.", err=True)


@command.command()
@click.argument("host", required=False)
@click.option("--port", type=click.IntRange(1, 65535), metavar="N", help="Default: 2900.")
@click.option("--bind", metavar="ADDRESS", help="Listen on this address alone. Default: all.")
@click.option("--certificate", metavar="FILE", type=local_path, help="Your own certificate chain, in PEM.")
@click.option("--key", metavar="FILE", type=local_path, help="Its private key, if that is in another file.")
@click.option("--off", is_flag=True, help="Go back to loopback alone.")
@json_option
def listen(off: bool, **door: Any) -> None:
    """Let members' machines reach this node's relay over TLS, at HOST (default: this machine's name)."""
    given = {name: value for name, value in door.items() if value}
    if off and given:
        raise click.UsageError("--off takes nothing else")
    if off:
        call("peer.unlisten")
    else:
        show(call("peer.listen", **given), lambda incoming: table([], incoming_rows(incoming)))
