"""The first run, and making agent types ready. The agent types here are made up."""

import os
import shutil
import sys

import psutil
import pytest
from playwright.sync_api import expect

from buzznode.harness.adapter import AgentType
from tests.support.browser import message
from tests.support.management_scene import bare_machine, entry  # noqa: F401

AGENT = """
import json, pathlib, sys
signed_in = pathlib.Path(sys.argv[0]).with_name("signed-in")
if sys.argv[1:] == ["login"]:
    print("Visit https://accounts.example/start?a=<b>\\nPaste code here > ", end="", flush=True)
    if input() != "4711":
        sys.exit("\\nThat code is wrong.")
    sys.exit(signed_in.touch())
for line in sys.stdin:
    asked = json.loads(line)
    said = {"result": {"protocolVersion": 1, "sessionId": "one"}}
    if asked["method"] == "session/new" and not signed_in.exists():
        said = {"error": {"code": -32000, "message": "Authentication required"}}
    print(json.dumps({"jsonrpc": "2.0", "id": asked.get("id")} | said), flush=True)
"""


def program(path, source):
    path.write_text(f"#!{sys.executable}\n{source}")
    path.chmod(0o755)


@pytest.fixture
def programs(bare_machine, site):  # noqa: F811
    """The only types that need a program are Wren, whose sign-in needs no terminal, and Finch."""
    types = site.runner.launcher.types
    for key in [key for key in types if key not in ("scripted", "acp")]:
        del types[key]
    common = {"asks": None, "sign_in_arguments": ("login",)}
    types["wren"] = AgentType(key="wren", title="Wren", command=("wren",), signs_in_by_browser=True, **common)
    types["finch"] = AgentType(
        key="finch", title="Finch", command=("finch",), packages=("finch@1",), **common
    )
    return bare_machine


def test_with_no_agent_installed_the_keyboard_alone_reaches_a_handoff(programs, site, browser):
    page = browser.sign_in(site)
    expect(page.get_by_label("What should they call you?")).to_be_focused()
    page.keyboard.press("Control+a")
    page.keyboard.type("<b>Noor</b>\n")
    expect(page.get_by_text("No agent is ready yet")).to_be_visible()
    watch = page.get_by_role("button", name="Watch a handoff")
    for _ in range(8):
        if not watch.evaluate("button => button === document.activeElement"):
            page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#main h1")).to_have_text("first-handoff")
    expect(page.locator("#sidebar footer .name")).to_have_text("<b>Noor</b>")
    expect(message(page, "please write it", "#pane")).to_be_visible()
    assert (site.services.home.workspaces / "first-handoff/PLAN.md").exists()


def test_the_setup_can_be_skipped_for_good(site, browser):
    page = browser.sign_in(site)
    page.get_by_role("button", name="Skip the setup").click()
    expect(page.locator("#main h1")).to_have_text("general")
    page.goto(site.url)
    expect(page.locator("#main h1")).to_have_text("general")


def test_signing_in_runs_the_agents_own_program_and_leads_to_a_team(programs, site, browser):
    program(programs / "wren", AGENT)
    program(programs / "finch", AGENT)
    page = browser.sign_in(site, "/welcome/agents")
    entry(page, "Finch").get_by_role("button", name="Sign in").click()
    dialog = page.locator("dialog")
    expect(dialog.locator("code")).to_have_text(f"{programs / 'finch'} login")
    dialog.get_by_role("button", name="Check again").click()
    expect(dialog.get_by_role("alert")).to_contain_text("not signed in")
    page.keyboard.press("Escape")

    entry(page, "Wren").get_by_role("button", name="Sign in").click()
    for code in ("1", "4711"):
        dialog.get_by_role("button", name="Sign in").click()
        expect(dialog.get_by_role("link")).to_have_attribute("href", "https://accounts.example/start?a=<b>")
        dialog.get_by_label("Code").fill(code)
        page.keyboard.press("Enter")
        if code == "1":
            expect(dialog.get_by_role("alert")).to_contain_text("That code is wrong.")
    page.get_by_role("link", name="Use Wren").click()
    page.get_by_label("What should they do?").fill("Count the hives")
    page.get_by_role("button", name="Start the handoff").click()
    expect(page.locator("#main h1")).to_have_text("first-handoff")
    assert site.texts("first-handoff")[0] == "@Planner Count the hives"
    assert {agent.config.type for agent in site.runner.agents} == {"wren"}


@pytest.mark.slow
def test_cancelling_a_sign_in_ends_its_program(programs, site, browser):
    program(programs / "wren", AGENT)
    page = browser.sign_in(site, "/settings")
    entry(page, "Wren").get_by_role("button", name="Sign in").click()
    page.locator("dialog").get_by_role("button", name="Sign in").click()
    expect(page.get_by_label("Code")).to_be_visible()
    running = [each for each in psutil.Process().children() if each.status() != "zombie"]
    (signing_in,) = (each for each in running if each.cmdline()[1:] == [str(programs / "wren"), "login"])
    page.get_by_role("button", name="Cancel").click()
    signing_in.wait(20)


async def test_a_real_team_can_follow_the_scripted_pair(node):
    node.runner.launcher.types["wren"] = AgentType(key="wren", title="Wren", asks=None)
    await node.call("welcome.play")
    asked = await node.call("welcome.start", type="wren", request="Count the hives")
    await node.call("wake.list")
    assert [wake.agent for wake in node.wakes(asked["message"])] == [
        node.runner.agents.find("Wren Planner").pubkey
    ]


def test_cancelling_an_install_ends_npm(programs, site, browser, tmp_path):
    os.mkfifo(started := tmp_path / "started")
    program(programs / "node", "")
    program(
        programs / "npm",
        f"import os, signal\nopen({str(started)!r}, 'w').write(str(os.getpid()))\nsignal.pause()",
    )
    page = browser.sign_in(site, "/settings")
    entry(page, "Finch").get_by_role("button", name="Install").click()
    page.locator("dialog").get_by_role("button", name="Install").click()
    expect(page.get_by_text("Cancel stops it")).to_be_visible()
    npm = psutil.Process(int(started.read_text()))
    page.get_by_role("button", name="Cancel").click()
    npm.wait(20)
    assert not (site.services.home.path / "adapters/finch").exists()


def test_an_adapter_is_installed_from_an_archive(programs, site, browser, tmp_path):
    modules = tmp_path / "made/node_modules"
    for folder in (".bin", "finch"):
        (modules / folder).mkdir(parents=True)
    (modules / "finch/package.json").write_text('{"version": "1"}')
    program(modules / ".bin/finch", AGENT)
    program(programs / "node", "")
    archive = shutil.make_archive(tmp_path / "finch", "gztar", modules.parent)
    page = browser.sign_in(site, "/welcome/agents")
    entry(page, "Finch").get_by_role("button", name="Install").click()
    page.get_by_text("This machine has no network").click()
    page.get_by_label("Archive").fill(archive)
    page.locator("dialog").get_by_role("button", name="Install").click()
    expect(entry(page, "Finch").locator(".pill")).to_have_text("Signed out")
