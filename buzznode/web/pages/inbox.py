"""All that waits for the owner, from every community."""

from dataclasses import replace
from typing import Any, NamedTuple

from buzznode.agents.approvals import Approval
from buzznode.agents.drafts import Drafts
from buzznode.agents.wakes import Wake
from buzznode.chat import channels
from buzznode.errors import BuzzError
from buzznode.web.pages import Link, Page, Visit
from buzznode.web.views.work import PAUSES, work_of

page = Page()

_SHOWN = 50  # of each group
_EXCERPT_CHARACTERS = 280


class Group(NamedTuple):
    title: str
    holds: tuple[str, ...]
    verb: str  # on the button that lets them all run
    action: str


_GROUPS = (
    Group("Paused conversations", PAUSES, "Continue", "release"),
    Group("Interrupted turns", ("resume",), "Resume", "resume"),
    Group("Held mentions", ("sender", "import", "late"), "Release", "release"),
)


def _links(visit: Visit) -> list[Link]:
    runner = visit.node.runner
    waiting = len(_requests(visit)) + len(_held(visit)) + len(Drafts(runner).waiting())
    waiting += len(visit.node.attention.offers.all())
    return [Link("Inbox", "/inbox", "inbox", order=10, badge=waiting)]


page.links = _links


@page.get("/inbox")
async def inbox(visit: Visit) -> str:
    runner, held = visit.node.runner, _held(visit)
    groups = {group: [wake for wake in held if wake.hold in group.holds] for group in _GROUPS}
    return visit.render(
        "work/inbox.html",
        approvals=[(each, _entry(visit, wake)) for each, wake in _requests(visit)],
        fault=runner.wakes.fault,
        drafts=await visit.call("draft.list"),
        offers=await visit.call("attention.offers"),
        groups=[
            (group, [wake.id for wake in wakes], [_entry(visit, wake) for wake in wakes[:_SHOWN]])
            for group, wakes in groups.items()
            if wakes
        ],
    )


@page.get("/approvals/{approval}/always")
async def always(visit: Visit, approval: int) -> str:
    for waiting in visit.node.runner.approvals.waiting():
        if waiting.id == approval:
            return visit.render("work/always.html", approval=waiting)
    raise BuzzError("this request no longer waits")


@page.get("/dialogs/draft/{draft}")
async def draft(visit: Visit, draft: int) -> str:
    return visit.render("work/draft.html", draft=await visit.call("draft.show", draft=draft))


def _held(visit: Visit) -> list[Wake]:
    return [wake for wake in visit.node.runner.wakes.open.values() if wake.hold and _can_show(visit, wake)]


def _requests(visit: Visit) -> list[tuple[Approval, Wake]]:
    runner = visit.node.runner
    asked = ((each, runner.wakes.get(each.wake)) for each in runner.approvals.waiting())
    return [(each, wake) for each, wake in asked if _can_show(visit, wake)]


def _can_show(visit: Visit, wake: Wake) -> bool:
    return wake.community not in visit.node.communities.set_aside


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
