"""All that waits for the owner, from every community."""

from dataclasses import replace
from typing import Any

from buzznode.agents.drafts import Drafts
from buzznode.agents.wakes import Wake
from buzznode.chat import channels
from buzznode.errors import BuzzError
from buzznode.web.pages import Link, Page, Visit
from buzznode.web.views.work import PAUSES, work_of

page = Page()

_SHOWN = 50  # of each group
_EXCERPT_CHARACTERS = 280
_GROUPS = {
    "Paused conversations": PAUSES,
    "Interrupted turns": ("resume",),
    "Held mentions": ("sender", "import", "late"),
}


def _links(visit: Visit) -> list[Link]:
    runner = visit.node.runner
    waiting = len(runner.approvals.waiting()) + len(_held(visit)) + len(Drafts(runner).waiting())
    waiting += len(visit.node.attention.offers.all())
    return [Link("Inbox", "/inbox", "inbox", order=10, badge=waiting)]


page.links = _links


@page.get("/inbox")
async def inbox(visit: Visit) -> str:
    runner, held = visit.node.runner, _held(visit)
    groups = {title: [wake for wake in held if wake.hold in holds] for title, holds in _GROUPS.items()}
    return visit.render(
        "work/inbox.html",
        approvals=[(each, _entry(visit, runner.wakes.get(each.wake))) for each in runner.approvals.waiting()],
        drafts=await visit.call("draft.list"),
        offers=await visit.call("attention.offers"),
        groups=[
            (title, [wake.id for wake in wakes], [_entry(visit, wake) for wake in wakes[:_SHOWN]])
            for title, wakes in groups.items()
            if wakes
        ],
    )


@page.get("/approvals/{approval}/always")
async def always(visit: Visit, approval: int) -> str:
    for waiting in visit.node.runner.approvals.waiting():
        if waiting.id == approval:
            return visit.render("work/always.html", approval=waiting)
    raise BuzzError("this request no longer waits")


def _held(visit: Visit) -> list[Wake]:
    return [wake for wake in visit.node.runner.wakes.open.values() if wake.hold]


def _entry(visit: Visit, wake: Wake) -> dict[str, Any]:
    there = replace(visit, community_name=wake.community)
    me = there.me
    message = there.community.log.get(wake.cause) if wake.has_message else None
    is_readable = wake.channel in there.community.scope(me.pubkey).channels
    path = f"/messages/{wake.cause}" if message else f"/chat/{wake.channel}"
    return {
        "work": work_of(there, wake),
        "at": wake.updated_at,
        "author": me.directory.label(wake.author) if wake.author else wake.source,
        "text": (message.event.content if message else "")[:_EXCERPT_CHARACTERS],
        "place": channels.title(me, me.channel(wake.channel or "")) if is_readable else "",
        "link": there.link(path),
    }
