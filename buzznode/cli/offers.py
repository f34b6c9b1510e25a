"""Showing the owner an agent that comes from elsewhere, and asking before anything is made."""

from typing import Any

import click

from buzznode.cli.arguments import chosen
from buzznode.cli.asking import confirm, yes_option
from buzznode.cli.base import json_option, stacked
from buzznode.cli.client import call
from buzznode.cli.output import aside, block, show, table

channel_option = click.option("--channel", multiple=True, help="A channel to join. Default: general.")
choice_options = stacked(
    click.option("--type", help="Run it as this type, whatever it names."),
    click.option("--model", help="In place of the one that it names. Empty for the type's default."),
    click.option("--permissions", type=click.Choice(["ask", "trusted"]), help="Default: ask."),
    channel_option,
    yes_option,
    json_option,
)


def offer_text(offer: dict[str, Any], **more: str) -> str:
    definition = offer["definition"]
    facts = {name: definition[name] for name in ("name", "runtime", "provider", "model", "picture")}
    facts |= {"about": offer["about"], **more, "stays behind": ", ".join(offer["left_behind"])}
    rows = table([], (fact for fact in facts.items() if fact[1]))
    return f"{rows}\ninstructions:\n{block(definition['instructions'])}\n"


def adopt(offers: list[dict[str, Any]], channel: tuple[str, ...], yes: bool, **choices: Any) -> None:
    """Show the offers, ask, and make an agent from each."""
    arguments: dict[str, Any] = {
        "offers": offers,
        "choices": chosen(choices),
        "channels_to_join": channel or None,
    }
    planned = call("share.import", dry_run=True, **arguments)
    for offer in offers:
        aside(offer_text(offer))
    confirm(f"Create {', '.join(settings['name'] for settings in planned)}?", yes)
    made = call("share.import", **arguments)
    show(
        made[0] if len(made) == 1 else made,
        lambda _: "\n".join(f"Created {each['name']} ({each['type']}), {each['npub']}" for each in made),
    )
