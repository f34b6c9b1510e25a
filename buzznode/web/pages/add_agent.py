"""The dialog that adds an agent."""

from buzznode.web.pages import Command, Page, Visit
from buzznode.web.views.agents import channel_choices, type_labels

page = Page()
page.commands = lambda visit: [Command("Add an agent", "agent", {"data-dialog": "/dialogs/add-agent"})]


@page.get("/dialogs/add-agent")
async def add_agent(visit: Visit, channel: str | None = None, type: str = "") -> str:
    findings, types = await visit.call("readiness.known"), type_labels(visit)
    ready = [key for key in types if key in findings and findings[key]["readiness"].state == "ready"]
    return visit.render(
        "agents/add.html",
        types=types,
        findings=findings,
        chosen=type or next(iter(ready or types)),
        channel=visit.me.channel(channel) if channel else None,
        channels=channel_choices(visit),
        opens_it=bool(type),  # from a list of types, which would not show that it was added
    )
