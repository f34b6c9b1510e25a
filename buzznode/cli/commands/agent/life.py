"""An agent's later life: a new name, type or community, and its end."""

from typing import Any

import click

from buzznode.cli import offers
from buzznode.cli.arguments import chosen, command_words
from buzznode.cli.asking import confirm, yes_option
from buzznode.cli.base import json_option
from buzznode.cli.client import call
from buzznode.cli.commands.agent.group import agent_argument, command
from buzznode.cli.output import aside, say, show

_STEPS = {
    "stopped": "Stopped.",
    "channels": "{community}: out of its channels.",
    "teams": "{community}: out of its teams.",
    "catalog": "{community}: not in the catalog.",
    "archived": "{community}: archived.",
    "record": "{community}: your record of it is deleted.",
    "sessions": "Its sessions are removed.",
    "key": "Its key is erased.",
}


@command.command()
@agent_argument
@click.argument("name", metavar="NEW")
def rename(agent: str, name: str) -> None:
    """Change an agent's name in all its communities. Its key and history stay."""
    call("agent.edit", agent=agent, settings={"name": name})


@command.command()
@agent_argument
@click.argument("type")
@click.option("--command", metavar="CMD", help="Needed for type acp.")
@click.option("--model")
@click.option("--permissions", type=click.Choice(["ask", "trusted"]), help="Default: as before.")
@yes_option
def retype(agent: str, type: str, yes: bool, **given: Any) -> None:
    """Change an agent's type, after showing what carries over."""
    settings = chosen(given) | ({"command": command_words(given["command"])} if given["command"] else {})
    plan = call("life.retype", agent=agent, type=type, settings=settings)
    for title, items in (("Carries over:", plan["carried"]), ("Stays behind:", plan["lost"])):
        say("\n  ".join([title, *items]))
    confirm(f"Change {plan['name']} from {plan['from']} to {type}?", yes)
    call("life.retype", agent=agent, type=type, settings=settings, apply=True)


@command.command()
@agent_argument
@click.option("--undo", is_flag=True, help="Show it and start it again.")
def archive(agent: str, undo: bool) -> None:
    """Stop an agent and hide it from pickers. Nothing is removed."""
    call("life.archive", agent=agent, archived=not undo)


@command.command()
@agent_argument
@offers.channel_option
def join(agent: str, channel: tuple[str, ...]) -> None:
    """Add one of your agents to the community that --community names."""
    joined = call("life.join", agent=agent, channels_to_join=channel or None)
    say(f"{joined['name']} is in {', '.join(joined['communities'])}.")


def _tell(item: dict[str, Any]) -> None:
    if item["step"] in _STEPS:
        aside(_STEPS[item["step"]].format(**item))


@command.command()
@agent_argument
def leave(agent: str) -> None:
    """Take an agent out of one community. It stays in its others."""
    call("life.leave", agent=agent, on_item=_tell)


@command.command()
@agent_argument
@yes_option
@json_option
def delete(agent: str, yes: bool) -> None:
    """Take an agent out of every community, then erase its key. If it is cut short, run it again."""
    found = call("agent.show", agent=agent)
    confirm(f"Delete {found['name']} and erase its key for good?", yes)
    show(
        call("life.delete", agent=found["pubkey"], on_item=_tell),
        lambda gone: f"Its files are still in {gone['workspace']}." if gone["workspace"] else "",
    )


@command.command()
@agent_argument
@yes_option
def forget(agent: str, yes: bool) -> None:
    """Give up on the community that an agent could not leave (--community)."""
    confirm("It may stay listed in that community's channels for good. Forget it there?", yes)
    call("life.forget", agent=agent)
