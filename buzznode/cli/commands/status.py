from typing import Any

import click

from buzznode.cli.base import Command, json_option
from buzznode.cli.client import call
from buzznode.cli.output import show, table
from buzznode.cli.peers import incoming_rows, state_line
from buzznode.wording import plural

_WAITING = [("approvals", "request", "approvals"), ("held", "wake", "wakes"), ("drafts", "draft", "drafts")]


@click.command("status", cls=Command)
@json_option
def command() -> None:
    """Say whether the node runs, who you are, and what waits for you."""
    show(call("node.status"), _as_text)


def _as_text(status: dict[str, Any]) -> str:
    size = "not open" if status["events"] is None else plural(status["events"], "event")
    rows = [
        ("node", f"running at {status['url']}" if status["running"] else "not running (buzznode up)"),
        ("home", status["home"]),
        ("you", ", ".join(filter(None, [status["name"], status["npub"]]))),
        ("keys", f"under the {status['protection']}"),
        ("community", f"{status['community']}, {size}, {plural(status['agents'], 'agent')} of yours"),
        ("relay", status["relay"]),
        ("version", f"{status['version']}, SQLite {status['sqlite']}"),
    ]
    rows += [("fault", fault) for fault in (status["fault"] or "").splitlines()]
    rows += [
        ("waiting", f"{plural(status[key], noun)} (buzznode {listing})")
        for key, noun, listing in _WAITING
        if status[key]
    ]
    rows += incoming_rows(status["incoming"])
    rows += [("peer", state_line(peer)) for peer in status["peers"]]
    return table([], rows)
