from datetime import date, datetime, time
from typing import Any

import click

from buzznode.cli.arguments import chosen
from buzznode.cli.base import Command, json_option, wants_json
from buzznode.cli.client import call
from buzznode.cli.output import local_time, say, show

#: A live event is dated within this of its arrival, so a wider gap is worth showing.
_LATE_SECONDS = 900


def _moment(ctx: click.Context, option: click.Parameter, text: str | None) -> int | None:
    """A day with no time is taken whole."""
    if text is None:
        return None
    try:
        try:
            day = date.fromisoformat(text)
            moment = datetime.combine(day, time.max if option.name == "until" else time.min)
        except ValueError:
            moment = datetime.fromisoformat(text)
        return int(moment.timestamp())
    except (ValueError, OverflowError, OSError):
        raise click.BadParameter("write it as 2027-01-31 or 2027-01-31T14:30") from None


def _line(act: dict[str, Any]) -> str:
    notes = [] if act["state"] == "shown" else [act["state"]]
    if abs(act["received_at"] - act["created_at"]) > _LATE_SECONDS:
        notes.append(f"arrived {local_time(act['received_at'], seconds=True)}")
    place = "#" + " ".join(act["channel_name"].split()) if act["channel"] else ""
    cells = [
        local_time(act["created_at"], seconds=True),
        act["id"][:12],
        f"{act['action']:14}",
        place,
        act["detail"],
    ]
    return "  ".join(filter(None, [*cells, f"({', '.join(notes)})" if notes else ""])).rstrip()


@click.command("audit", cls=Command)
@click.argument("member")
@click.option("--since", metavar="DATE", callback=_moment, help="From this local day or time.")
@click.option("--until", metavar="DATE", callback=_moment, help="Up to and including this one.")
@json_option
def command(member: str, since: int | None, until: int | None) -> None:
    """List what a person or an agent did.

    Deleted events are listed without their text. Channels that you cannot read are left out.
    """
    if since is not None and until is not None and since > until:
        raise click.UsageError("--since is later than --until")
    listed = 0

    def print_act(act: dict[str, Any]) -> None:
        nonlocal listed
        listed += 1
        show(act, _line)

    call("audit.member", on_item=print_act, member=member, **chosen({"since": since, "until": until}))
    if not listed and not wants_json():
        say("Nothing found.")
