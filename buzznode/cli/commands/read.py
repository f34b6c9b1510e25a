from contextlib import nullcontext, suppress
from typing import Any

import click

from buzznode.cli.base import Command, json_option
from buzznode.cli.client import call, require_running_node
from buzznode.cli.messages import show_messages


@click.command("read", cls=Command)
@click.argument("channel")
@click.option("--thread", metavar="ID", help="Only the thread of this message.")
@click.option("--limit", type=click.IntRange(1, 100_000), default=50, show_default=True, metavar="N")
@click.option("--follow", is_flag=True, help="Keep printing new messages.")
@json_option
def command(channel: str, thread: str | None, limit: int, follow: bool) -> None:
    """Print a channel's latest messages, oldest first. --json gives one signed event a line."""
    if follow:
        require_running_node()
    arguments: dict[str, Any] = {"channel": channel, "thread": thread, "limit": limit, "follow": follow}
    with suppress(KeyboardInterrupt) if follow else nullcontext():
        call("message.read", on_item=lambda page: show_messages(page["messages"]), **arguments)
