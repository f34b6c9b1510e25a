"""The dialogs that change one agent: its memory, its type and its end."""

from buzznode.web.pages import Page, Visit
from buzznode.web.views.agents import type_labels
from buzznode.web.views.steps import fields

page = Page()


@page.get("/dialogs/memory/{agent}")
async def memory(visit: Visit, agent: str, slug: str = "") -> str:
    entry = await visit.call("memory.read", agent=agent, slug=slug) if slug else None
    return visit.render("agents/memory_entry.html", agent=agent, entry=entry)


@page.get("/dialogs/retype/{agent}")
async def retype(visit: Visit, agent: str) -> str:
    shown = await visit.call("agent.show", agent=agent)
    return visit.render(
        "agents/retype.html",
        agent=shown,
        types={key: label for key, label in type_labels(visit).items() if key != shown["type"]},
        findings=await visit.call("readiness.known"),
    )


@page.post("/dialogs/retype/{agent}")
async def preview_retyping(visit: Visit, agent: str) -> str:
    given = (await fields(visit)).get("settings", {})
    settings = {name: value for name, value in given.items() if value}  # an empty one would hide a loss
    change = {"agent": agent, "type": settings.pop("type", ""), "settings": settings}
    plan = await visit.call("life.retype", **change)
    return visit.render("agents/retype_preview.html", plan=plan, change=change, types=type_labels(visit))


@page.get("/dialogs/delete-agent/{agent}")
async def delete(visit: Visit, agent: str) -> str:
    return visit.render("agents/delete.html", agent=await visit.call("agent.show", agent=agent))
