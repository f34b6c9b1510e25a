import json
from pathlib import Path
from typing import Any

import click

from buzznode.cli.arguments import existing_file, read_text
from buzznode.cli.base import ListingGroup, json_option
from buzznode.cli.client import call
from buzznode.cli.output import show, table
from buzznode.errors import BuzzError


@click.group("plugin", cls=ListingGroup)
def command() -> None:
    """Plugins: bundled, in the home's `plugins` folder, or installed. Alone, lists them."""


@command.command("list")
@json_option
def list_() -> None:
    """List the plugins, each with its latest error if it has one."""
    show(
        call("plugin.list"),
        lambda plugins: table(
            ["plugin", "state", "from", "about"],
            (
                [
                    p["name"],
                    p["state"],
                    p["origin"],
                    f"failed in {p['error']}" if p["error"] else p["description"],
                ]
                for p in plugins
            ),
        ),
    )


@command.command()
@click.argument("plugin")
@json_option
def enable(plugin: str) -> None:
    """Switch a plugin on, or load one that is new in the folder."""
    status = call("plugin.enable", plugin=plugin)
    if status["state"] != "on":
        raise BuzzError(f"the plugin {plugin} failed in {status['error']}")
    show(status, lambda _: f"The plugin {plugin} is on.")


@command.command()
@click.argument("plugin")
@json_option
def disable(plugin: str) -> None:
    """Switch a plugin off. Its tasks and sources end, its queued wakes are voided, and its data stays."""
    show(call("plugin.disable", plugin=plugin), lambda _: f"The plugin {plugin} is off.")


def _tab_text(tab: dict[str, Any]) -> str:
    lines = [f"[{tab['title']}]", tab["error"]]
    for name, value in tab["values"].items():
        lines.append(
            f"{name} = {value if isinstance(value, str) else json.dumps(value)}".replace("\n", "\n    ")
        )
    for section in tab["sections"]:
        lines += [f"\n{section['title']}", section["text"]]
        for item in section["items"]:
            lines.append(f"  {item['title']}  {item['status']}".rstrip())
            lines += [
                f"    {label}: {fact}".replace("\n", "\n      ") for label, fact in item["facts"].items()
            ]
    return "\n".join(filter(None, lines))


@command.command("show")
@click.argument("plugin")
@click.option("--agent", help="The tabs that it adds to this agent's settings.")
@json_option
def show_(plugin: str, agent: str | None) -> None:
    """Print a plugin's tabs and settings."""
    nothing = f"It has no tabs {'for an agent' if agent else 'of its own; try --agent'}."
    show(
        call("plugin.tabs", plugin=plugin, agent=agent),
        lambda tabs: "\n\n".join(map(_tab_text, tabs)) or nothing,
    )


@command.command("set")
@click.argument("plugin")
@click.argument("name")
@click.argument("value", required=False)
@click.option("--file", type=existing_file, help="Holds the value.")
@click.option("--agent", help="Change this agent's setting, not the device's.")
def set_(plugin: str, name: str, value: str | None, file: Path | None, agent: str | None) -> None:
    """Change one of a plugin's settings."""
    if (value is None) == (file is None):
        raise click.UsageError("give a VALUE, or --file")
    value = read_text(file) if file else value
    if file and not (value or "").strip():
        raise BuzzError(f"{file} is empty; to clear the setting, give '' as its VALUE")
    call("plugin.configure", plugin=plugin, values={name: value}, agent=agent)


@command.command("call")
@click.argument("plugin")
@click.argument("operation")
@click.argument("arguments", default="{}")
@json_option
def call_(plugin: str, operation: str, arguments: str) -> None:
    """Call one of a plugin's operations. ARGUMENTS is a JSON object."""
    try:
        given = json.loads(arguments)
    except ValueError as error:
        raise BuzzError(f"the arguments are not JSON: {error}") from None
    result = call("plugin.call", plugin=plugin, operation=operation, arguments=given)
    show(
        result, lambda data: data if isinstance(data, str) else json.dumps(data, indent=2, ensure_ascii=False)
    )
