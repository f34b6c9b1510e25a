"""Pull requests in the UI, with a made-up GitHub."""

import re
import time
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.support.github import OFFLINE, SIGNED_OUT, URL, VIEWER, github  # noqa: F401

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def made_up(github):  # noqa: F811
    github.pull.fill()
    return github


def test_a_link_shows_its_state_and_opens_a_pane_that_stays_live(made_up, site, browser):
    merged = made_up.open(URL + "1", title=MARKUP)
    merged["state"] = "MERGED"
    site.send(f"Ready: {URL}/files, after [this]({merged.url}). Again: {URL}")
    page = browser.sign_in(site)
    first, second = page.locator(".pull.card").nth(0), page.locator(".pull.card").nth(1)
    expect(first.locator(".pill")).to_have_text(["Open", "1 check failed", "Conflicts"])
    expect(second.locator(".name, .pill")).to_have_text([MARKUP, "Merged"])
    expect(page.locator(".pull.card")).to_have_count(2)
    assert len(made_up.calls) == 1

    made_up.pull.review("mallory", "COMMENTED", lines=[(MARKUP, MARKUP)])
    made_up.pull.status(MARKUP, "SUCCESS", "javascript:alert(1)")
    first.focus()
    page.keyboard.press("Enter")
    pane = page.locator("#pane")
    for text in (
        "It conflicts with main",
        "CI / test (3.11)",
        "linus-example",
        "2 unresolved threads",
        MARKUP,
    ):
        expect(pane).to_contain_text(text)
    expect(pane.locator("img, a:not([href^='https://github.com/'])")).to_have_count(0)

    made_up.pull.check("test (3.11)", "SUCCESS")
    made_up.pull["mergeable"] = "MERGEABLE"
    site.call("plugin.call", plugin="github", operation="read", arguments={"url": URL})
    expect(first.locator(".pill")).to_have_text(["Open", "Checks running"])
    expect(pane).to_contain_text("No conflicts")
    made_up.pull["state"] = "CLOSED"
    pane.get_by_role("button", name="Read again").click()
    expect(first.locator(".pill")).to_have_text(["Closed"])


def test_offline_it_shows_its_age_and_signed_out_it_says_so(made_up, site, browser, monkeypatch):
    site.send(URL)
    with monkeypatch.context() as earlier:
        earlier.setattr(
            "buzznode.plugins.github.query.time", SimpleNamespace(time=lambda: time.time() - 7300)
        )
        site.call("plugin.call", plugin="github", operation="read", arguments={"url": URL})
    made_up.fault = OFFLINE
    site.stop()
    page = browser.sign_in(site.start())
    expect(page.locator(".pull.card")).to_contain_text("As of 2 hours ago, cannot update")
    page.locator(".pull.card").click()
    expect(page.locator("#pane .notice")).to_have_text("GitHub cannot be reached. This was read 2 hours ago.")
    expect(page.locator("#pane")).to_contain_text("3 files changed")

    made_up.fault = SIGNED_OUT
    site.send(URL + "1")
    expect(page.locator(".pull.card").last).to_contain_text("The GitHub CLI is signed out. Run gh auth login")
    browser.expect_errors("400")
    site.call("plugin.disable", plugin="github")
    expect(page.locator("#pane")).to_contain_text("plugin github is off")
    expect(page.locator(".pull.card")).to_have_count(0)


def test_a_link_is_read_only_once_it_is_in_view(made_up, site, browser):
    message = site.send(made_up.open(URL + "1", title="Far above").url)
    site.send("line\n" * 100 + URL)
    site.send("The end.")
    page = browser.sign_in(site, "/")
    cards = page.locator(".pull.card")
    expect(cards.last).to_contain_text("Conflicts")
    assert [call["number0"] for call in made_up.calls if "number1" not in call] == [7]
    cards.first.scroll_into_view_if_needed()
    expect(cards.first).to_contain_text("Far above")
    site.call("message.edit", message=message, text=URL)
    expect(cards.first).to_contain_text("Retry uploads")


def test_rules_are_edited_in_settings(made_up, site, browser):
    browser.expect_errors("400")
    page = browser.sign_in(site, "/settings/plugins/github")
    rules, save = page.get_by_role("textbox", name="Rules"), page.get_by_role("button", name="Save")
    expect(rules).to_have_value("deny author:@me prefix:🤖")
    rules.fill("allow org:acme\ndeny body:/(?=x)/")
    save.click()
    expect(page.locator("#main .form-error")).to_contain_text(re.compile("[Ll]ine 2: lookaround"))
    rules.fill("allow org:acme")
    page.get_by_label("When no rule matches").select_option("ignore")
    save.click()
    expect(page.locator(".toast")).to_have_text("Saved")
    assert site.call("plugin.tabs", plugin="github")[0]["values"] == {
        "rules": "allow org:acme",
        "otherwise": "ignore",
    }
    assert made_up.calls == []
    page.get_by_role("button", name="Check now").click()
    expect(page.locator("#main")).to_contain_text(VIEWER)
