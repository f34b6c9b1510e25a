"""Creating agents, and their settings."""

import shlex
from typing import Any

import click

from buzznode.cli.arguments import (
    chosen,
    command_words,
    existing_file,
    existing_folder,
    local_path,
    read_text,
)
from buzznode.cli.asking import api_key
from buzznode.cli.base import json_option, stacked
from buzznode.cli.client import call
from buzznode.cli.commands.agent.group import agent_argument, command
from buzznode.cli.output import show, table

_settings_options = stacked(
    click.option("--command", metavar="CMD", help="The command that starts it; needed for type acp."),
    click.option("--instructions", metavar="TEXT", help="Its persona."),
    click.option("--about", metavar="TEXT", help="A line for its profile."),
    click.option("--workspace", metavar="DIR", type=existing_folder, help="Default: a folder of its own."),
    click.option("--permissions", type=click.Choice(["ask", "trusted"]), help="Default: ask."),
    click.option("--model", help="Empty for the device's default."),
    click.option("--thinking", metavar="LEVEL", help="One that `buzznode doctor` lists."),
    click.option("--provider", help="For goose."),
    click.option("--base-url", metavar="URL", help="For local: its OpenAI-compatible server."),
    click.option("--ca-file", metavar="FILE", type=local_path, help="For local: that server's CA."),
    click.option("--context", metavar="TOKENS", type=click.IntRange(1), help="For local: the window's size."),
    click.option("--api-key", is_flag=True, help="For local: ask for a key, or read it from standard input."),
    click.option(
        "--option", multiple=True, metavar="KEY=VALUE", help="A setting of `scripted`, or of a plugin's type."
    ),
    click.option("--scope", type=click.Choice(["thread", "channel"]), help="What one conversation covers."),
    click.option(
        "--respond-to",
        type=click.Choice(["owner-only", "allowlist", "anyone", "nobody"]),
        help="Whom it answers. Default: owner-only.",
    ),
    click.option("--rules", metavar="FILE", type=existing_file, help="Subscription rules, as TOML."),
    click.option(
        "--mid-turn",
        type=click.Choice(["steer", "queue", "interrupt", "owner-interrupt"]),
        help="What a message does during a turn. Default: steer.",
    ),
    click.option("--daily-turns", type=click.IntRange(0), metavar="N", help="Default: 300."),
    click.option("--daily-usd", type=click.FloatRange(0), metavar="USD", help="Default: 25."),
    json_option,
)


def _arguments(given: dict[str, Any]) -> dict[str, Any]:
    """The `settings` and `api_key` of an operation, from the options that were given."""
    wants_key, pairs = given.pop("api_key"), given.pop("option")
    settings = chosen(given)
    options = {
        name: str(settings.pop(name))
        for name in ("provider", "base_url", "ca_file", "context")
        if name in settings
    }
    if not all("=" in pair for pair in pairs):
        raise click.UsageError("--option takes KEY=VALUE")
    if options := options | dict(pair.split("=", 1) for pair in pairs):
        settings["options"] = options
    if "command" in settings:
        settings["command"] = command_words(settings["command"])
    if "rules" in settings:
        settings["rules"] = read_text(settings["rules"])
    return {"settings": settings} | ({"api_key": api_key()} if wants_key else {})


def _permissions(agent: dict[str, Any]) -> str:
    is_unsure = agent["permissions"] == "ask" and not agent["enforced"]
    return "ask (not enforced)" if is_unsure else str(agent["permissions"])


def _agent_text(agent: dict[str, Any]) -> str:
    today = agent["today"]
    cost = f"${today['usd']:.2f} known" if today["usd"] or not today["turns"] else "an unknown part"
    facts = agent | {
        "name": agent["display_name"],
        "command": shlex.join(agent["command"]),
        "permissions": _permissions(agent),
        "channels": ", ".join(agent["channels"]),
        "options": " ".join(f"{key}={value}" for key, value in agent["options"].items()),
        "rules": ", ".join(rule["name"] for rule in agent["rules"]),
        "allowlist": ", ".join(agent["allowlist"]),
        "today": f"{today['turns']} of {agent['daily_turns']} turns, {cost} of ${agent['daily_usd']:.2f}",
    }
    names = ["name", "npub", "status", "type", "command", "model", "thinking", "options", "permissions"]
    names += ["workspace", "channels", "scope", "respond_to", "allowlist", "rules", "mid_turn", "today"]
    rows = table([], ((name.replace("_", " "), facts[name]) for name in names if facts[name]))
    return f"{rows}\n\n{agent['instructions']}".rstrip()


@command.command()
@click.argument("name")
@click.option("--type", required=True, help="claude, codex, goose, pi, opencode, local, acp, or a plugin's.")
@click.option("--channel", multiple=True, help="A channel to join. Default: general.")
@_settings_options
def add(channel: tuple[str, ...], **given: Any) -> None:
    """Create an agent, with a key of its own. Its process starts when it is first mentioned."""
    show(call("agent.add", channels_to_join=channel or None, **_arguments(given)), _agent_text)


@command.command()
@agent_argument
@click.option("--name")
@_settings_options
def edit(agent: str, **given: Any) -> None:
    """Change an agent. A conversation takes the change at its next turn."""
    show(call("agent.edit", agent=agent, **_arguments(given)), _agent_text)


@command.command("list")
@json_option
def list_() -> None:
    """List your agents."""
    show(
        call("agent.list"),
        lambda agents: table(
            ["name", "type", "status", "permissions", "channels"],
            (
                [a["display_name"], a["type"], a["status"], _permissions(a), ", ".join(a["channels"])]
                for a in agents
            ),
            empty="You have no agents yet. `buzznode doctor` shows which this machine can run.",
        ),
    )


@command.command("show")
@agent_argument
@json_option
def show_(agent: str) -> None:
    """Print an agent's settings."""
    show(call("agent.show", agent=agent), _agent_text)


@command.command()
@agent_argument
@click.argument("member")
@click.option("--revoke", is_flag=True, help="Hold their mentions for you again.")
def allow(agent: str, member: str, revoke: bool) -> None:
    """Let another member address an agent."""
    call("agent.allow", agent=agent, member=member, allowed=not revoke)
