"""The programs behind agents: installing one, signing in to it, and its defaults."""

import sys
from typing import Any

import click

from buzznode.cli.arguments import local_path
from buzznode.cli.base import json_option
from buzznode.cli.client import call
from buzznode.cli.commands.agent.group import command
from buzznode.cli.output import say, show, table


@command.command()
@click.argument("type")
@click.option(
    "--archive", metavar="FILE", type=local_path, help="Install from this archive, with no network."
)
def setup(type: str, archive: str | None) -> None:
    """Install the tested ACP adapter of a type into the node's home."""
    if archive is None:
        say("Fetching it with npm, which can take minutes. With no network, use --archive.", err=True)
    say(f"Installed {call('node.setup', type=type, archive=archive)}")
    say(f"Unless you are signed in to it already, run `buzznode agent sign-in {type}`.", err=True)


@command.command("sign-in")
@click.argument("type")
def sign_in(type: str) -> None:
    """Run a type's own sign-in, whether or not its program is on your PATH."""
    import subprocess

    from buzznode.harness.environment import child_environment

    launch = call("sign_in.launch", type=type)
    sys.exit(subprocess.call(launch["command"], env=child_environment() | launch["env"]))


@command.command()
@click.argument("type", required=False)
@click.option("--model", help="For agents of TYPE that name none. Empty clears it.")
@click.option("--thinking", metavar="LEVEL")
@click.option(
    "--hop-limit", type=click.IntRange(1), metavar="N", help="Turns since a person spoke. Default: 24."
)
@json_option
def defaults(**given: Any) -> None:
    """Show or change what holds for all agents on this device."""

    def as_text(device: dict[str, Any]) -> str:
        rows = (
            [key, each["model"] or "-", each["thinking"] or "-"] for key, each in device["defaults"].items()
        )
        return f"Hop limit: {device['hop_limit']}\n{table(['type', 'model', 'thinking'], rows)}".rstrip()

    show(call("agent.device", **given), as_text)
