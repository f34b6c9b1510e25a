from typing import Any

import click

from buzznode.cli.asking import api_key
from buzznode.cli.base import ListingGroup, json_option
from buzznode.cli.client import call
from buzznode.cli.output import local_time, say, show, table

_WATCH_ACTIONS = {
    "pause": "Stop a watch, and void its queued wakes.",
    "resume": "Turn a watch on from now, or run its source again.",
    "ring": "Have a timer's next occurrence now.",
    "remove": "Remove a watch.",
}


@click.group("attention", cls=ListingGroup)
def command() -> None:
    """Watches and timers by which agents wake on their own. Alone, lists them."""


@command.command()
@click.argument("agent")
def on(agent: str) -> None:
    """Let an agent keep and run watches on this device."""
    call("attention.switch", agent=agent, on=True)
    say(f"Attention is on for {agent}.")
    for offer in call("attention.list", agent=agent)[0]["offers"]:
        say(f"Retry its call of {local_time(offer['at'])}: buzznode attention accept {offer['id']}")


@command.command()
@click.argument("agent")
def off(agent: str) -> None:
    """Stop all of an agent's watches, and keep them."""
    call("attention.switch", agent=agent, on=False)
    say(f"Attention is off for {agent}.")


def _agent_text(agent: dict[str, Any]) -> str:
    lines = [f"{agent['name']}: Attention is {'on' if agent['on'] else 'off'}"]
    for interest in agent["interests"]:
        lines.append(f"  {interest['id']}: {' '.join(interest['instructions'].split())[:100]}")
        for watch in interest["watches"]:
            due = (
                f"; next due {local_time(watch['next_due'])}"
                if watch.get("next_due") and watch["enabled"]
                else ""
            )
            facts = f"{watch['id']} ({watch['status']}): {watch['trigger']}; to {watch['destination']}{due}"
            lines += [
                " " * 4 + " ".join(facts.split()),
                *(" " * 6 + line for line in watch["problem"].splitlines()),
            ]
    for watch, why in agent["damaged"].items():
        lines.append(f"  The watch {watch} is damaged, and does not run ({why}). Remove it.")
    for offer in agent["offers"]:
        lines.append(
            f"  Refused {local_time(offer['at'])}. Enable and retry: buzznode attention accept {offer['id']}"
        )
    return "\n".join(lines)


@command.command("list")
@click.argument("agent", required=False)
@json_option
def list_(agent: str | None) -> None:
    """List Interests and their watches, and the calls that were refused while Attention was off."""
    show(
        call("attention.list", agent=agent),
        lambda agents: "\n".join(map(_agent_text, agents)) or "You have no agents.",
    )


@command.command()
@click.argument("agent")
@click.argument("watch", required=False)
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True, metavar="N")
@json_option
def history(agent: str, watch: str | None, limit: int) -> None:
    """List the latest wakes of an agent's watches, newest first."""
    show(
        call("attention.history", agent=agent, watch=watch, limit=limit),
        lambda wakes: table(
            ["wake", "when", "watch", "state", "for", "reason"],
            (
                [w["id"], local_time(w["at"]), w["watch"], w["state"], w["summary"][:50], w["reason"]]
                for w in wakes
            ),
            empty="No watch has woken it.",
        ),
    )


def _add_action(action: str, summary: str) -> None:
    @command.command(action, help=summary)
    @click.argument("agent")
    @click.argument("watch")
    def act(agent: str, watch: str) -> None:
        call(f"attention.{action}", agent=agent, watch=watch)


for _action, _summary in _WATCH_ACTIONS.items():
    _add_action(_action, _summary)


@command.command("remove-interest")
@click.argument("agent")
@click.argument("interest")
def remove_interest(agent: str, interest: str) -> None:
    """Remove an Interest that has no watches."""
    call("attention.remove_interest", agent=agent, interest=interest)


@command.command()
@click.argument("offer", type=int)
def accept(offer: int) -> None:
    """Enable and retry: switch Attention on, and have the agent make its refused call again."""
    call("attention.accept", offer=offer)


@command.command()
@click.argument("offer", type=int)
def dismiss(offer: int) -> None:
    """Decline an offer to enable and retry."""
    call("attention.dismiss", offer=offer)


@command.command()
@click.option("--url", help="An OpenAI-compatible server. It is sent what classified watches see.")
@click.option("--model", default="")
@click.option("--api-key", "asks_key", is_flag=True, help="Ask for the server's key, or read it from stdin.")
@click.option("--off", "is_off", is_flag=True, help="Use none, so that everything passes unchecked.")
@json_option
def classifier(url: str | None, model: str, asks_key: bool, is_off: bool) -> None:
    """Show or set the model that answers watches' classifier questions."""
    key = api_key() if asks_key else ""
    show(
        call("attention.classifier", url="" if is_off else url, model=model, api_key=key),
        lambda now: (
            f"{now['model']} at {now['url']}" + f"\nIts last call failed: {now['error']}" * bool(now["error"])
            if now["url"]
            else "There is no classifier, so everything passes unchecked."
        ),
    )
