"""The list of the owner's agents, and the dialog that adds one."""

from buzznode.web.pages import Command, Link, Page, Visit
from buzznode.web.views.agents import channel_choices, own_person, type_labels

page = Page()
page.links = lambda visit: [Link("Agents", "/agents", "agent", 20)] if any(visit.node.communities) else []
page.commands = lambda visit: [Command("Add an agent", "agent", {"data-dialog": "/dialogs/add-agent"})]


@page.get("/agents")
async def listing(visit: Visit) -> str:
    here = {agent["pubkey"]: agent for agent in await visit.call("agent.list")}
    people = {agent.pubkey: own_person(visit, agent) for agent in visit.node.runner.agents}
    return visit.render(
        "agents/list.html",
        agents=sorted(here.values(), key=lambda agent: (agent["archived"], agent["name"].casefold())),
        people=people,
        others=[person for pubkey, person in people.items() if pubkey not in here],
        types=type_labels(visit),
    )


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
