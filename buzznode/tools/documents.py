"""Tools for canvases and notes."""

from typing import Annotated

import msgspec

from buzznode.agents.prompts import timestamp
from buzznode.chat import canvas, notes
from buzznode.chat.member import Member
from buzznode.errors import BuzzError
from buzznode.nostr.event import Event
from buzznode.tools.files import required_text, text_or_file
from buzznode.tools.table import ToolCall, tool
from buzznode.tools.text import Count, Natural, document, listed, next_page, said, who

_REVISIONS_A_PAGE = 20


@tool()
async def canvas_get(
    call: ToolCall, channel: str | None = None, id: str | None = None, offset: Natural = 0
) -> str:
    """Read a channel's canvas, its one shared document, as a JSON string. `id` reads an older revision."""
    me, found = call.member, call.channel(channel)
    revision = canvas.revision(me, found, id) if id else await canvas.current(me, found)
    if revision is None:
        return "This channel has no canvas yet."
    text = document(revision.content, offset, channel=found.id, id=revision.id)
    return f"revision {revision.id} {_byline(me, revision)}\n{text}"


@tool(acts=True)
async def canvas_set(
    call: ToolCall,
    channel: str | None = None,
    content: str | None = None,
    path: str | None = None,
    expected: str | None = None,
) -> str:
    """Replace a channel's whole canvas with `content`, or with the workspace file at `path`.

    Give the revision that you read as `expected`, so as not to overwrite someone's newer change.
    """
    found = call.channel(channel)
    saved = await canvas.save(call.member, found, await required_text(call, content, path), expected)
    return f"saved {saved.id}"


@tool()
async def canvas_history(
    call: ToolCall, channel: str | None = None, before: Natural | None = None, before_id: str | None = None
) -> str:
    """List a canvas's revisions, newest first. `before` is in Unix seconds."""
    me, found = call.member, call.channel(channel)
    cursor = canvas.revision(me, found, before_id) if before_id else None
    revisions = await canvas.history(me, found, _REVISIONS_A_PAGE + 1, cursor, before - 1 if before else None)
    lines = [
        f"{each.id} {_byline(me, each)}, {len(each.content)} characters: {said(each.content, 120)}"
        for each in revisions[:_REVISIONS_A_PAGE]
    ]
    if len(revisions) > len(lines):
        lines.append(next_page(channel=found.id, before_id=revisions[-2].id))
    return "\n".join(lines) or "There are no revisions."


@tool(acts=True)
async def canvas_restore(call: ToolCall, id: str, expected: str, channel: str | None = None) -> str:
    """Make the revision `id` current again, as a new revision. `expected` is the id of the current one."""
    found = call.channel(channel)
    old = canvas.revision(call.member, found, id)
    return f"restored {old.id} as {(await canvas.save(call.member, found, old.content, expected)).id}"


@tool()
async def notes_get(
    call: ToolCall,
    name: str | None = None,
    author: str | None = None,
    latest: bool = False,
    tag: str | None = None,
    limit: Count = 50,
    offset: Natural = 0,
) -> str:
    """Read the note `name`, or without one list the community's notes, newest first.

    If several members have a note of that name, give its `author`, or `latest` for the newest.
    """
    me = call.member
    pubkey = me.directory.find(author) if author else None
    found = await notes.find(me, min(limit + bool(name), 200), name=name, author=pubkey, tag=tag)
    if not name:
        return listed([_about(me, note) for note in found], "There are no notes.")
    if not found:
        raise BuzzError(f"no note is called {name!r}")
    if len(found) > 1 and not latest:
        authors = ", ".join(who(me, note.pubkey) for note in found)
        raise BuzzError(f"several members have a note of that name; give `latest`, or an `author`: {authors}")
    return f"{_about(me, found[0])}\n{document(found[0].content, offset, name=name, author=found[0].pubkey)}"


@tool(acts=True)
async def notes_set(
    call: ToolCall,
    name: str,
    title: str | None = None,
    summary: str | None = None,
    tags: Annotated[tuple[str, ...], msgspec.Meta(max_length=20)] | None = None,
    text: str | None = None,
    path: str | None = None,
) -> str:
    """Publish or update a note of yours, from `text` or `path`. The whole community can read it.

    `name` is made of a-z, 0-9, `.`, `_` and `-`. A new note needs a `title`; what you leave out later stays.
    """
    text = await text_or_file(call, text, path)
    await notes.save(call.member, name, text=text, title=title, summary=summary, topics=tags)
    return f"saved {notes.coordinate(call.member.pubkey, name)}"


@tool(acts=True)
async def notes_rm(call: ToolCall, name: str) -> str:
    """Delete a note of yours."""
    await notes.delete(call.member, name)
    return f"deleted {notes.coordinate(call.member.pubkey, name)}"


def _byline(me: Member, event: Event) -> str:
    return f"by {who(me, event.pubkey)} at {timestamp(event.created_at * 1000)}"


def _about(me: Member, note: Event) -> str:
    facts = {"title": note.tag("title"), "summary": note.tag("summary"), "tags": ", ".join(note.values("t"))}
    described = (f"{name} {said(text)}" for name, text in facts.items() if text)
    return " ".join([said(note.tag("d") or ""), _byline(me, note), *described])
