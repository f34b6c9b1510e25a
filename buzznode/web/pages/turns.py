"""A turn's transcript. What is in it comes from an agent's process, so nothing about its shape is assumed."""

import json
import os
import re
from dataclasses import replace
from typing import Any, NamedTuple

from buzznode.agents.activity import Item
from buzznode.errors import BuzzError
from buzznode.harness.actions import unified
from buzznode.harness.wire import dig, objects
from buzznode.web.markup.background import rendered
from buzznode.web.markup.prose import markdown
from buzznode.web.markup.requests import says_more
from buzznode.web.pages import Page, Visit
from buzznode.web.views.people import person

page = Page()

_TITLE_CHARACTERS = 32  # are never cut off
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
    return _tool_call(item, f"{workspace}{os.sep}")


def _tool_call(item: Item, workspace: str) -> ToolCall:
    content, title = objects(item.get("content")), str(item.get("title") or "A tool")
    diffs = [
        unified(part | {"path": str(part.get("path")).removeprefix(workspace)})
        for part in content
        if part.get("type") == "diff"
    ]
    arguments = json.dumps(item["rawInput"], indent=2, ensure_ascii=False) if item.get("rawInput") else ""
    fits_title = dig(item, "rawInput", "command") == title and len(title) <= _TITLE_CHARACTERS
    texts = [dig(part, "content", "text") for part in content] + [item.get("output")]
    return ToolCall(
        title=title if item.get("kind") == "execute" else title.replace(workspace, ""),
        icon=_ICONS.get(str(item.get("kind")), "spark"),
        status=str(item.get("status", "pending")),
        arguments="" if diffs or (fits_title and not says_more(arguments)) else arguments,
        diffs=diffs,
        output="\n".join(_unfenced(str(text)) for text in texts if text),
    )


def _unfenced(output: str) -> str:
    """Claude Code wraps it as Markdown, and it is shown as code already."""
    fenced = re.fullmatch(r"(`{3,})\w*\n(.*)\n\1", output, re.DOTALL)
    return fenced[2] if fenced else output
