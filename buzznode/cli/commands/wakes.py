from typing import Any

import click

from buzznode.cli.base import ListingGroup, json_option
from buzznode.cli.client import call
from buzznode.cli.output import SHORT_ID, show, table

_STATES = ["queued", "running", "answered", "silent", "failed", "held", "refused", "interrupted"]
_ACTIONS = {
    "release": "Let held wakes run. This also continues past the hop limit or a spent budget.",
    "retry": "Run failed, silent or refused wakes again.",
    "resume": "Have the agent take up interrupted turns.",
    "dismiss": "Decide against held, interrupted or queued wakes.",
    "post": "Post what an agent said and did not post.",
}


@click.group("wakes", cls=ListingGroup)
def command() -> None:
    """Mentions and other reasons for a turn. Alone, lists those that are not done."""


def _table(wakes: list[dict[str, Any]]) -> str:
    rows = (
        [w["id"], w["name"], w["state"], (w["event"] or w["source"])[:SHORT_ID], w["reason"]] for w in wakes
    )
    empty = "Nothing is waiting. `buzznode wakes --all` also lists those that failed or ended."
    return table(["wake", "agent", "state", "cause", "reason"], rows, empty=empty)


@command.command("list")
@click.option("--agent")
@click.option("--state", type=click.Choice(_STATES))
@click.option("--all", "recent", is_flag=True, help="The latest, finished ones included.")
@click.option("--limit", type=click.IntRange(1), default=200, show_default=True, metavar="N")
@json_option
def list_(agent: str | None, state: str | None, recent: bool, limit: int) -> None:
    """List wakes with their states and reasons."""
    show(call("wake.list", agent=agent, state=state, recent=recent, limit=limit), _table)


@command.command()
@json_option
def wait() -> None:
    """Wait until the agents have done all that they can without you, then list what is left."""
    show(call("wake.settle", serve=True), _table)


def _add_action(action: str, summary: str) -> None:
    @command.command(action, help=summary)
    @click.argument("wakes", nargs=-1, type=int)
    @click.option("--all", "every", is_flag=True, help="All that wait for you, or have failed.")
    @click.option("--agent", help="With --all, only this agent's.")
    @json_option
    def act(wakes: tuple[int, ...], every: bool, agent: str | None) -> None:
        if bool(wakes) == every:
            raise click.UsageError("give the wakes' numbers, or --all")
        done = call("wake.act", action=action, wakes=wakes or None, agent=agent)
        show(done, lambda ids: f"{action}: {', '.join(map(str, ids)) or 'nothing to do'}")


for _action, _summary in _ACTIONS.items():
    _add_action(_action, _summary)
