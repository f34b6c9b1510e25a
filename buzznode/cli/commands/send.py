import sys
from typing import Any

import click

from buzznode.cli.arguments import local_path, read_text
from buzznode.cli.base import Command, json_option, selected_home
from buzznode.cli.client import call
from buzznode.cli.messages import show_messages, wake_text
from buzznode.cli.output import say, show


@click.command("send", cls=Command)
@click.argument("channel")
@click.argument("text")
@click.option("--reply-to", metavar="ID", help="Reply in this message's thread.")
@click.option("--file", "files", multiple=True, metavar="FILE", type=local_path, help="Attach a file.")
@click.option("--wait", is_flag=True, help="Print replies until the agents that it woke are done.")
@json_option
def command(channel: str, text: str, reply_to: str | None, files: tuple[str, ...], wait: bool) -> None:
    """Post a message, and print its id. @Name wakes an agent, and a TEXT of - reads standard input.

    With --wait, the exit status is 1 if a mention failed or will not run.
    """
    text = read_text("-").rstrip() if text == "-" else text
    arguments = {"channel": channel, "text": text, "reply_to": reply_to, "files": files, "wait": wait}
    result = call("message.send", on_item=_show_news, serve=wait, **arguments)
    if not wait:
        _show_news({"sent": result})
        if any(tag[0] == "p" for tag in result["event"]["tags"]) and not selected_home().address():
            say(
                "note: the node is not running, so no agent answers yet; start it with `buzznode up`",
                err=True,
            )
    elif not result["wakes"]:
        say("note: it woke no agent that runs on this node, so there is nothing to wait for", err=True)
    unanswered = [wake for wake in result.get("wakes", ()) if wake["state"] != "answered" or wake["reason"]]
    for wake in unanswered:
        say(wake_text(wake), err=True)
    if any(wake["state"] not in ("answered", "silent") for wake in unanswered):
        sys.exit(1)


def _show_news(news: dict[str, Any]) -> None:
    if sent := news.get("sent"):
        show(sent["event"], lambda event: event["id"])
        if sent["warning"]:
            say(f"note: {sent['warning']}", err=True)
    if "approval" in news:
        say(
            f"waiting for you: {news['summary']}\n    buzznode approvals allow|deny {news['approval']}",
            err=True,
        )
    show_messages(news.get("messages", []))
