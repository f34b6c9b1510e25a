"""Showing the owner a Persona Pack, and asking before it is installed."""

import shlex
from typing import Any

import click

from buzznode.cli.arguments import chosen
from buzznode.cli.asking import confirm
from buzznode.cli.client import call
from buzznode.cli.offers import offer_text
from buzznode.cli.output import aside, block, show, table

ACCEPT_QUESTION = "Accept its skills and MCP servers? The servers run with your rights."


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
    by_persona = {name: chosen(choices) | {"type": kind} for name, kind in (types or {}).items()}
    arguments = {"path": path, "digest": pack["digest"], "channels_to_join": channel or None}
    arguments["choices"] = {"*": chosen(choices)} | by_persona
    plan = call("pack.install", dry_run=True, **arguments)
    aside(f"{pack_text(pack)}\n\n{_plan_text(plan)}")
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
