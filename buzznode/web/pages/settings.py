"""Settings: agent types, plugins, communities, keys and the node itself."""

from buzznode.web.pages import Command, Link, Page, Visit
from buzznode.web.views.agents import model_types
from buzznode.web.views.steps import fields

page = Page()
page.links = lambda visit: (
    [Link("Settings", "/settings", "settings", 80)] if any(visit.node.communities) else []
)
page.commands = lambda visit: [
    Command("Plugins", "settings", {"href": visit.link("/settings/plugins")}, "Settings"),
    Command("Keys", "key", {"href": visit.link("/settings/keys")}, "Settings"),
    Command("This node, and its checks", "shield", {"href": visit.link("/settings/node")}, "Settings"),
    Command("Create a community", "plus", {"data-dialog": "/dialogs/community"}),
]


@page.slot("communities")
def community_menu(visit: Visit, subject: None) -> str:
    return visit.render("settings/community_menu.html")


@page.get("/settings")
async def agent_types(visit: Visit) -> str:
    device = await visit.call("agent.device")
    return visit.render("settings/agent_types.html", device=device, types=model_types(visit))


@page.get("/dialogs/type-defaults/{type}")
async def type_defaults(visit: Visit, type: str) -> str:
    return visit.render(
        "settings/type_defaults.html",
        type=type,
        label=model_types(visit).get(type, type),
        defaults=(await visit.call("agent.device")).defaults.get(type),
        findings=await visit.call("readiness.known"),
    )


@page.get("/settings/plugins")
async def plugins(visit: Visit) -> str:
    # The Usage plugin's own tab says in words what the Usage page draws.
    tabbed = {tab.plugin for tab in await visit.call("plugin.tabs")} - {"usage"}
    return visit.render(
        "settings/plugins.html",
        plugins=await visit.call("plugin.list"),
        tabbed=tabbed,
        classifier=await visit.call("attention.classifier"),
    )


@page.get("/settings/plugins/{plugin}")
async def plugin(visit: Visit, plugin: str) -> str:
    tabs = await visit.call("plugin.tabs", plugin=plugin)
    return visit.render("settings/plugin.html", plugin=plugin, tabs=tabs)


@page.get("/settings/communities")
async def communities(visit: Visit) -> str:
    return visit.render("settings/communities.html", communities=await visit.call("community.list"))


@page.get("/dialogs/community")
async def community(visit: Visit, of: str = "") -> str:
    return visit.render("settings/community.html", renamed=visit.node.communities.find(of) if of else None)


@page.get("/settings/keys")
async def keys(visit: Visit) -> str:
    return visit.render(
        "settings/keys.html", status=await visit.call("node.status"), agents=await visit.call("agent.list")
    )


@page.get("/settings/node")
async def node(visit: Visit) -> str:
    return visit.render("settings/node.html", status=await visit.call("node.status"))


@page.get("/dialogs/export-key")
async def export_key(visit: Visit) -> str:
    return visit.render("settings/export_key.html")


@page.post("/dialogs/export-key")
async def exported_key(visit: Visit) -> str:
    return visit.render(
        "settings/exported_key.html", key=await visit.call("key.export", **await fields(visit))
    )
