"""A channel's timeline, a thread, and getting from a message's id to where it stands."""

from typing import Annotated, Any

import msgspec
from starlette.responses import Response

from buzznode.agents.folders import branch_of
from buzznode.chat import reading
from buzznode.community.state import Channel
from buzznode.errors import BuzzError
from buzznode.nostr.threads import root_of
from buzznode.store.entry import is_top_level
from buzznode.web import unread
from buzznode.web.addressing import prefill
from buzznode.web.pages import Page, Visit, redirect
from buzznode.web.views import stretch
from buzznode.web.views.rooms import room
from buzznode.web.views.rows import rows_of, unasked_work
from buzznode.web.views.stretch import Stretch, as_text, from_text

page = Page()

THREAD_PAGE = 100


@page.get("/chat/{channel}")
async def timeline(visit: Visit, channel: str, at: str = "") -> str:
    me = visit.me
    found = me.channel(channel)
    target = visit.community.log.get(at)
    shown = await (stretch.around(me, found.id, target) if target else stretch.ending_at(me, found.id, None))
    return visit.render(
        "chat/channel.html",
        **await _stretch(visit, found, shown) | await _header(visit, found),
        at=at,
        prefill=prefill(me, found, None),
    )


@page.get("/chat/{channel}/header")
async def header(visit: Visit, channel: str) -> str:
    return visit.render("chat/header.html", **await _header(visit, visit.me.channel(channel)))


@page.get("/chat/{channel}/stretch")
async def more(visit: Visit, channel: str, after: str | None = None, upto: str = "") -> str:
    """With no `after`, as many as fit before `upto`."""
    me = visit.me
    found = me.channel(channel)
    if after is None:
        shown = await stretch.ending_at(me, found.id, from_text(upto))
    else:
        shown = await stretch.between(me, found.id, from_text(after), from_text(upto))
    return visit.render("chat/stretch.html", **await _stretch(visit, found, shown))


@page.get("/threads/{root}")
@page.get("/chat/{page_of}/threads/{root}")
async def thread(
    visit: Visit,
    root: str,
    at: str = "",
    count: Annotated[int, msgspec.Meta(ge=1)] = THREAD_PAGE,
    page_of: str = "",
) -> str:
    """For the side pane or, under its channel's path, as a page, which leaves the pane for transcripts."""
    me, log = visit.me, visit.community.log
    trace = log.trace(root)
    if trace is None or trace.channel is None:
        raise BuzzError("this thread's first message has not reached this node")
    channel, target = me.channel(trace.channel), log.get(at)
    found = await reading.read_thread(me, root, count)
    while target and found.more and all(message.event.id != at for message in found.messages):
        found = await reading.read_thread(me, root, count := count * 2)
    binding = visit.node.runner.folders.binding(visit.community.id, channel.id)
    path = f"/chat/{channel.id}/threads/{root}" if page_of else f"/threads/{root}"
    return visit.render(
        "chat/thread.html",
        rows=await rows_of(visit, channel, found.messages, thread=root),
        unasked=unasked_work(visit, channel.id, root),
        earlier=found.more and visit.link(path, count=count + THREAD_PAGE),
        is_page=bool(page_of),
        branch=binding and binding.worktrees and branch_of(root),
        has_first=bool(log.get(root)),
        prefill=prefill(me, channel, root),
        room=room(visit, channel),
        channel=channel,
        root=root,
        at=at,
    )


@page.get("/messages/{message}")
async def jump(visit: Visit, message: str) -> Response:
    entry = visit.me.message(message)
    path, root = f"/chat/{entry.channel}", root_of(entry.event)
    if is_top_level(entry.event):
        return redirect(visit.link(path, at=entry.event.id))
    return redirect(visit.link(path, at=root, pane=f"/threads/{root}?at={entry.event.id}"))


@page.get("/latest/{channel}")
async def follow(visit: Visit, channel: str) -> Response:
    """The demo opens here: a channel, beside whichever of its threads was last written in."""
    found = visit.me.channel(channel)
    return redirect(visit.link(f"/chat/{found.id}", pane=f"/chat/{found.id}/latest"))


@page.get("/chat/{channel}/latest")
async def latest_thread(visit: Visit, channel: str) -> str:
    newest = (await reading.read_channel(visit.me, visit.me.channel(channel).id, 1)).messages
    return await thread(visit, root_of(newest[0].event)) if newest else visit.render("chat/no_thread.html")


async def _header(visit: Visit, channel: Channel) -> dict[str, Any]:
    marks = await unread.marks(visit.node.db, visit.me, channel.id)
    first = visit.community.log.where("seq = ? AND +state = 0", marks[0].seq) if marks else []
    return {
        "channel": channel,
        "room": room(visit, channel),
        "binding": visit.node.runner.folders.binding(visit.community.id, channel.id),
        "unread": len(marks),
        "first_unread": first[0].event.id if first else None,
    }


async def _stretch(visit: Visit, channel: Channel, shown: Stretch) -> dict[str, Any]:
    above = visit.community.log.get(shown.after[1]) if shown.after else None
    messages = await reading.with_edits(visit.me, reading.after_their_parents(shown.entries))
    return {
        "rows": await rows_of(visit, channel, messages, above=above.event if above else None),
        "unasked": [] if shown.upto else unasked_work(visit, channel.id, None),
        "channel": channel,
        "room": room(visit, channel),
        "after": as_text(shown.after),
        "upto": as_text(shown.upto),
    }
