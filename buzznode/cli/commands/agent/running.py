"""Starting, stopping and moving agents, and what they have done."""

import json
from typing import Any

import click

from buzznode.cli.base import json_option
from buzznode.cli.client import call
from buzznode.cli.commands.agent.group import agent_argument, command
from buzznode.cli.output import local_time, show, table
from buzznode.errors import BuzzError


@command.command()
@agent_argument
def start(agent: str) -> None:
    """Let a stopped agent run, beginning with the mentions that it missed."""
    call("agent.edit", agent=agent, settings={"stopped": False})


@command.command()
@agent_argument
def stop(agent: str) -> None:
    """End an agent's processes. Mentions wait until it is started."""
    call("agent.edit", agent=agent, settings={"stopped": True})


@command.command()
@agent_argument
@click.option("--to", metavar="DEVICE", help="Default: this node.")
def move(agent: str, to: str | None) -> None:
    """Change which of your nodes runs an agent."""
    show(call("device.move_agent", agent=agent, to=to), str)


def _add_control(action: str, summary: str) -> None:
    @command.command(action, help=summary)
    @agent_argument
    @click.argument("channel", required=False)
    @click.option("--thread", metavar="ID", help="Any message of the thread.")
    def control(agent: str, channel: str | None, thread: str | None) -> None:
        call("agent.control", agent=agent, action=action, channel=channel, thread=thread)


_add_control("interrupt", "Stop an agent's running turns: all of them, a channel's or a thread's.")
_add_control("compact", "Have an agent shorten its context in one conversation.")
_add_control("new", "Start one conversation afresh, from its recent messages.")


@command.command()
@agent_argument
@click.argument("turn", type=int, required=False)
@json_option
def activity(agent: str, turn: int | None) -> None:
    """List an agent's latest turns, or print the transcript of one."""
    if turn is None:
        heading = ["turn", "started", "ended by", "model", "last tool"]
        show(
            call("agent.turns", agent=agent),
            lambda turns: table(heading, map(_turn_row, turns), empty="No turns."),
        )
        return
    found = call("agent.transcript", turn=turn)
    if found["turn"]["agent"] != call("agent.show", agent=agent)["pubkey"]:
        raise BuzzError(f"turn {turn} is another agent's")
    show(found, lambda _: "\n\n".join(map(_item_text, found["items"])))


def _turn_row(turn: dict[str, Any]) -> list[object]:
    started = local_time(turn["started_at"], seconds=True)
    return [turn["id"], started, turn["stop_reason"] or "-", turn["model"] or "-", turn["doing"][:60]]


def _item_text(item: dict[str, Any]) -> str:
    kind = item.pop("type")
    return f"[{kind}] {item['text'] if 'text' in item else json.dumps(item, ensure_ascii=False)}"
