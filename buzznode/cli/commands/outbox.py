from typing import Any

import click

from buzznode.cli.base import ListingGroup, json_option
from buzznode.cli.client import call
from buzznode.cli.output import SHORT_ID, show

_all_refused = click.option("--all", "every", is_flag=True, help="Everything that was refused.")


@click.group("outbox", cls=ListingGroup)
def command() -> None:
    """What a hosted community's relay has not taken yet. Alone, lists it."""


@command.command("list")
@json_option
def list_() -> None:
    """List what waits or was refused, with its text and the reason."""
    show(call("outbox.list"), _as_text)


@command.command()
@click.argument("event", metavar="[ID]", required=False)
@_all_refused
@json_option
def retry(event: str | None, every: bool) -> None:
    """Offer a refused event to the relay again."""
    show(call("outbox.retry", event=_one_or_all(event, every)), lambda count: f"{count} waiting again.")


@command.command()
@click.argument("event", metavar="[ID]", required=False)
@_all_refused
@json_option
def discard(event: str | None, every: bool) -> None:
    """Take an unsent event back, and erase its text."""
    show(call("outbox.discard", event=_one_or_all(event, every)), lambda count: f"{count} discarded.")


def _one_or_all(event: str | None, every: bool) -> str | None:
    if (event is not None) == every:
        raise click.UsageError("give an id from `buzznode outbox`, or --all")
    return event


def _as_text(parcels: list[dict[str, Any]]) -> str:
    lines = []
    for parcel in parcels:
        place = f" in #{parcel['channel']}" if parcel["channel"] else ""
        verdict = ": ".join(filter(None, [parcel["state"], parcel["reason"]]))
        heading = f"{parcel['id'][:SHORT_ID]}  {parcel['what']} by {parcel['author']}{place}  {verdict}"
        lines += [heading.replace("\n", " "), *(f"    {line}" for line in parcel["text"].splitlines())]
    return "\n".join(lines) or "The relay has everything."
