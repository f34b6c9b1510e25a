"""Where a link, a slip of the hand or someone else's timing could make the UI do what was not meant."""

from playwright.sync_api import expect

from buzznode.chat.attachments import attach
from tests.support.management_scene import press
from tests.support.node import on_request
from tests.support.ui_scene import add_person, say

BUTTON = '<button id="planted" data-op="channel.create" data-args=\'{"name": "planted"}\'>Go on</button>'


def test_no_address_shows_a_message_or_a_file_as_a_page(site, browser):
    mira = site.run(add_person, site.local, "Mira")
    upload = site.run(attach, mira, BUTTON.encode(), "notes.txt")
    text = f"/messages/{site.run(say, mira, BUTTON, tags=[upload])}/text"
    page = browser.in_general(site)
    file = page.locator("a.file").get_attribute("href")
    addresses = {text: "#main", "/sync/export?format=jsonl": "#main"}
    addresses |= {f"/inbox?pane={path}": "#pane" for path in (text, file)}
    for address, area in addresses.items():
        page.goto(site.url + address)
        expect(page.locator(area)).not_to_be_empty()
        expect(page.locator(f"{area} button[data-op]")).to_have_count(0, timeout=1)
        expect(page.locator(area)).to_contain_text("This cannot be shown")


def test_a_double_click_approves_one_request(site, browser):
    for count, name in enumerate(("Maker", "Tester"), 1):
        site.add_agent(name, on_request("go", {"run": ["echo", name]}))
        site.send(f"@{name} go")
        site.until(lambda count=count: len(site.runner.approvals.waiting()) == count)
    page = browser.sign_in(site, "/inbox")
    page.get_by_role("button", name="Approve").first.click()
    expect(page.locator(".approval")).to_have_count(1)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    assert page.evaluate("document.activeElement.textContent").strip() == "Approve"  # it was hit
    press(page, "Deny")
    expect(page.locator(".approval")).to_have_count(0)
    states = site.run(site.services.db.rows, "SELECT json ->> 'state' FROM approvals ORDER BY id")
    assert states == [("allowed",), ("denied",)]


def test_a_canvas_that_changes_before_typing_begins_keeps_that_change(site, browser):
    site.call("channel.canvas_set", channel="general", text="First")
    page = browser.sign_in(site, f"/chat/{site.general}?pane=/chat/{site.general}/canvas")
    page.locator("#pane").get_by_role("link", name="Edit").click()
    editor = page.locator("#pane textarea")
    expect(editor).to_have_value("First")
    site.call("channel.canvas_set", channel="general", text="First, second")
    expect(editor).to_have_value("First, second")
