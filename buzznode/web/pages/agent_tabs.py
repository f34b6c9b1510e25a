"""The tabs of one of the owner's agents."""

import json
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Annotated, Any

import msgspec

from buzznode.agents.registry import Agent
from buzznode.agents.rules import Rule
from buzznode.errors import BuzzError
from buzznode.web.pages import Handler, Page, Visit
from buzznode.web.views.agents import own_person, type_labels
from buzznode.web.views.work import remedies_for

page = Page()

Facts = dict[str, Any]

_LISTED_TURNS = 50
_EXCERPT_CHARACTERS = 80


def _tab(path: str, template: str) -> Callable[[Callable[..., Awaitable[Facts]]], Handler]:
    """The function gives what this tab shows, beyond what all do. An open page's agent may be deleted."""

    def add(content: Callable[..., Awaitable[Facts]]) -> Handler:
        @page.get("/agents/{agent}" + path)
        @wraps(content)
        async def show(visit: Visit, agent: str, **query: object) -> str:
            if (found := visit.node.runner.agents.get(agent)) is None:
                return visit.render("agents/gone.html")
            facts = await _common(visit, found) | await content(visit, agent, **query)
            return visit.render(template, **facts)

        return show

    return add


async def _common(visit: Visit, agent: Agent) -> Facts:
    is_here = visit.community.id in agent.communities and not agent.deleting
    return {
        "agent": await visit.call("agent.show", agent=agent.pubkey),
        "person": own_person(visit, agent),
        "kind": visit.node.runner.launcher.types.get(agent.config.type),
        "type_label": type_labels(visit).get(agent.config.type, agent.config.type),
        "is_here": is_here,
        "plugin_tabs": await visit.call("plugin.tabs", agent=agent.pubkey) if is_here else [],
    }


@_tab("", "agents/overview.html")
async def overview(visit: Visit, agent: str) -> Facts:
    config, findings = visit.node.runner.agents.find(agent).config, await visit.call("readiness.known")
    teams = await visit.call("team.list")
    return {
        "finding": findings.get(f"agent {config.name}") or findings.get(config.type),
        "is_asking": any(each.agent == agent for each in visit.node.runner.approvals.waiting()),
        "unaccepted_packs": [
            each["pack"]
            for each in await visit.call("pack.list")
            if each["waiting"] and config.name in each["agents"]
        ],
        "teams": [team["name"] for team in teams if any(each["pubkey"] == agent for each in team["members"])],
        "waiting": await _wakes(visit, agent),
    }


@_tab("/settings", "agents/settings.html")
async def settings(visit: Visit, agent: str) -> Facts:
    config = visit.node.runner.agents.find(agent).config
    return {
        "findings": await visit.call("readiness.known"),
        "devices": await visit.call("device.list"),
        "chosen_workspace": config.workspace,
        "rules": "\n".join(map(_as_toml, config.rules)),
    }


@_tab("/permissions", "agents/permissions.html")
async def permissions(visit: Visit, agent: str) -> Facts:
    allowlist = visit.node.runner.agents.find(agent).config.allowlist
    return {
        "rules": [rule for rule in await visit.call("approval.rules") if rule["agent"] == agent],
        "allowed": [(key, visit.me.directory.label(key)) for key in allowlist],
    }


@_tab("/activity", "agents/activity.html")
async def activity(
    visit: Visit, agent: str, limit: Annotated[int, msgspec.Meta(ge=1)] = _LISTED_TURNS
) -> Facts:
    turns = await visit.call("agent.turns", agent=agent, limit=limit)
    wakes = await _wakes(visit, agent, recent=True, limit=limit)
    return {
        "turns": turns,
        "wakes": {wake["id"]: wake for wake in wakes},
        "waiting": await _wakes(visit, agent),
        "places": {
            channel.id: "a direct message" if channel.is_dm else f"#{channel.name}"
            for channel in visit.me.channels()
        },
        "more": limit + _LISTED_TURNS if len(turns) == limit else None,
    }


@_tab("/memory", "agents/memory.html")
async def memory(visit: Visit, agent: str) -> Facts:
    is_in = visit.community.id in visit.node.runner.agents.find(agent).communities
    return {"entries": await visit.call("memory.list", agent=agent) if is_in else []}


@_tab("/plugin", "agents/plugin_tab.html")
async def plugin_tab(visit: Visit, agent: str, plugin: str, tab: str) -> Facts:
    return {"plugin": plugin, "title": tab}


async def _wakes(visit: Visit, agent: str, **which: object) -> list[Facts]:
    """As `wake.list` has them, each with the request behind it and the owner's buttons."""
    wakes = visit.node.runner.wakes
    return [
        wake | {"request": _request(visit, wake), "remedies": remedies_for(visit, wakes.get(wake["id"]))}
        for wake in await visit.call("wake.list", agent=agent, **which)
    ]


def _request(visit: Visit, wake: Facts) -> str:
    """The start of the message behind a wake, if the owner can read it here."""
    if not wake["event"]:
        return f"Woken by {wake['source']}"
    try:
        text = " ".join(visit.me.event(wake["event"]).event.content[: _EXCERPT_CHARACTERS * 2].split())
    except BuzzError:
        return ""
    return text if len(text) <= _EXCERPT_CHARACTERS else f"{text[:_EXCERPT_CHARACTERS]}…"


def _as_toml(rule: Rule) -> str:
    """Each of a rule's values reads the same in JSON and in TOML."""
    given = {name: value for name, value in msgspec.structs.asdict(rule).items() if value not in (None, ())}
    lines = (f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in given.items())
    return "[[rules]]\n" + "".join(lines)
