"""The Attention tab of an agent's settings."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from buzznode.plugins.api import Agent, Button, Host, Item, Section

_HISTORY = 20
_LABELS = {"ring": "Run now", "pause": "Pause", "resume": "Resume", "remove": "Remove"}
_ABOUT = (
    "With Attention on, this agent can set itself watches and timers, and takes turns that nobody asked "
    "for. They count against its daily budget, and run on this device alone."
)
_IDEAS = (
    "Ask the agent for one. For example:\n"
    "“Every weekday at 9, post what changed in this repository.”\n"
    "“Watch #support, and draft an answer to each new question.”\n"
    "“Follow server.log, and look into any error.”"
)


async def view(host: Host, agent: Agent | None, community: str) -> Sequence[Section]:
    assert agent
    desk, who = host.attention(agent, community), {"agent": agent.pubkey}
    switch = Button(f"Turn {'off' if desk.is_on else 'on'}", "attention.switch", who | {"on": not desk.is_on})
    sections = [Section(f"Attention is {'on' if desk.is_on else 'off'}", _ABOUT, buttons=[switch])]
    for interest in desk.overview():
        items = [_item(watch, who) for watch in interest["watches"]]
        remove = Button(
            "Delete", "attention.remove_interest", who | {"interest": interest["id"]}, "Delete this Interest?"
        )
        sections.append(
            Section(f"Interest: {interest['id']}", interest["instructions"], items, [] if items else [remove])
        )
    if len(sections) == 1:
        sections.append(Section("No Interests yet", _IDEAS))
    if damaged := desk.damaged():
        items = [
            Item(
                key, "damaged", {"Problem": why}, [Button("Remove", "attention.remove", who | {"watch": key})]
            )
            for key, why in damaged.items()
        ]
        sections.append(Section("Damaged watches", "They cannot be read, and do not run.", items))
    if history := await desk.history(_HISTORY):
        sections.append(Section("Latest wakes", items=list(map(_wake, history))))
    return sections


def _item(watch: dict[str, Any], who: dict[str, Any]) -> Item:
    facts = {
        "Wakes on": watch["trigger"],
        "Delivers to": watch["destination"],
        "Prompt": watch.get("prompt"),
        "Next due": _time(watch.get("next_due")),
        "Last woke": _time(watch["last_woke_at"]),
        "Problem": watch["problem"],
        "Latest output": watch["output"],
    }
    which = who | {"watch": watch["id"]}
    buttons = [
        Button(_LABELS[action], f"attention.{action}", which, "Remove this watch?" * (action == "remove"))
        for action in watch["actions"]
    ]
    return Item(
        watch.get("name", watch["id"]), watch["status"], {k: v for k, v in facts.items() if v}, buttons
    )


def _wake(wake: dict[str, Any]) -> Item:
    facts = {"When": _time(wake["at"]), "For": wake["summary"], "Outcome": wake["reason"]}
    retry = Button("Retry", "wake.act", {"action": "retry", "wakes": [wake["id"]]})
    return Item(
        wake["watch"],
        wake["state"],
        {k: v for k, v in facts.items() if v},
        [retry] * (wake["state"] == "failed"),
    )


def _time(at: int | None) -> str:
    return datetime.fromtimestamp(at).astimezone().strftime("%a %Y-%m-%d %H:%M %Z") if at else ""
