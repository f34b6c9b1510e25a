"""A turn's transcript. What is in it comes from an agent's process, so nothing about its shape is assumed."""

import json
import os
from dataclasses import replace
from typing import Any, NamedTuple

from buzznode.agents.activity import Item
from buzznode.errors import BuzzError
from buzznode.harness.actions import unified
from buzznode.harness.wire import dig, objects
from buzznode.web.markup.background import rendered
from buzznode.web.markup.prose import markdown
from buzznode.web.pages import Page, Visit
from buzznode.web.views.people import person

page = Page()

_ICONS = {"execute": "terminal", "edit": "edit", "read": "file", "search": "search", "delete": "trash"}


class ToolCall(NamedTuple):
    title: str
    icon: str
    status: str
    arguments: str
    diffs: list[str]
    output: str


@page.get("/turns/{turn}")
async def transcript(visit: Visit, turn: int) -> str:
    found = visit.node.runner.activity.transcript(turn)
    if found is None:
        raise BuzzError(f"there is no turn {turn}")
    there = replace(visit, community_name=found.record.community)
    return there.render(
        "work/transcript.html",
        turn=found.record,
        agent=person(there, found.record.agent),
        is_running=turn in visit.node.runner.activity.running and found.record.ended_at is None,
        steps=[(item["type"], await _shown(item, found.record.workspace)) for item in found.items],
    )


async def _shown(item: Item, workspace: str | None) -> Any:
    if item["type"] == "plan":
        return [(str(step.get("content")), str(step.get("status"))) for step in objects(item["entries"])]
    if item["type"] == "text":
        return await rendered(markdown, item["text"])
    if item["type"] != "tool":
        return item["text"]
    content = objects(item.get("content"))
    diffs = [
        unified(part | {"path": str(part.get("path")).removeprefix(f"{workspace}{os.sep}")})
        for part in content
        if part.get("type") == "diff"
    ]
    arguments = item.get("rawInput")
    return ToolCall(
        title=str(item.get("title") or "A tool"),
        icon=_ICONS.get(str(item.get("kind")), "spark"),
        status=str(item.get("status", "pending")),
        arguments=json.dumps(arguments, indent=2, ensure_ascii=False) if arguments and not diffs else "",
        diffs=diffs,
        output="\n".join(str(text) for part in content if (text := dig(part, "content", "text"))),
    )
