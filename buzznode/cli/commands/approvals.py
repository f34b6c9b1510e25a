from typing import Any

import click

from buzznode.cli.base import ListingGroup, json_option
from buzznode.cli.client import call
from buzznode.cli.output import say, show, table


@click.group("approvals", cls=ListingGroup)
def command() -> None:
    """What agents have asked leave to do. Alone, lists the requests that wait for you."""


def _request_text(request: dict[str, Any]) -> str:
    late = " (timed out; allowing it resumes the work)" * (request["state"] == "expired")
    exact = request["command"] or "\n".join([request["title"], *request["paths"], request["detail"]])
    folder = request["cwd"] or request["folder"]
    heading = f"{request['id']}  {request['name']} asks ({request['kind']}) in {folder}"
    if request["watch"]:
        heading += f", to keep running as the watch {request['watch']}"
    return "\n".join([heading + late, *(f"    {line}" for line in exact.splitlines())])


@command.command("list")
@json_option
def list_() -> None:
    """List the requests, each with its exact command or change."""
    show(
        call("approval.list"), lambda waiting: "\n".join(map(_request_text, waiting)) or "Nothing is waiting."
    )


@command.command()
@click.argument("requests", nargs=-1, type=int, required=True)
@click.option(
    "--always", is_flag=True, help="Also allow this command, with any further arguments, from now on."
)
@click.option("--prefix", metavar="WORDS", help="As --always, for any command that begins with these words.")
def allow(requests: tuple[int, ...], always: bool, prefix: str | None) -> None:
    """Approve requests."""
    for request in requests:
        rule = prefix or ("" if always else None)
        if call("approval.decide", approval=request, allow=True, always=rule) == "granted":
            say(
                f"The turn of request {request} had moved on. It is allowed once if the agent now asks again."
            )


@command.command()
@click.argument("requests", nargs=-1, type=int, required=True)
def deny(requests: tuple[int, ...]) -> None:
    """Refuse requests."""
    for request in requests:
        call("approval.decide", approval=request, allow=False)


@command.command()
@json_option
def rules() -> None:
    """List what is allowed always."""
    show(
        call("approval.rules"),
        lambda saved: table(
            ["rule", "agent", "command", "folder"],
            ([rule["id"], rule["name"], rule["prefix"], rule["folder"]] for rule in saved),
            empty="Nothing is allowed always.",
        ),
    )


@command.command()
@click.argument("rule", type=int)
def revoke(rule: int) -> None:
    """Remove a rule."""
    call("approval.revoke", rule=rule)
