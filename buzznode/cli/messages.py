"""Printing messages and wakes."""

from typing import Any

from buzznode.cli.base import wants_json
from buzznode.cli.output import SHORT_ID, local_time, say, show


def message_text(message: dict[str, Any], *, with_channel: bool = False) -> str:
    """The text is indented, so that it cannot pass for another message."""
    event = message["event"]
    written = local_time(event["created_at"])
    heading = [message["author"], f"#{message['channel']}" * with_channel, written, event["id"][:SHORT_ID]]
    heading += [
        f"re {message['root'][:SHORT_ID]}" * (message["root"] != event["id"]),
        "edited" * message["edited"],
    ]
    if delivery := message.get("delivery"):
        heading.append(" ".join(": ".join(filter(None, delivery.values())).split()))
    files = [
        item[4:] for tag in event["tags"] if tag[0] == "imeta" for item in tag if item.startswith("url ")
    ]
    lines = [*message["text"].splitlines(), *(f"[attachment {url}]" for url in files)]
    return "\n".join(["  ".join(filter(None, heading)), *(f"    {line}" for line in lines)])


def show_messages(messages: list[dict[str, Any]], *, with_channel: bool = False) -> None:
    """Under `--json`, one signed event a line."""
    for message in messages:
        if wants_json():
            show(message["event"], str)
        else:
            say(message_text(message, with_channel=with_channel))


def wake_text(wake: dict[str, Any]) -> str:
    lines = [f"{wake['name']}: {wake['state']}. {wake['reason']}".rstrip()]
    lines += [f"    it said: {line}" for line in wake.get("unposted", "").splitlines()]
    lines += [f"    buzznode wakes {action} {wake['id']}" for action in wake["actions"]]
    return "\n".join(lines)
