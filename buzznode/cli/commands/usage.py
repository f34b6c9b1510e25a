from typing import Any

import click

from buzznode.cli.base import Command, json_option, wants_json
from buzznode.cli.client import call
from buzznode.cli.output import show, table


def _section_text(section: dict[str, Any]) -> str:
    heading = [section["title"], *section["items"][0]["facts"]]
    rows = table(heading, ([item["title"], *item["facts"].values()] for item in section["items"]))
    return f"{rows}\n{section['text']}".rstrip()


@click.command("usage", cls=Command)
@click.option("--days", type=click.IntRange(1, 366), default=7, metavar="N", help="Default: 7.")
@json_option
def command(days: int) -> None:
    """Print the tokens and money that your agents have used in this community."""
    operation = "report" if wants_json() else "summary"
    found = call("plugin.call", plugin="usage", operation=operation, arguments={"days": days})
    show(found, lambda sections: "\n\n".join(map(_section_text, sections)))
