import json
from typing import Any

import click

from buzznode.cli.arguments import chosen, command_words
from buzznode.cli.asking import confirm, yes_option
from buzznode.cli.base import ListingGroup, json_option
from buzznode.cli.client import call
from buzznode.cli.output import say, show


@click.group("drafts", cls=ListingGroup)
def command() -> None:
    """Agents, and changes to agents, that your agents propose. Alone, lists them."""


def _draft_text(draft: dict[str, Any]) -> str:
    lines = [f"{draft['id']}  {draft['by']} proposes to {draft['action']} {draft['agent']}"]
    for change in draft["changes"]:
        field, before, after = change["field"], change["before"], change["after"]
        if field == "instructions":
            # Every line is marked, so that none can pass for a line of ours.
            lines += ["    instructions:", *(f"      - {line}" for line in (before or "").splitlines())]
            lines += [f"      + {line}" for line in after.splitlines()]
        else:
            values = (json.dumps(value, ensure_ascii=False) for value in (before, after) if value is not None)
            lines.append(f"    {field}: {' -> '.join(values)}")
    lines += ["    picture: a new one, which the web UI shows"] * bool(draft["picture"])
    lines += [f"    Note: {warning}" for warning in draft["warnings"]]
    lines += [f"    Cannot be accepted as it is: {draft['problem']}"] * bool(draft["problem"])
    return "\n".join(lines)


@command.command("list")
@json_option
def list_() -> None:
    """List the drafts, each with all that it would change."""
    show(call("draft.list"), lambda waiting: "\n".join(map(_draft_text, waiting)) or "No draft is waiting.")


@command.command()
@click.argument("draft", type=int)
@click.option("--name", help="In place of the proposed name.")
@click.option("--permissions", type=click.Choice(["ask", "trusted"]), help="A draft never changes these.")
@click.option("--command", "program", metavar="CMD", help="What starts an agent of type acp.")
@yes_option
def accept(draft: int, name: str | None, permissions: str | None, program: str | None, yes: bool) -> None:
    """Show a draft, then apply it."""
    settings = chosen(
        {"name": name, "permissions": permissions, "command": program and command_words(program)}
    )
    shown = call("draft.show", draft=draft)
    say(_draft_text(shown))
    confirm("Accept it?", yes)
    agent = call("draft.accept", draft=draft, review=shown["review"], settings=settings)
    if shown["action"] == "create":
        say(f"Created {agent['name']}. Add it to a channel with `buzznode channel add`.")
    else:
        say(f"Changed {agent['name']}.")


@command.command()
@click.argument("drafts", nargs=-1, type=int, required=True)
def reject(drafts: tuple[int, ...]) -> None:
    """Discard drafts."""
    for draft in drafts:
        call("draft.reject", draft=draft)
