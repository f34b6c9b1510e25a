"""The less usual things that the managing pages do, each from its button to its effect."""

import re
import socket

import psutil
import pytest
import trio
from playwright.sync_api import expect

from buzznode.agents.life.pictures import picture_of
from buzznode.errors import BuzzError
from buzznode.web.api import db
from tests.support import management_scene
from tests.support.management_scene import bare_machine, entry, press  # noqa: F401
from tests.support.node import NodeProcess, on_request, reply
from tests.support.ui_scene import add_person, chart, say

PASSPHRASE = "a long enough passphrase"


def listening_on(port):
    found = psutil.Process().net_connections()
    return [each.laddr.ip for each in found if each.status == "LISTEN" and each.laddr.port == port]


def test_the_node_listens_where_it_is_told_and_stops(site, browser):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    page = browser.sign_in(site, "/sync")
    dialog = page.locator("dialog")
    press(page, "Listen")
    dialog.get_by_label("Name or address").fill("127.0.0.1")
    dialog.get_by_label("Port").fill(str(port))
    dialog.get_by_label("Listen on one address alone").fill("127.0.0.1")
    press(dialog, "Listen")
    expect(entry(page, f"Listening at wss://127.0.0.1:{port}")).to_contain_text("over TLS")
    assert listening_on(port) == ["127.0.0.1"]
    press(page, "Stop listening")
    expect(entry(page, "Let other machines connect")).to_be_visible()
    assert not listening_on(port)


def test_a_device_is_linked_and_an_agent_moves_there_and_back(site, browser, tmp_path):
    agent = site.add_agent("Scout", on_request("hello", reply("Here.")))
    page, link = browser.sign_in(site, "/sync"), tmp_path / "link"
    dialog = page.locator("dialog")
    press(page, "Link another")
    dialog.get_by_role("textbox", name=re.compile("^File")).fill(str(link))
    for field in dialog.locator("[type=password]").all():
        field.fill(PASSPHRASE)
    press(dialog, "Write the file")
    expect(page.get_by_text("The file is written")).to_be_visible()

    laptop = NodeProcess(tmp_path / "laptop", {"BUZZNODE_FILE_PASSPHRASE": PASSPHRASE})
    laptop.run("device", "join", str(link), "--name", "laptop")
    with laptop:
        laptop.start()
        laptop.call("peer.add", url=site.call("peer.invite")["link"])
        page.goto(f"{site.url}/agents/{agent.pubkey}/settings")
        press(entry(page, "Run it on laptop"), "Move")
        press(dialog, "Move")
        expect(page.get_by_text("its home is another of your devices")).to_be_visible()

        theirs = browser.open(laptop.call("session.link", path="/sync"))
        press(entry(theirs, "Scout was moved to this device"), "Run it here")
        expect(theirs.locator("#main h1")).to_contain_text("Scout")
        assert laptop.call("agent.show", agent="Scout")["status"] == "idle"

        theirs.locator("#main").get_by_role("link", name="Settings").click()
        press(entry(theirs, "Run it on"), "Move")  # to a device that may have no name
        press(theirs.locator("dialog"), "Move")
        page.goto(f"{site.url}/sync")
        press(entry(page, "Scout was moved to this device"), "Run it here")
        expect(page.locator("#main h1")).to_contain_text("Scout")
        theirs.close()
    site.ask("@Scout hello")
    assert "Here." in site.texts()


def test_the_classifier_is_set_and_removed(site, browser):
    page = browser.sign_in(site, "/settings/plugins")
    page.get_by_label("Server").fill("http://127.0.0.1:9/v1")
    press(page, "Save")
    expect(page.get_by_text("Name the model")).to_be_visible()
    page.get_by_label("Model", exact=True).fill("small")
    page.get_by_label("API key").fill("made-up-key")
    press(page, "Save")
    expect(page.get_by_label("API key")).to_have_value("")
    assert site.call("attention.classifier") == {
        "url": "http://127.0.0.1:9/v1",
        "model": "small",
        "error": "",
    }
    page.get_by_label("Server").fill("")
    press(page, "Save")
    expect(page.get_by_label("Model", exact=True)).to_have_value("")
    assert site.call("attention.classifier")["url"] == ""


def test_a_picture_is_copied_from_another_community(site, browser):
    agent = site.add_agent("Scout")
    site.call("picture.set", agent="Scout", data=chart())
    lab = site.run(site.services.communities.find, site.call("community.create", name="Lab")["id"])
    site.call("life.join", agent="Scout", community="Lab")
    site.call("picture.clear", agent="Scout", community="Lab")
    page = browser.sign_in(site, f"/agents/{agent.pubkey}?community={lab.id}")
    expect(page.locator(".identity img")).to_have_count(0)
    press(page, "Picture")
    press(page, "Use the one in Ada")
    expect(page.locator(".identity img")).to_have_js_property("complete", True)
    assert page.locator(".identity img").evaluate("image => image.naturalWidth")
    here, there = (site.run(picture_of, each, agent.pubkey) for each in (site.community, lab))
    assert here.sha256 == there.sha256


def test_the_owner_changes_their_own_picture_and_description(site, browser):
    page = browser.sign_in(site, f"/members?pane=/people/{site.owner.pubkey}")
    press(page, "Change your picture")
    page.locator("dialog [type=file]").set_input_files(
        {"name": "a.png", "mimeType": "image/png", "buffer": chart()}
    )
    expect(page.locator("#pane .profile img")).to_be_visible()
    press(page, "Change your picture")
    press(page, "Remove the picture")
    expect(page.locator("#pane .profile img")).to_have_count(0)
    page.get_by_label("About you").fill("Keeps *three* hives.")
    press(page, "Save")
    expect(page.locator("#pane .prose em")).to_have_text("three")


def test_the_allowlist_decides_whose_mention_runs(site, browser):
    agent = site.add_agent("Scout", on_request("hello", reply()))
    mira = site.run(add_person, site.local, "Mira")
    page = browser.sign_in(site, f"/agents/{agent.pubkey}/permissions")
    page.get_by_role("textbox", name="Member").fill("Mira")
    press(page, "Allow")
    expect(entry(page, "Mira")).to_be_visible()
    expect(page.get_by_label("It answers")).to_have_value("allowlist")
    site.wake_in(site.run(say, mira, "@Scout hello"), "answered")
    press(entry(page, "Mira"), "Remove")
    expect(entry(page, "Mira")).to_have_count(0)
    site.wake_in(site.run(say, mira, "@Scout hello again"), "held")


def test_a_community_is_renamed_and_made_the_default(site, browser):
    site.call("community.create", name="Lab")
    page = browser.sign_in(site, "/settings/communities")
    press(page, "Rename Lab")
    page.locator("dialog").get_by_label("Name").fill("Apiary")
    press(page.locator("dialog"), "Rename")
    press(entry(page, "Apiary"), "Make default")
    expect(entry(page, "Apiary").locator(".pill")).to_have_text("Default")
    listed = {each["name"]: each["default"] for each in site.call("community.list")}
    assert listed == {"Ada": False, "Apiary": True}


def test_a_mention_of_an_agent_that_is_not_installed_offers_to_install_it(bare_machine, site, browser):  # noqa: F811
    site.call("agent.add", settings={"name": "Maker", "type": "claude"}, channels_to_join=["general"])
    site.wake_in(site.send("@Maker hello"), "failed")
    page = browser.sign_in(site, f"/chat/{site.general}")
    press(page.locator("#main"), "Install")
    expect(page.locator("dialog h2")).to_have_text("Install Claude Code")


def test_a_timer_is_run_now(site, browser):
    agent = site.add_agent(
        "Scout",
        on_request("daily", *management_scene.watching(site), reply("Set.")),
        {"when": "<buzz-timer>", "steps": [reply("Two commits since yesterday.")]},
    )
    site.call("attention.switch", agent="Scout", on=True)
    site.ask("@Scout report daily")
    page = browser.sign_in(site, f"/agents/{agent.pubkey}/plugin?plugin=attention&tab=Attention")
    timer = entry(page, "standup").first
    expect(timer).to_contain_text("every day, 0 of 30 used")
    press(timer, "Run now")
    expect(entry(page, "standup").last).to_contain_text("Answered")
    assert "Two commits since yesterday." in site.texts()
    press(timer, "Pause")
    expect(timer.get_by_role("button")).to_have_text(["Resume", "Remove"])


def test_an_import_shows_how_far_it_is_and_can_be_cancelled(site, browser, tmp_path, monkeypatch):
    site.call("db.export", path=str(tmp_path / "history.db"))
    progress, cancelled = db._progress, trio.Event()

    def stalling(call):
        async def report(done, total):
            await progress(call)(done, total)
            try:
                await trio.sleep_forever()
            finally:
                cancelled.set()

        return report

    monkeypatch.setattr(db, "_progress", stalling)
    page = browser.sign_in(site, "/sync")
    press(page, "Import")
    page.locator("dialog [type=file]").set_input_files(tmp_path / "history.db")
    expect(page.locator("dialog [role=status]")).to_have_text(re.compile(r"signature…[1-9]\d* of \d+"))
    press(page, "Cancel")

    async def ends():
        with trio.fail_after(20):
            await cancelled.wait()

    site.run(ends)


def test_a_refusal_names_no_flag_in_the_browser(site, browser):
    with pytest.raises(BuzzError, match="--permissions"):
        site.call("agent.add", settings={"name": "Scout", "type": "pi"})
    page = browser.sign_in(site, "/agents")
    dialog = page.locator("dialog")
    press(page.locator("#main"), "Add an agent")
    dialog.get_by_label("Name").fill("Scout")
    dialog.get_by_role("combobox", name="Type").select_option("pi")
    press(dialog, "Add agent")
    expect(dialog.get_by_role("alert")).to_contain_text("never asks")
    expect(dialog.get_by_role("alert")).not_to_contain_text("--")
