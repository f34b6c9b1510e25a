import click

from buzznode.cli.base import Command, json_option, wants_json
from buzznode.cli.client import call
from buzznode.cli.messages import show_messages
from buzznode.cli.output import say


@click.command("search", cls=Command)
@click.argument("text", nargs=-1, required=True)
@click.option("--channel")
@click.option("--author", metavar="MEMBER")
@click.option("--limit", type=click.IntRange(1, 1000), default=20, show_default=True, metavar="N")
@json_option
def command(text: tuple[str, ...], channel: str | None, author: str | None, limit: int) -> None:
    """Find messages with all of these words and "quoted phrases", best first."""
    found = call("message.search", text=" ".join(text), channel=channel, author=author, limit=limit)
    show_messages(found, with_channel=True)
    if not found and not wants_json():
        say("Nothing found.", err=True)
