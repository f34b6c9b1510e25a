"""What is damaged, and the button that mends it."""

from buzznode.store.settings import damaged_settings
from buzznode.web.pages import Link, Page, Visit
from buzznode.web.views.steps import fields


def _count(visit: Visit) -> int:
    return len(visit.node.communities.set_aside) + len(damaged_settings(visit.node.db))


page = Page()
page.links = lambda visit: (
    [Link("Repair", "/repair", "warning", 0, count)] if (count := _count(visit)) else []
)


@page.get("/repair")
async def faults(visit: Visit) -> str:
    return visit.render("repair/faults.html", faults=await visit.call("repair.faults"))


@page.get("/dialogs/repair")
async def offer(visit: Visit) -> str:
    return visit.render("repair/offer.html")


@page.post("/dialogs/repair")
async def repaired(visit: Visit) -> str:
    return visit.render("repair/done.html", done=await visit.call("repair.run", **await fields(visit)))
