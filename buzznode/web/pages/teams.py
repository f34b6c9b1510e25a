"""Teams of agents, and the packs that bring them."""

import shlex

from buzznode.agents.sharing.packs.format import Server
from buzznode.web.pages import Command, Page, Visit
from buzznode.web.views.agents import channel_choices, model_types
from buzznode.web.views.people import person
from buzznode.web.views.steps import fields

page = Page()
page.commands = lambda visit: [
    Command("Create a team", "people", {"data-dialog": "/dialogs/team"}),
    Command("Install a pack", "archive", {"data-dialog": "/dialogs/pack"}),
]


@page.get("/agents/teams")
async def teams(visit: Visit) -> str:
    listed = await visit.call("team.list")
    people = {each["pubkey"]: person(visit, each["pubkey"]) for team in listed for each in team["members"]}
    return visit.render("sharing/teams.html", teams=listed, people=people)


@page.get("/dialogs/team")
async def team(visit: Visit, team: str = "") -> str:
    shown = await visit.call("team.show", team=team) if team else None
    members = {each["pubkey"]: each["name"] for each in shown["members"]} if shown else {}
    agents = await visit.call("agent.list")
    candidates = {agent["pubkey"]: agent["display_name"] for agent in agents if not agent["archived"]}
    return visit.render("sharing/team.html", team=shown, members=members, candidates=members | candidates)


@page.post("/dialogs/team")
async def save_team(visit: Visit, team: str = "") -> str:
    given = await fields(visit)
    if team:
        had = [each["pubkey"] for each in (await visit.call("team.show", team=team))["members"]]
        wanted = given.pop("members", [])
        given["add"] = [key for key in wanted if key not in had]
        given |= {"team": team, "remove": [key for key in had if key not in wanted]}
    await visit.call("team.edit" if team else "team.create", **given)
    return ""


@page.get("/agents/packs")
async def packs(visit: Visit) -> str:
    return visit.render("sharing/packs.html", packs=await visit.call("pack.list"))


@page.get("/dialogs/pack")
async def choose_pack(visit: Visit) -> str:
    return visit.render("sharing/pack_choice.html")


@page.post("/dialogs/pack")
async def preview_pack(visit: Visit) -> str:
    path = (await fields(visit)).get("path")
    pack = await visit.call("pack.inspect", path=path)
    installed, agents = visit.node.packs.installed.get(pack.id), visit.node.runner.agents
    return visit.render(
        "sharing/pack_preview.html",
        pack=pack,
        path=path,
        types=model_types(visit),
        channels=channel_choices(visit),
        made=[name for name, pubkey in installed.agents.items() if agents.get(pubkey)] if installed else [],
        command_line=_command_line,
    )


@page.get("/dialogs/pack-equipment")
async def equipment(visit: Visit, pack: str) -> str:
    shown = (await visit.call("pack.show", pack=pack))["pack"]
    return visit.render("sharing/pack_equipment.html", pack=shown, command_line=_command_line)


def _command_line(server: Server) -> str:
    """With whatever would not show spelt out, since the owner agrees to what they read."""
    settings = [f"{name}={value}" for name, value in server.env.items()]
    line = shlex.join([*settings, server.command, *server.args])
    return line if line.isprintable() else ascii(line)
