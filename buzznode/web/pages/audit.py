"""The audit log: what one member did, and whether the community's file is sound."""

from collections import deque
from datetime import date, datetime, time, timedelta
from typing import Annotated, Any

import msgspec

from buzznode.errors import BuzzError
from buzznode.web.api import Call, perform
from buzznode.web.pages import Command, Page, Visit

page = Page()
page.commands = lambda visit: [Command("Audit log", "shield", {"href": visit.link("/settings/audit")})]

_PAGE = 100
_DEFAULT_DAYS = 30
_LAST_SHOWABLE = 32_000_000_000  # authors choose their dates, and some cannot be written as one


@page.get("/settings/audit")
async def audit(
    visit: Visit,
    member: str = "",
    since: str | None = None,
    until: str = "",
    older: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 0,
) -> str:
    member = visit.me.directory.find(member) if member else visit.me.pubkey
    since = str(date.today() - timedelta(_DEFAULT_DAYS)) if since is None else since
    bounds = {"since": _moment(since, time.min)} if since else {}
    bounds |= {"until": _moment(until, time.max)} if until else {}
    latest, total = deque[dict[str, Any]](maxlen=_PAGE * (older + 1)), 0

    async def keep(act: dict[str, Any]) -> None:
        nonlocal total
        total += 1
        latest.appendleft(act | {"created_at": min(act["created_at"], _LAST_SHOWABLE)})

    await perform(Call(visit.node, visit.community_name, keep), "audit.member", {"member": member, **bounds})
    return visit.render(
        "settings/audit.html",
        members=await visit.call("member.list"),
        chosen={"member": member, "since": since, "until": until},
        acts=list(latest)[_PAGE * older :],
        total=total,
        older=older,
        has_more=total > len(latest),
    )


@page.get("/dialogs/check")
async def check(visit: Visit) -> str:
    return visit.render("settings/check.html", found=None)


@page.post("/dialogs/check")
async def checked(visit: Visit) -> str:
    return visit.render("settings/check.html", found=await visit.call("audit.check"))


def _moment(day: str, at: time) -> int:
    try:
        return max(0, int(datetime.combine(date.fromisoformat(day), at).timestamp()))
    except (ValueError, OverflowError, OSError):
        raise BuzzError(f"{day!r} is not a day; write it as 2027-01-31") from None
