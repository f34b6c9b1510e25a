"""The Agents pages."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.management_scene import entry, install_pantry, press, tab, watching, write_pack
from tests.support.node import on_request, reply
from tests.support.ui_scene import chart

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"


def test_an_agent_is_added_changed_retyped_archived_and_deleted(site, browser):
    browser.expect_errors("400")
    page = browser.sign_in(site, "/agents")
    dialog = page.locator("dialog")
    press(page.locator("#main"), "Add an agent")
    dialog.get_by_label("Name").fill(MARKUP)
    dialog.get_by_role("combobox", name="Type").select_option("goose")
    dialog.locator("fieldset:visible").get_by_label("Model").fill("gpt-4o")
    dialog.get_by_label("Provider").fill("openai")
    press(dialog, "Add agent")
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("#main h1")).to_have_text(MARKUP)
    shown = site.call("agent.show", agent=MARKUP)
    assert (shown["model"], shown["options"], shown["channels"]) == (
        "gpt-4o",
        {"provider": "openai"},
        ["general"],
    )

    tab(page, "Settings")
    budget, rules = (
        page.get_by_role("form", name="Daily budget"),
        page.get_by_role("form", name="What wakes it"),
    )
    budget.get_by_label("US dollars").fill("2.5")
    page.locator("#main .tabs").get_by_role("link", name="Memory").click()
    expect(dialog).to_contain_text("Discard your changes?")
    press(dialog, "Cancel")
    rules.get_by_label("Rules").fill('[[rules]]\nname = "é \\"x\\""\nchannels = ["general"]')
    press(rules, "Save")
    expect(rules.get_by_label("Rules")).to_have_value(
        f'[[rules]]\nname = "é \\"x\\""\nchannels = ["{site.general}"]\nrequire_mention = false\n'
    )
    press(budget, "Save")
    site.until(lambda: site.runner.agents.find(MARKUP).config.daily_usd == 2.5)

    press(page, "Change type")
    dialog.get_by_role("combobox", name="Type").select_option("pi")
    press(dialog, "Preview")
    expect(dialog.get_by_role("alert")).to_contain_text("never asks")
    dialog.get_by_role("combobox", name="Type").select_option("codex")
    press(dialog, "Preview")
    expect(dialog).to_contain_text("model gpt-4o")
    assert site.call("agent.show", agent=MARKUP)["type"] == "goose"
    press(dialog, "Change type")
    expect(page.get_by_text("Type: Codex")).to_be_visible()

    press(page, "Archive")
    expect(page.locator("#main .bar .pill")).to_have_text("Archived")
    press(page, "Delete")
    press(dialog, "Delete for good")
    expect(page.get_by_text("No agents here yet")).to_be_visible()
    assert site.call("agent.list") == []


def test_its_activity_rules_memory_attention_and_plugin_tabs(site, browser):
    install_pantry(site)
    agent = site.add_agent("Tester", on_request("daily", *watching(site), {"run": ["true"]}, reply()))
    page = browser.sign_in(site, f"/agents/{agent.pubkey}")
    dialog = page.locator("dialog")
    tab(page, "Attention")
    press(page, "Turn on")
    expect(page.get_by_text("Attention is on")).to_be_visible()
    site.send("@Tester daily")
    (approval,) = site.until(site.runner.approvals.waiting)
    site.call("approval.decide", approval=approval.id, allow=True, always="true")
    press(entry(page, "standup"), "Pause")
    expect(entry(page, "standup").locator(".pill")).to_have_text("Inactive")

    tab(page, "Activity")
    expect(page.locator(".entries .pill")).to_have_text("Answered")
    page.locator(".entry-title a").click()
    expect(page.locator("#pane")).to_contain_text("watch_add")
    tab(page, "Permissions")
    press(entry(page, "true"), "Revoke")
    expect(page.get_by_text("When you always allow")).to_be_visible()
    assert site.call("approval.rules") == []

    tab(page, "Memory")
    press(page, "Add a memory")
    dialog.get_by_label("Name").fill("hives")
    dialog.get_by_label("Text").fill(MARKUP)
    press(dialog, "Save")
    expect(entry(page, "mem/hives").locator("pre")).to_have_text(MARKUP)
    press(page, "Edit mem/hives")
    dialog.get_by_label("Text").fill("mine")
    site.call("memory.write", agent="Tester", slug="hives", text="the agent's own change")
    press(dialog, "Save")
    expect(dialog.get_by_role("alert")).not_to_be_empty()
    assert site.call("memory.read", agent="Tester", slug="hives")["text"] == "the agent's own change"
    press(dialog, "Cancel")
    press(page, "Discard")

    tab(page, "Pantry")
    page.get_by_label("Most items").fill("7")
    page.get_by_label("Shop").select_option("grocer")
    page.get_by_label("Remind").check()
    press(page, "Save")
    expect(page.get_by_role("status")).to_have_text("Saved")
    (saved,) = site.call("plugin.tabs", agent="Tester", plugin="pantry")
    assert saved["values"] == {"most_items": 7, "shop": "grocer", "remind": True, "note": ""}


def test_an_agent_travels_as_a_file_a_card_in_chat_and_a_listing(site, browser, tmp_path):
    browser.expect_errors("400")
    agent = site.call("agent.add", settings={"name": "Scout", "type": "codex", "instructions": MARKUP})
    page = browser.sign_in(site, f"/agents/{agent['pubkey']}")
    dialog = page.locator("dialog")

    def adopt(name, model=""):
        expect(dialog.locator("pre")).to_have_text(MARKUP)
        dialog.get_by_label("Name").fill(name)
        dialog.get_by_role("textbox", name="Model").fill(model)
        press(dialog, "Import")
        expect(dialog).to_have_count(0)
        made = site.call("agent.show", agent=name)
        assert (made["type"], made["instructions"], made["permissions"]) == ("codex", MARKUP, "ask")
        assert made["model"] == model

    press(page, "Picture")
    dialog.locator("[type=file]").set_input_files(
        {"name": "a.png", "mimeType": "image/png", "buffer": chart()}
    )
    expect(page.locator(".identity img")).to_be_visible()
    press(page, "Share")
    with page.expect_download() as saved:
        press(dialog, "JSON")
    assert saved.value.suggested_filename == "Scout.agent.json"
    assert json.loads(saved.value.path().read_bytes())
    press(dialog, "List it")
    expect(dialog).to_have_count(0)
    press(page, "Share")
    press(dialog, "Post the card")
    press(page.locator("#main"), "Import agent")
    adopt("From chat")

    page.locator("#sidebar").get_by_role("link", name="Agents").click()
    press(page, "Import")
    dialog.locator("[type=file]").set_input_files(
        {"name": "a.json", "mimeType": "text/plain", "buffer": b"{"}
    )
    expect(dialog.get_by_role("alert")).to_contain_text("JSON")
    dialog.locator("[type=file]").set_input_files(saved.value.path())
    adopt("From a file", "gpt-5")
    tab(page, "Catalog")
    press(page, "Adopt")
    adopt("From the catalog")


def test_a_pack_shows_its_server_before_it_runs_and_its_team_can_be_edited(site, browser, tmp_path):
    site.add_agent("Tester")
    page = browser.sign_in(site, "/agents/packs")
    dialog = page.locator("dialog")
    press(page, "Install a pack")
    dialog.get_by_label("Folder").fill(write_pack(tmp_path / "pack", server=MARKUP))
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text(MARKUP)
    dialog.get_by_label("general").uncheck()
    press(dialog, "Install")
    page.get_by_role("link", name="Auditor").click()
    assert site.call("agent.show", agent="Auditor")["channels"] == []
    assert site.call("pack.list")[0]["waiting"]
    press(page, "Review")
    press(dialog, "Turn on")
    expect(page.get_by_text("its pack are off")).to_have_count(0)
    page.go_back()
    tab(page, "Packs")
    press(page, "Install a pack")
    dialog.get_by_label("Folder").fill(str(tmp_path / "pack"))
    press(dialog, "Preview")
    press(dialog, "Update")
    expect(entry(page, "Auditor")).to_have_count(1)
    expect(dialog).to_have_count(0)
    tab(page, "Packs")
    expect(page.get_by_role("button", name="Turn off skills and servers")).to_be_visible()

    tab(page, "Teams")
    press(page, "Edit Security review")
    dialog.get_by_label("Auditor").uncheck()
    dialog.get_by_label("Tester").check()
    dialog.get_by_label("Name").fill("Crew")
    press(dialog, "Save")
    expect(entry(page, "@Crew").locator(".name")).to_have_text(["Tester"])


def test_an_agent_joins_and_leaves_another_community(site, browser):
    site.add_agent("Tester")
    other = site.call("community.create", name="Allotment")["id"]
    page = browser.sign_in(site, f"/agents?community={other}")
    press(page, "Add here")
    page.get_by_role("link", name="Tester").click()
    tab(page, "Settings")
    press(page, "Remove")
    press(page.locator("dialog"), "Remove")
    expect(page.get_by_role("heading", name="In your other communities")).to_be_visible()
    assert site.call("agent.show", agent="Tester")["communities"] == [site.community.name]
