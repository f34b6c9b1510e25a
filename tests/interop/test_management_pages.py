"""The pages that manage the node: under axe-core, and with the real agents' own sign-in."""

# ruff: noqa: F811

import psutil
import pytest
from playwright.sync_api import expect

from tests.support import management_scene
from tests.support.browser import NARROW, NO_NODE, WIDE, message, serious_violations
from tests.support.management_scene import bare_machine, entry, press  # noqa: F401
from tests.support.mock_model import MockModel
from tests.support.node import NodeProcess
from tests.support.real_agents import RealAgents


@pytest.mark.parametrize(("theme", "size"), [("light", WIDE), ("dark", NARROW)])
def test_no_page_has_a_serious_violation(bare_machine, site, browser, theme, size):
    management_scene.install_pantry(site)
    paths = site.run(management_scene.fill, site.local)
    page = browser.sign_in(site, "/agents")
    page.emulate_media(color_scheme=theme)
    page.set_viewport_size(size)
    found = {name: serious_violations(page) for name in management_scene.tour(page, site.url, paths)}
    assert len(found) > len(paths)
    assert not any(found.values()), "\n".join(f"{name}: {each}" for name in found for each in found[name])


@pytest.mark.parametrize(
    ("kind", "title", "provider"), [("claude", "Claude Code", "claude"), ("codex", "Codex", "openai")]
)
def test_a_real_sign_in_gives_its_link_and_ends_on_cancel(
    site, browser, tmp_path, monkeypatch, kind, title, provider
):
    RealAgents(tmp_path / "user", None, [kind]).apply(monkeypatch)
    monkeypatch.setenv("BROWSER", "true")
    page = browser.sign_in(site, "/welcome/agents")
    entry(page, title).get_by_role("button", name="Sign in").click(timeout=90_000)
    press(page.locator("dialog"), "Sign in")
    link = page.get_by_role("link", name="Open the sign-in page")
    expect(link).to_be_visible(timeout=60_000)
    assert provider in link.get_attribute("href").split("/")[2]
    children = psutil.Process().children(recursive=True)
    signing_in = [child for child in children if child.status() != "zombie" and "login" in child.cmdline()]
    assert signing_in
    press(page, "Cancel")
    assert not psutil.wait_procs(signing_in, 30)[1]


def test_the_first_run_finds_a_local_model_and_hands_off(site, browser, tmp_path, monkeypatch):
    RealAgents(tmp_path / "user", None, []).apply(monkeypatch)
    rules = [
        {"when": "days are left", "steps": [{"tool": "send", "args": {"text": "@Builder here is the plan"}}]},
        {"when": "here is the plan", "steps": [{"tool": "send", "args": {"text": "It is built."}}]},
    ]
    with MockModel(rules, port=8080):  # llama.cpp's usual one, in this test's own network
        page = browser.sign_in(site, "/welcome/agents")
        page.get_by_role("link", name="Use this model").click()
        press(page, "Start the handoff")
        expect(message(page, "It is built.", "#pane")).to_be_visible(timeout=60_000)


def test_bringing_an_identity_has_no_serious_violation_and_its_names_stay_text(site, browser, tmp_path):
    browser.expect_errors(NO_NODE)  # between the two nodes
    markup, passphrase = "<img id=planted>", "a long made-up one"
    site.call("community.rename", name=markup)
    site.call("db.backup", path=str(file := tmp_path / f"{markup}.zip"), passphrase=passphrase)
    with NodeProcess(tmp_path / "new") as new:
        page = browser.open(new.start().call("session.link"))
        expect(page.get_by_text("Already have an identity?")).to_be_visible()
        assert not serious_violations(page)
        press(page, "Bring it here")
        page.locator("dialog [type=file]").set_input_files(file)
        expect(page.locator(".dropzone")).to_contain_text(markup)
        page.get_by_label("Its passphrase").fill(passphrase)
        press(page, "Use this file")
        expect(page.locator("dialog")).to_contain_text(f"It has the history of {markup}")
        assert not serious_violations(page)
        page.close()


def test_markup_in_any_name_stays_text_on_every_page(bare_machine, site, browser):
    markup = "\"'><img id=planted>"
    management_scene.install_pantry(site)
    paths = site.run(management_scene.fill, site.local)
    for name in ("Planner", "Tester"):
        texts = {"name": name + markup, "about": markup, "instructions": markup}
        site.call("agent.edit", agent=name, settings=texts)
    site.call("memory.write", agent=f"Tester{markup}", slug="notes", text=markup)
    site.call("team.edit", team="Crew", name=f"Crew{markup}", instructions=markup)
    site.call("channel.edit", channel="general", name=f"general{markup}")
    for operation in ("member.rename", "device.rename"):
        site.call(operation, name=f"Ada{markup}")
    page, showing = browser.sign_in(site, "/agents"), set()
    for name in management_scene.tour(page, site.url, paths):
        assert not page.locator("#planted").count(), name
        if markup in page.locator("dialog, #main").last.inner_text():
            showing.add(name)
    assert showing >= {"inbox", "members"}
    assert showing >= {"agents", "teams", "memory", "usage", "sync", "keys", "audit", "dialog-delete-agent"}
