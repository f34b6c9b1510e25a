from typing import Any

import click

from buzznode.cli.base import Command, json_option
from buzznode.cli.client import call
from buzznode.cli.output import show


@click.command("doctor", cls=Command)
@json_option
def command() -> None:
    """Check which agents this machine can run, and say how to fix the rest. No model is called."""
    show(call("node.doctor", with_faults=True), lambda checks: "\n".join(map(_check_text, checks)))


def _check_text(check: dict[str, Any]) -> str:
    found = check["readiness"]
    lines = [found["found"], found["fix"] and f"Fix: {found['fix']}"]
    if found["state"] == "signed_out" and check["type"] != "local":
        lines.append(f"`buzznode agent sign-in {check['type']}` starts its sign-in.")
    lines += [
        f"{name.capitalize()}: {', '.join(found[name][:12])}"
        for name in ("models", "thinking")
        if found[name]
    ]
    heading = f"{check['subject']}: {found['state'].replace('_', ' ')}"
    return "\n".join([heading, *(f"    {line}" for line in lines if line)])
