"""The owner's agents: the list, and each one's tabs."""

import json
from typing import Any

import msgspec

from buzznode.agents.rules import Rule
from buzznode.errors import BuzzError
from buzznode.web.pages import Link, Page, Visit
from buzznode.web.views.agents import own_person, type_labels

page = Page()
page.links = lambda visit: [Link("Agents", "/agents", "agent", 20)] if any(visit.node.communities) else []

_LISTED_TURNS = 50
_EXCERPT_CHARACTERS = 80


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


@page.get("/agents/{agent}")
async def overview(visit: Visit, agent: str) -> str:
    if not (frame := await _frame(visit, agent)):
        return _gone(visit)
    shown, findings = frame["agent"], await visit.call("readiness.known")
    teams = await visit.call("team.list")
    return visit.render(
        "agents/overview.html",
        **frame,
        finding=findings.get(f"agent {shown['name']}") or findings.get(shown["type"]),
        teams=[team["name"] for team in teams if any(each["pubkey"] == agent for each in team["members"])],
        waiting=await visit.call("wake.list", agent=agent),
    )


@page.get("/agents/{agent}/settings")
async def settings(visit: Visit, agent: str) -> str:
    if not (frame := await _frame(visit, agent)):
        return _gone(visit)
    return visit.render(
        "agents/settings.html",
        **frame,
        findings=await visit.call("readiness.known"),
        devices=await visit.call("device.list"),
        rules="\n".join(map(_as_toml, frame["agent"]["rules"])),
    )


@page.get("/agents/{agent}/permissions")
async def permissions(visit: Visit, agent: str) -> str:
    if not (frame := await _frame(visit, agent)):
        return _gone(visit)
    return visit.render(
        "agents/permissions.html",
        **frame,
        rules=[rule for rule in await visit.call("approval.rules") if rule["agent"] == agent],
        allowed=[(key, visit.me.directory.label(key)) for key in frame["agent"]["allowlist"]],
    )


@page.get("/agents/{agent}/activity")
async def activity(visit: Visit, agent: str, limit: int = _LISTED_TURNS) -> str:
    if not (frame := await _frame(visit, agent)):
        return _gone(visit)
    turns = await visit.call("agent.turns", agent=agent, limit=max(limit, 1))
    wakes = await visit.call("wake.list", agent=agent, recent=True, limit=max(limit, 1))
    return visit.render(
        "agents/activity.html",
        **frame,
        turns=turns,
        wakes={wake["id"]: wake for wake in wakes},
        requests={wake["id"]: _request(visit, wake) for wake in wakes},
        waiting=[wake for wake in await visit.call("wake.list", agent=agent) if wake["state"] != "running"],
        places={
            channel.id: "a direct message" if channel.is_dm else f"#{channel.name}"
            for channel in visit.me.channels()
        },
        more=limit + _LISTED_TURNS if len(turns) == limit else None,
    )


@page.get("/agents/{agent}/memory")
async def memory(visit: Visit, agent: str) -> str:
    if not (frame := await _frame(visit, agent)):
        return _gone(visit)
    entries = await visit.call("memory.list", agent=agent) if frame["is_here"] else []
    return visit.render("agents/memory.html", **frame, entries=entries)


@page.get("/agents/{agent}/plugin")
async def plugin_tab(visit: Visit, agent: str, plugin: str, tab: str) -> str:
    if not (frame := await _frame(visit, agent)):
        return _gone(visit)
    shown = next((each for each in frame["plugin_tabs"] if (each.plugin, each.title) == (plugin, tab)), None)
    return visit.render("agents/plugin_tab.html", **frame, tab=shown)


async def _frame(visit: Visit, pubkey: str) -> dict[str, Any] | None:
    """What every tab shows. An agent can be deleted while its page is open."""
    if (agent := visit.node.runner.agents.get(pubkey)) is None:
        return None
    is_here = visit.community.id in agent.communities and not agent.deleting
    return {
        "agent": await visit.call("agent.show", agent=pubkey),
        "person": own_person(visit, agent),
        "kind": visit.node.runner.launcher.types.get(agent.config.type),
        "type_label": type_labels(visit).get(agent.config.type, agent.config.type),
        "is_here": is_here,
        "plugin_tabs": await visit.call("plugin.tabs", agent=pubkey) if is_here else [],
    }


def _request(visit: Visit, wake: dict[str, Any]) -> str:
    """The start of the message behind a wake, if the owner can read it here."""
    if not wake["event"]:
        return f"Woken by {wake['source']}"
    try:
        text = " ".join(visit.me.event(wake["event"]).event.content[: _EXCERPT_CHARACTERS * 2].split())
    except BuzzError:
        return ""
    return text if len(text) <= _EXCERPT_CHARACTERS else f"{text[:_EXCERPT_CHARACTERS]}…"


def _gone(visit: Visit) -> str:
    return visit.render("agents/gone.html")


def _as_toml(rule: Rule) -> str:
    """Each of a rule's values reads the same in JSON and in TOML."""
    given = {name: value for name, value in msgspec.structs.asdict(rule).items() if value not in (None, ())}
    lines = (f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in given.items())
    return "[[rules]]\n" + "".join(lines)
