"""The dialog that adds an agent."""

from buzznode.web.pages import Command, Page, Visit

page = Page()
page.commands = lambda visit: [Command("Add an agent", "agent", {"data-dialog": "/dialogs/add-agent"})]

_NEED_SETTINGS = ("acp", "scripted")


@page.get("/dialogs/add-agent")
async def add_agent(visit: Visit, channel: str | None = None) -> str:
    types = visit.node.runner.launcher.types
    return visit.render(
        "agents/add.html",
        types=[(key, kind.title) for key, kind in types.items() if key not in _NEED_SETTINGS],
        channel=visit.me.channel(channel) if channel else None,
    )
