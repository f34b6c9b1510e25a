"""The audit log: what one member did, and whether the community's file is sound."""

from contextlib import aclosing
from datetime import date, datetime, time, timedelta
from typing import Annotated

import msgspec

from buzznode.errors import BuzzError
from buzznode.nostr.event import MAX_TIMESTAMP
from buzznode.web.api.audit import described_acts
from buzznode.web.pages import Command, Page, Visit

page = Page()
page.commands = lambda visit: [Command("Audit log", "shield", {"href": visit.link("/settings/audit")})]

_PAGE = 100
_DEFAULT_DAYS = 30
_Number = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


@page.get("/settings/audit")
async def audit(
    visit: Visit,
    member: str = "",
    since: str | None = None,
    until: str = "",
    at: _Number = 0,
    seq: _Number = 0,
) -> str:
    """Newest first. `at` and `seq` are those of the last act on the page before."""
    me, directory = visit.me, visit.me.directory
    member = directory.find(member) if member else me.pubkey
    since = str(date.today() - timedelta(_DEFAULT_DAYS)) if since is None else since
    first = _moment(since, time.min) if since else 0
    start = (at, seq) if seq else (_moment(until, time.max) if until else MAX_TIMESTAMP, 2**63 - 1)
    shown = []
    if first <= start[0]:
        async with aclosing(described_acts(me, member, start, first)) as acts:
            async for act in acts:
                shown.append(act)
                if len(shown) > _PAGE:
                    break
    return visit.render(
        "settings/audit.html",
        members=[(key, directory.label(key)) for key in directory.everyone()],
        chosen={"member": member, "since": since, "until": until},
        acts=shown[:_PAGE],
        is_newest=not seq,
        has_more=len(shown) > _PAGE,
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
