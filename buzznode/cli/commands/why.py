import click

from buzznode.cli.base import Command, json_option
from buzznode.cli.client import call
from buzznode.cli.messages import wake_text
from buzznode.cli.output import show


@click.command("why", cls=Command)
@click.argument("event")
@json_option
def command(event: str) -> None:
    """Say what became of a message's mentions. The start of its id will do."""
    nobody = "It mentions no agent. @Name counts only for a member of the channel, outside code."
    show(call("wake.why", event=event), lambda wakes: "\n".join(map(wake_text, wakes)) or nobody)
