"""Showing the owner an agent or a pack that comes from elsewhere, and asking before anything is made."""

import shlex
import sys
from collections.abc import Callable
from textwrap import indent
from typing import Any

import click

from buzznode.cli.base import json_option, say, show, table, wants_json
from buzznode.cli.client import call
from buzznode.errors import BuzzError

ACCEPT_QUESTION = "Accept its skills and MCP servers? The servers run with your rights."

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
channel_option = click.option("--channel", multiple=True, help="A channel to join. Default: general.")
_CHOICES = [
    click.option("--type", help="Run it as this type, whatever it names."),
    click.option("--model", help="In place of the one that it names. Empty for the type's default."),
    click.option("--permissions", type=click.Choice(["ask", "trusted"]), help="Default: ask."),
    channel_option,
    yes_option,
    json_option,
]


def choice_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_CHOICES):
        function = option(function)
    return function


def chosen(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def preview(text: str) -> None:
    say(text, err=wants_json())


def confirm(question: str, yes: bool) -> None:
    if not yes:
        if not sys.stdin.isatty():
            raise BuzzError("nothing was changed; add --yes to go ahead")
        click.confirm(question, abort=True, err=True)


def block(text: str) -> str:
    """Marked on every line, so that it cannot pass for the command's own output."""
    return indent(text or "(none)", "  | ", lambda line: True)


def offer_text(offer: dict[str, Any], **more: str) -> str:
    definition = offer["definition"]
    facts = {name: definition[name] for name in ("name", "runtime", "provider", "model", "picture")}
    facts |= {"about": offer["about"], **more, "stays behind": ", ".join(offer["left_behind"])}
    rows = table([], (fact for fact in facts.items() if fact[1]))
    return f"{rows}\ninstructions:\n{block(definition['instructions'])}\n"


def adopt(offers: list[dict[str, Any]], channel: tuple[str, ...], yes: bool, **choices: Any) -> None:
    """Show the offers, ask, and make an agent from each."""
    for offer in offers:
        preview(offer_text(offer))
    arguments: dict[str, Any] = {
        "offers": offers,
        "choices": chosen(choices),
        "channels_to_join": channel or None,
    }
    planned = call("share.import", dry_run=True, **arguments)
    confirm(f"Create {', '.join(settings['name'] for settings in planned)}?", yes)
    made = call("share.import", **arguments)
    show(
        made[0] if len(made) == 1 else made,
        lambda _: "\n".join(f"Created {each['name']} ({each['type']}), {each['npub']}" for each in made),
    )


def pack_text(pack: dict[str, Any]) -> str:
    parts = [f"{pack['name']} {pack['version']} ({pack['id']})\n{pack['description']}".rstrip() + "\n"]
    parts += [f"team instructions:\n{block(pack['instructions'])}\n"] * bool(pack["instructions"])
    for persona in pack["personas"]:
        triggers = persona["triggers"]
        wakes = ["mentions"] * triggers["mentions"] + ["every message"] * triggers["all_messages"]
        wakes += map(repr, triggers["keywords"])
        more = {"subscribes to": ", ".join(persona["channels"]), "wakes on": ", ".join(wakes) or "DMs alone"}
        parts.append(offer_text(persona, **more))
    return "\n".join(filter(None, [*parts, equipment_text(pack), problems_text(pack)])).rstrip()


def equipment_text(pack: dict[str, Any]) -> str:
    users: dict[tuple[str, str], list[str]] = {}
    for persona in pack["personas"]:
        items = [(f"skill {skill['name']}", skill["text"]) for skill in persona["skills"]]
        for server in persona["servers"]:
            words = [*(f"{k}={v}" for k, v in server["env"].items()), server["command"], *server["args"]]
            items.append((f"MCP server {server['name']}", shlex.join(words)))
        for item in items:
            users.setdefault(item, []).append(persona["definition"]["name"])
    parts = [f"{title}, for {', '.join(names)}:\n{block(text)}\n" for (title, text), names in users.items()]
    return "\n".join([*parts, f"its files: {', '.join(pack['files'])}\n"] if parts else [])


def problems_text(pack: dict[str, Any]) -> str:
    return "\n".join(f"{sort}: {each}" for sort in ("error", "warning") for each in pack[f"{sort}s"])


def install_pack(
    path: str | None,
    channel: tuple[str, ...],
    yes: bool,
    accept: bool = False,
    types: dict[str, str] | None = None,
    **choices: Any,
) -> None:
    """Show a pack, ask, and install it. `--yes` alone never accepts its skills and servers."""
    pack = call("pack.inspect", path=path)
    if not pack["errors"]:
        preview(pack_text(pack) + "\n")
    by_persona = {name: chosen(choices) | {"type": kind} for name, kind in (types or {}).items()}
    arguments = {"path": path, "digest": pack["digest"], "channels_to_join": channel or None}
    arguments["choices"] = {"*": chosen(choices)} | by_persona
    plan = call("pack.install", dry_run=True, **arguments)
    preview(_plan_text(plan))
    confirm("Install it?", yes)
    if equipment_text(pack):
        arguments["accept"] = accept or (not yes and click.confirm(ACCEPT_QUESTION, err=True))
    waiting = f"\nIts skills and servers are off until `buzznode pack accept {shlex.quote(pack['id'])}`."
    show(
        call("pack.install", **arguments),
        lambda done: f"Installed. Mention @{done['team']}, or one of its agents." + waiting * done["waiting"],
    )


def _plan_text(plan: dict[str, Any]) -> str:
    rows = [
        ["update" if each["updated"] else "create", f"agent {each['name']}", each["type"], each["model"]]
        for each in plan["agents"]
    ]
    return table([], rows + [["create", f"channel {name}", "", ""] for name in plan["new_channels"]])
