import sys
from contextlib import suppress

import click

from buzznode.cli.base import Command, json_option
from buzznode.cli.client import call
from buzznode.cli.output import show
from buzznode.cli.peers import outcome_line, state_line


@click.command("sync", cls=Command)
@click.argument("peer", required=False)
@click.option("--once", is_flag=True, help="Catch up and exit, with status 1 if a peer could not be reached.")
@json_option
def command(peer: str | None, once: bool) -> None:
    """Sync with every peer, or one, and show their states until Ctrl-C. A running node syncs by itself."""
    if not once:
        with suppress(KeyboardInterrupt, click.Abort):
            call("sync.follow", peer=peer, serve=True, on_item=lambda item: show(item, state_line))
        return
    results = call("sync.once", peer=peer)
    show(results, lambda peers: "\n".join(map(outcome_line, peers)) or "No peers.")
    if any(result["in_step"] is False for result in results):
        sys.exit(1)
