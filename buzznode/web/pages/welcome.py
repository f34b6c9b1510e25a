"""The first run: a name, an agent, a handoff."""

from buzznode.errors import BuzzError
from buzznode.web.api import welcome
from buzznode.web.pages import Command, Page, Visit
from buzznode.web.views.agents import model_types

page = Page()
page.landing = lambda visit: "/welcome" if welcome.is_due(visit) else None
page.commands = lambda visit: [Command("Set up a first team", "spark", {"href": "/welcome/agents"})]


@page.get("/welcome")
async def name(visit: Visit) -> str:
    return visit.render("welcome/name.html", name=visit.me.directory.name(visit.me.pubkey))


@page.get("/welcome/agents")
async def agents(visit: Visit) -> str:
    return visit.render("welcome/agents.html")


@page.get("/welcome/handoff")
async def handoff(visit: Visit, type: str) -> str:
    if type not in model_types(visit):
        raise BuzzError(f"there is no agent type {type!r}")
    found = (await visit.call("readiness.known")).get(type)
    return visit.render(
        "welcome/handoff.html",
        kind=visit.node.runner.launcher.types[type],
        label=model_types(visit)[type],
        models=found["readiness"].models if found else (),
        pack=await visit.call("pack.inspect"),
        channel=welcome.CHANNEL,
    )
