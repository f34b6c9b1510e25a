"""A node with something of everything for the pages that manage it, and a tour of those pages."""

import itertools
import json
import random
import re
import time

import pytest
from playwright.sync_api import expect

from buzznode.harness.contract import Usage
from buzznode.harness.launcher import Launcher
from buzznode.plugins.storage import Store
from buzznode.plugins.usage import ledger
from tests.support.browser import ThreadedNode
from tests.support.mock_model import MockModel
from tests.support.node import on_request, reply
from tests.support.ui_scene import add_person, say

PANTRY = """
import msgspec
from typing import Literal
from buzznode.plugins.api import Plugin, Tab

class Limits(msgspec.Struct):
    most_items: int = 20
    shop: Literal["market", "grocer"] = "market"
    remind: bool = False
    note: str = ""

def setup(host):
    host.add_tab(Tab("Pantry", per_agent=True, settings=host.settings(Limits)))

PLUGIN = Plugin(description="Keeps a shopping list for each agent.", setup=setup)
"""
_WATCH = {
    "interest": "release",
    "id": "standup",
    "type": "timer",
    "interval_secs": 86400,
    "max_occurrences": 30,
}
_WATCH |= {"prompt": "Post what changed since yesterday.", "expected_state": "object-v1:absent"}
_DRAFT = {"type": "acp", "name": "Linter", "instructions": "Keep the style even. Change no behaviour."}
_turn_numbers = itertools.count(10**6)


@pytest.fixture
def bare_machine(chromium, tmp_path, monkeypatch):
    """Discovery finds only what is put in the returned folder, and a mock as the local model.

    It takes `chromium` so that the browser is found first.
    """
    programs, check = tmp_path / "bin", Launcher.check
    programs.mkdir()
    monkeypatch.setenv("PATH", str(programs))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SHELL", raising=False)
    with MockModel() as model:

        def check_the_mock(self, key, **own):
            mock = {"options": {"base_url": f"{model.url}/v1"}} if key == "local" else {}
            return check(self, key, **own | mock)

        monkeypatch.setattr(Launcher, "check", check_the_mock)
        yield programs


@pytest.fixture
def other(tmp_path):
    """Someone else's node."""
    (tmp_path / "other").mkdir()
    node = ThreadedNode(tmp_path / "other").start()
    yield node
    node.stop()


def install_pantry(site):
    """Plugins are found at a start."""
    site.stop()
    (site.folder / "home/plugins").mkdir()
    (site.folder / "home/plugins/pantry.py").write_text(PANTRY)
    site.start()


def watching(node):
    """A scripted agent's steps that set it the timer `standup`."""
    interest = {
        "id": "release",
        "instructions": "Keep the release moving.",
        "expected_state": "object-v1:absent",
    }
    return [
        {"tool": "interest_set", "args": interest},
        {"tool": "watch_add", "args": _WATCH | {"channel": node.general}},
    ]


def write_pack(folder, name="Security review", server="scan-server"):
    (folder / ".plugin").mkdir(parents=True)
    manifest = {"id": "security", "name": name, "version": "1.2.0", "personas": ["auditor.persona.md"]}
    (folder / ".plugin/plugin.json").write_text(json.dumps(manifest | {"description": "Looks for leaks."}))
    (folder / ".mcp.json").write_text(json.dumps({"mcpServers": {"scan": {"command": server}}}))
    front = "name: auditor\ndisplay_name: Auditor\ndescription: Reads each change for secrets."
    (folder / "auditor.persona.md").write_text(f"---\n{front}\n---\nReport each finding with its line.\n")
    return str(folder)


async def record_usage(node, agent, days_ago, usage, root=None):
    """A measured turn, as the Usage plugin stores one."""
    at, number = time.time() - days_ago * 86400, next(_turn_numbers)
    entry = ledger.Entry(
        turn=number, at=at, agent=agent.pubkey, name=agent.config.name, type=agent.config.type,
        conversation=f"{agent.pubkey}/{root}", channel=node.general, root=root, usage=usage,
    )  # fmt: skip
    key = f"turn/{node.community.id}/{int(at // 86400)}/{number}"
    await Store(node.services.db, "usage").put({key: entry})


async def fill(node):
    """Returns the path of each page, by name."""
    mira = await add_person(node, "Mira Okafor")
    pack = await node.call("pack.inspect")
    choices = {"*": {"type": "claude"}, "reviewer": {"type": "codex", "model": "gpt-5"}}
    await node.call("pack.install", digest=pack["digest"], choices=choices)
    path = write_pack(node.folder / "pack")
    digest = (await node.call("pack.inspect", path=path))["digest"]
    await node.call("pack.install", digest=digest, path=path, choices={"*": {"type": "local"}})
    tester = await node.add_agent(
        "Tester",
        on_request("daily", *watching(node), reply("Set.")),
        on_request("staff", {"tool": "agent_create", "args": _DRAFT}, reply("I have proposed one.")),
        on_request("clean", {"run": ["rm", "-r", "build/cache"]}),
        on_request("deploy", {"fail": "the staging host refused the connection"}),
        on_request("hello", {"usage": {"input": 61000, "output": 900, "cost_usd": 0.42}}, reply("Hello.")),
        {"when": "<buzz-timer>", "steps": [reply("Two commits since yesterday.")]},
        about="Runs the tests and reports what broke.",
        instructions="Run the whole suite before you answer.\nSay plainly what you did not test.",
    )
    await node.call("attention.switch", agent="Tester", on=True)
    asked = [await node.ask(f"@Tester {text}") for text in ("hello", "report daily", "deploy it to staging")]
    await node.call("attention.ring", agent="Tester", watch="standup")
    await node.wake_in(await say(mira, "@Tester could you check the export too?"), "held")
    await node.wake_in(await say(mira, "@Tester and the import, while you are there?"), "held")
    await node.ask("@Tester staff the team")
    await node.send("@Tester clean up")
    await node.until(node.runner.approvals.waiting)
    await node.call("wake.settle")
    await node.call("agent.allow", agent="Planner", member=mira.pubkey)
    await node.call("memory.write", agent="Tester", slug="core", text="Ada prefers short reports.")
    await node.call("memory.write", agent="Tester", slug="flaky", text="test_export fails below 5 °C.")
    await node.call("catalog.share", agent="Reviewer")
    await node.call("community.create", name="Allotment")
    await node.call("device.rename", name="laptop")
    planner, reviewer, auditor = map(node.runner.agents.find, ("Planner", "Reviewer", "Auditor"))
    roots, chance = [await say(mira, "Why do the scales drift in the cold?"), *asked], random.Random(1)
    for day in range(40):
        for agent in (planner, reviewer) if day % 7 not in (2, 3) else [auditor] * (day % 7 == 2):
            cost = None if agent is auditor else chance.uniform(0.3, 6)
            used = Usage(input=41_000, output=5200, cache_read=310_000, cache_write=0, cost_usd=cost)
            await record_usage(node, agent, day, used, chance.choice(roots))
    mine, real = f"/agents/{tester.pubkey}", f"/agents/{planner.pubkey}"
    return {
        "welcome": "/welcome",
        "welcome-agents": "/welcome/agents",
        "welcome-handoff": "/welcome/handoff?type=claude",
        "agents": "/agents",
        **{name: f"/agents/{name}" for name in ("teams", "packs", "catalog")},
        "overview": mine,
        "overview-real": real,
        **{name: f"{mine}/{name}" for name in ("activity", "memory")},
        "agent-settings": f"{real}/settings",
        "permissions": f"{real}/permissions",
        "attention": f"{mine}/plugin?plugin=attention&tab=Attention",
        "plugin-tab": f"{mine}/plugin?plugin=pantry&tab=Pantry",
        "usage": "/usage",
        "usage-30": "/usage?days=30",
        "gone": f"/agents/{mira.pubkey}",
        "own-profile": f"/members?pane=/people/{node.owner.pubkey}",
        "sync": "/sync",
        "settings": "/settings",
        **{name: f"/settings/{name}" for name in ("plugins", "communities", "keys", "audit", "node")},
        "inbox": "/inbox",
        "members": f"/members?pane=/people/{mira.pubkey}",
        "github": "/settings/plugins/github",
    }


def tour(page, url, paths):
    """Show each page, then each dialog, and yield its name."""
    for name, path in paths.items():
        page.goto(url + path)
        page.locator("#sidebar .item").first.wait_for(state="attached")
        page.locator("#main h1").wait_for(state="attached")
        if "pane=" in path:
            page.locator("#pane .content").wait_for()
        page.locator("#main .under-way").wait_for(state="detached")
        yield name
    agent = paths["overview-real"].rpartition("/")[2]
    dialogs = [
        *("add-agent?type=local", "import-agent", "team", "pack-equipment?pack=security", "install/claude"),
        *(f"{name}/{agent}" for name in ("memory", "picture", "delete-agent", "export-agent")),
        *("import-agent?listing=Reviewer", "import-history", "exchange", "community", "name-device"),
        *("succession", "draft/1", "add-member"),
        *("add-peer", "join-hosted", "listen", "export-history", "backup", "link-device", "export-key"),
        *("type-defaults/claude", f"retype/{agent}", "pack", "invite", "check"),
    ]
    for position, dialog in enumerate(dialogs):
        name = re.match(r"[\w?-]+", dialog)[0].replace("?", "-")
        open_dialog(page, f"/dialogs/{dialog}")
        yield f"dialog-{name}"
        if position >= len(dialogs) - 4:
            page.locator("dialog [type=submit]").click()
            page.locator("dialog [data-to]").wait_for(state="detached")
            yield f"dialog-{name}-next"
        page.locator("dialog [aria-label=Close]").click()


def open_dialog(page, path):
    """As a button with `data-dialog` does, wherever that button is."""
    page.evaluate(
        """path => {
            const button = document.body.appendChild(document.createElement("button"));
            button.dataset.dialog = path;
            button.click();
            button.remove();
        }""",
        path,
    )
    page.locator("dialog[open]").wait_for()


def entry(page, title):
    return page.locator(".entries > li", has=page.locator(".entry-title", has_text=title))


def tab(page, name):
    page.locator("#main .tabs").get_by_role("link", name=name).click()
    expect(page.locator("#main .tabs [aria-current]")).to_have_text(name)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()
