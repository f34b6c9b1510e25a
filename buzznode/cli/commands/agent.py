import json
import shlex
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from buzznode.cli import agent_life
from buzznode.cli.base import Group, command_words, json_option, local_path, show, table
from buzznode.cli.client import call
from buzznode.errors import BuzzError

_agent = click.argument("agent", metavar="NAME")
_text_file = click.Path(exists=True, dir_okay=False, path_type=Path)
_SETTINGS = [
    click.option("--command", metavar="CMD", help="The command that starts it; needed for type acp."),
    click.option("--instructions", metavar="TEXT", help="Its persona."),
    click.option("--about", metavar="TEXT", help="A line for its profile."),
    click.option("--workspace", metavar="DIR", type=local_path, help="Default: a folder of its own."),
    click.option("--permissions", type=click.Choice(["ask", "trusted"]), help="Default: ask."),
    click.option("--model", help="Empty for the device's default."),
    click.option("--thinking", metavar="LEVEL"),
    click.option("--provider", help="For goose."),
    click.option("--base-url", metavar="URL", help="For local: its OpenAI-compatible server."),
    click.option("--ca-file", metavar="FILE", type=local_path, help="For local: that server's CA."),
    click.option("--context", metavar="TOKENS", type=click.IntRange(1), help="For local: the window's size."),
    click.option("--api-key", is_flag=True, help="For local: ask for a key, or read it from standard input."),
    click.option("--option", multiple=True, metavar="KEY=VALUE", help="A setting of a plugin's type."),
    click.option("--scope", type=click.Choice(["thread", "channel"]), help="What one conversation covers."),
    click.option("--respond-to", type=click.Choice(["owner-only", "allowlist", "anyone", "nobody"])),
    click.option("--rules", metavar="FILE", type=_text_file, help="Subscription rules, as TOML."),
    click.option("--mid-turn", type=click.Choice(["steer", "queue", "interrupt", "owner-interrupt"])),
    click.option("--daily-turns", type=click.IntRange(0), metavar="N", help="Default: 300."),
    click.option("--daily-usd", type=click.FloatRange(0), metavar="USD", help="Default: 25."),
    json_option,
]


@click.group("agent", cls=Group)
def command() -> None:
    """Your agents."""


def _settings_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_SETTINGS):
        function = option(function)
    return function


def _arguments(given: dict[str, Any]) -> dict[str, Any]:
    """The `settings` and `api_key` of an operation, from the options that were given."""
    wants_key, pairs = given.pop("api_key"), given.pop("option")
    settings = {name: value for name, value in given.items() if value is not None}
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
        try:
            settings["rules"] = settings["rules"].read_text(encoding="utf-8-sig")
        except UnicodeError:
            raise BuzzError(f"{settings['rules']} is not UTF-8 text; save it as UTF-8") from None
    if not wants_key:
        return {"settings": settings}
    key = click.prompt("API key", hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.read()
    return {"settings": settings, "api_key": key.strip()}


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
    names = [
        "name",
        "npub",
        "status",
        "type",
        "command",
        "model",
        "thinking",
        "options",
        "permissions",
        "workspace",
    ]
    names += ["channels", "scope", "respond_to", "allowlist", "rules", "mid_turn", "today"]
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
@_agent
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
@_agent
@json_option
def show_(agent: str) -> None:
    """Print an agent's settings."""
    show(call("agent.show", agent=agent), _agent_text)


@command.command()
@_agent
def start(agent: str) -> None:
    """Let a stopped agent run, beginning with the mentions that it missed."""
    call("agent.edit", agent=agent, settings={"stopped": False})


@command.command()
@_agent
def stop(agent: str) -> None:
    """End an agent's processes. Mentions wait until it is started."""
    call("agent.edit", agent=agent, settings={"stopped": True})


@command.command()
@_agent
@click.argument("member")
@click.option("--revoke", is_flag=True, help="Hold their mentions for you again.")
def allow(agent: str, member: str, revoke: bool) -> None:
    """Let another member address an agent."""
    call("agent.allow", agent=agent, member=member, allowed=not revoke)


@command.command()
@_agent
@click.option("--to", metavar="DEVICE", help="Default: this node.")
def move(agent: str, to: str | None) -> None:
    """Change which of your nodes runs an agent."""
    show(call("device.move_agent", agent=agent, to=to), lambda news: news if isinstance(news, str) else "")


def _add_control(action: str, summary: str) -> None:
    @command.command(action, help=summary)
    @_agent
    @click.argument("channel", required=False)
    @click.option("--thread", metavar="ID", help="Any message of the thread.")
    def control(agent: str, channel: str | None, thread: str | None) -> None:
        call("agent.control", agent=agent, action=action, channel=channel, thread=thread)


_add_control("interrupt", "Stop an agent's running turns: all of them, a channel's or a thread's.")
_add_control("compact", "Have an agent shorten its context in one conversation.")
_add_control("new", "Start one conversation afresh, from its recent messages.")


@command.command()
@_agent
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
    else:
        show(call("agent.transcript", turn=turn), lambda found: "\n\n".join(map(_item_text, found["items"])))


def _turn_row(turn: dict[str, Any]) -> list[object]:
    started = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(turn["started_at"]))
    return [turn["id"], started, turn["stop_reason"] or "-", turn["model"] or "-", turn["doing"][:60]]


def _item_text(item: dict[str, Any]) -> str:
    kind = item.pop("type")
    return f"[{kind}] {item['text'] if 'text' in item else json.dumps(item, ensure_ascii=False)}"


@command.command()
@click.argument("type")
@click.option(
    "--archive", metavar="FILE", type=local_path, help="Install from this archive, with no network."
)
def setup(type: str, archive: str | None) -> None:
    """Install the tested ACP adapter of a type into the node's home."""
    click.echo(f"Installed {call('node.setup', type=type, archive=archive)}")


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


agent_life.add_commands(command)
