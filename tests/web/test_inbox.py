"""Each answer that the owner can give in the inbox."""

import pytest
from playwright.sync_api import expect

from buzznode.agents import approvals
from buzznode.agents.drafts import Drafts
from tests.support.management_scene import press, watching
from tests.support.node import on_request, reply
from tests.support.ui_scene import add_person, say

pytestmark = pytest.mark.slow


def card(page, text):
    return page.locator("#main article", has_text=text)


def test_a_denied_change_is_not_made_and_an_expired_request_resumes(site, browser, tmp_path, monkeypatch):
    outside = tmp_path / "outside.txt"
    steps = ({"write": str(outside), "text": "new line\n"}, reply("written"))
    resumed = {"when": "<approved>", "steps": list(steps)}
    site.add_agent("Builder", resumed, on_request("write", *steps, denied=[reply("denied")]))
    page = browser.sign_in(site, "/inbox")
    asked = site.send("@Builder write it")
    expect(card(page, "outside.txt").locator(".added")).to_have_text("+new line")
    press(page, "Deny")
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    site.wake_in(asked, "answered")
    assert (site.texts()[-1], outside.exists()) == ("denied", False)

    monkeypatch.setattr(approvals, "APPROVAL_SECONDS", 0)
    asked = site.ask("@Builder write it again")
    assert not outside.exists()
    press(page, "Approve and resume")
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    site.call("wake.settle")
    assert (site.texts(thread=asked)[-1], outside.read_text()) == ("written", "new line\n")


def test_held_and_paused_wakes_are_let_go_or_dismissed(site, browser):
    mira = site.run(add_person, site.local, "Mira")
    site.add_agent("Scout", on_request("ask", reply()))
    site.add_agent("Spent", on_request("ask", reply()), daily_turns=0)
    held = [site.run(say, mira, f"@Scout ask {word}") for word in ("first", "second", "third", "fourth")]
    paused = site.send("@Spent ask anyway")
    page = browser.sign_in(site, "/inbox")
    press(card(page, "ask first"), "Dismiss")
    site.wake_in(held[0], "refused")
    press(card(page, "ask second"), "Release")
    site.wake_in(held[1], "answered")
    expect(card(page, "Mira:")).to_have_count(2)
    press(page, "Release all")
    press(page.locator("dialog"), "Release all")
    for message in held[2:]:
        site.wake_in(message, "answered")
    site.call("agent.edit", agent="Spent", settings={"daily_turns": 1})
    site.wake_in(paused, "answered")
    paused = site.send("@Spent ask once more")
    press(card(page, "once more"), "Continue")
    site.wake_in(paused, "answered")
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()


def test_drafts_are_changed_or_rejected_and_attention_is_enabled(site, browser):
    def draft(name, kind):
        return {"tool": "agent_create", "args": {"type": kind, "name": name, "instructions": "Be tidy."}}

    site.add_agent(
        "Planner",
        on_request("staff", draft("Linter", "acp"), draft("Idler", "codex"), reply()),
        on_request("daily", watching(site)[0], reply()),
    )
    site.ask("@Planner staff the team")
    site.ask("@Planner report daily")
    page = browser.sign_in(site, "/inbox")
    dialog = page.locator("dialog")
    press(card(page, "Idler"), "Reject")
    expect(card(page, "Linter").locator(".notice.bad")).to_have_text(
        "an agent of type acp needs the command that starts it"
    )
    press(card(page, "Linter"), "Accept with changes…")
    dialog.get_by_label("Name").fill("Tidier")
    dialog.get_by_label("Command").fill("made-up-agent\n--acp")
    press(dialog, "Accept")
    press(page, "Enable and retry")
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    assert [(each["name"], each["command"], each["permissions"]) for each in site.call("agent.list")] == [
        ("Planner", [], "ask"),
        ("Tidier", ["made-up-agent", "--acp"], "ask"),
    ]
    assert not site.run(Drafts(site.runner).waiting)
    assert site.call("attention.list", agent="Planner")[0]["on"]
