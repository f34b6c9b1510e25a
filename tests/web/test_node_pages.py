"""Usage, Sync and Settings."""

import pytest
import trio
from playwright.sync_api import expect

from buzznode.custody.unlock import create_vault
from buzznode.harness.contract import Usage
from buzznode.home import Home
from buzznode.node import Setup, open_node
from tests.support.hosted_buzz import hosted_buzz
from tests.support.management_scene import bare_machine, entry, press, record_usage  # noqa: F401
from tests.support.node import NodeProcess
from tests.support.ui_scene import add_person

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def buzz(site):
    """A hosted relay, in the node's thread."""
    scope, started, ended, relays = trio.CancelScope(), trio.Event(), trio.Event(), []

    async def serve():
        with scope:
            async with hosted_buzz() as relay:
                relays.append(relay)
                started.set()
                await trio.sleep_forever()
        ended.set()

    site.run(lambda: trio.lowlevel.spawn_system_task(serve) and None)
    site.run(started.wait)
    yield relays[0]
    site.run(scope.cancel)
    site.run(ended.wait)


def test_usage_draws_known_costs_to_scale_and_never_shows_unknown_as_zero(site, browser):
    priced, unpriced = site.add_agent("Priced"), site.add_agent("Unpriced")
    root = site.send(MARKUP)
    for agent, day, cost in ((priced, 0, 4.0), (priced, 2, 1.0), (unpriced, 1, None)):
        site.run(record_usage, site.local, agent, day, Usage(input=10, output=5, cost_usd=cost), root)
    page = browser.sign_in(site, "/usage")
    expect(page.locator(".figures .card").first.locator("> *")).to_have_text(["Cost (partial)", "$5.00"])
    assert [bar.get_attribute("height") for bar in page.locator(".slice").all()] == ["25.0%", "100.0%"]
    expect(page.locator(".doubt")).to_have_text(["?"])
    expect(page.get_by_role("row", name="Unpriced").last.get_by_role("cell").last).to_have_text("unknown")
    page.get_by_role("link", name=MARKUP).first.click()
    expect(page.locator("#main h1")).to_have_text("general")


def test_an_invite_brings_a_second_node_into_step(site, other, browser):
    page = browser.sign_in(site, "/sync")
    press(page, "Invite")
    page.get_by_label("Their public key").fill(other.call("node.status")["npub"])
    press(page, "Make a link")
    expect(page.get_by_text("works only on this machine")).to_be_visible()
    link = page.locator("dialog pre").inner_text()

    theirs = browser.sign_in(other, "/sync")
    press(theirs, "Add a peer")
    theirs.get_by_label("Invite link or address").fill(link)
    theirs.keyboard.press("Enter")
    peer = entry(theirs, f"127.0.0.1:{site.port}")
    expect(peer.locator(".pill")).to_have_text("Live")
    press(peer, "Pause")
    expect(peer.locator(".pill")).to_have_text("Paused")
    press(peer, "Remove")
    press(theirs.locator("dialog"), "Remove")
    expect(theirs.get_by_text("No peers.")).to_be_visible()


def test_history_is_exported_then_previewed_and_imported(site, other, browser):
    site.call("community.rename", name="Hives")
    site.call("member.add", member=other.owner.pubkey)
    site.send("carried by hand")
    page = browser.sign_in(site, "/sync")
    press(page, "Export")
    with page.expect_download() as saved:
        press(page, "Download")
    assert saved.value.suggested_filename == "Hives.db"

    theirs = browser.sign_in(other, "/sync")
    dialog = theirs.locator("dialog")
    press(theirs, "Import")
    dialog.locator("[type=file]").set_input_files(saved.value.path())
    expect(dialog).to_contain_text("Nothing has changed yet")
    assert len(other.call("community.list")) == 1
    press(dialog, "Import")
    dialog.get_by_role("link", name="Open it").click()
    expect(theirs.locator("#sidebar")).to_contain_text("Sync")
    assert "carried by hand" in other.texts(community=site.community.id)
    assert not [path for each in (site, other) for path in each.services.home.communities.glob("scratch-*")]


@pytest.mark.parametrize(
    ("last", "delivered"), [("Retry all refused", ["one", "three", "two"]), ("Discard all refused", ["one"])]
)
def test_what_a_hosted_relay_refused_is_explained_then_discarded_or_retried(
    site, buzz, browser, last, delivered
):
    grace = site.run(buzz.person, "Grace", "owner")
    channel = site.run(buzz.channel, grace, "news")
    page = browser.sign_in(site, "/sync")
    press(page, "Join")
    page.get_by_label("Invite link or address").fill(buzz.invite())
    page.keyboard.press("Enter")
    expect(page.get_by_text("Everything has been delivered")).to_be_visible()
    press(page, "Pause")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    hosted = next(each.id for each in site.services.communities if each.replica)
    for text in (MARKUP, "one", "two", "three"):
        site.send(text, "news", community=hosted)
    site.run(buzz.write, grace, 9002, [["h", channel], ["archived", "true"]])
    press(page, "Resume")
    refused = entry(page, "Message in news")
    expect(refused.locator(".notice")).to_contain_text(["channel is archived"] * 4)
    press(refused.filter(has_text=MARKUP), "Discard")
    press(page.locator("dialog"), "Discard")
    expect(refused.locator("pre")).to_have_text(["one", "two", "three"])
    site.run(buzz.write, grace, 9002, [["h", channel], ["archived", "false"]])
    press(refused.first, "Retry")
    expect(refused.locator("pre")).to_have_text(["two", "three"])
    assert site.run(buzz.texts) == ["one"]
    press(page, last)
    if last.startswith("Discard"):
        press(page.locator("dialog"), last)
    expect(page.get_by_text("Everything has been delivered")).to_be_visible()
    assert sorted(site.run(buzz.texts)) == delivered


def test_settings(bare_machine, site, browser):  # noqa: F811
    site.call("message.delete", message=site.send("taken back"))
    site.send(MARKUP)
    page = browser.sign_in(site, "/settings")
    dialog = page.locator("dialog")
    expect(entry(page, "Local model").locator(".pill")).to_have_text("Ready")
    press(page, "Change the defaults of Codex")
    dialog.get_by_label("Model").fill("gpt-5")
    page.keyboard.press("Enter")
    expect(entry(page, "Codex").last).to_contain_text("gpt-5")
    page.get_by_label("Hop limit").fill("5")
    page.get_by_role("link", name="Plugins").click()
    press(dialog, "Discard")
    assert site.call("agent.device")["hop_limit"] == 24
    press(entry(page, "usage"), "Turn off")
    expect(entry(page, "usage").locator(".pill")).to_have_text("Off")

    page.get_by_role("link", name="Keys").click()
    press(page, "Export")
    dialog.get_by_label("Passphrase").fill("a long made-up one")
    dialog.get_by_label("The same again").fill("another")
    assert dialog.locator(":invalid").count() > 0
    dialog.get_by_label("The same again").fill("a long made-up one")
    press(dialog, "Export")
    expect(dialog.locator("pre")).to_contain_text("ncryptsec1")
    page.keyboard.press("Escape")

    page.get_by_role("link", name="Audit log").click()
    expect(page.get_by_role("row").nth(1)).to_contain_text(MARKUP)
    expect(page.get_by_role("row", name="Deleted")).not_to_contain_text("taken back")
    press(page, "Verify the log")
    press(dialog, "Verify")
    expect(dialog).to_contain_text("The log is sound")
    page.keyboard.press("Escape")
    page.get_by_label("To", exact=True).fill("2001-01-01")
    press(page, "Show")
    expect(page.get_by_text("Nothing in these days")).to_be_visible()

    page.get_by_role("link", name="This node").click()
    expect(page.locator("#main pre")).to_have_text(f"ws://127.0.0.1:{site.port}")
    press(page, "Verify")
    press(dialog, "Verify")
    expect(dialog).to_contain_text("The log is sound")
    page.keyboard.press("Escape")

    page.get_by_role("link", name="Communities").click()
    press(page, "Create")
    dialog.get_by_label("Name").fill("Allotment")
    page.keyboard.press("Enter")
    expect(page.locator("#sidebar .community")).to_have_text("Allotment")


def test_the_exchange_folder_and_a_backup(site, browser, tmp_path):
    site.run(add_person, site.local, MARKUP)
    (stick := tmp_path / "stick").mkdir()
    page = browser.sign_in(site, "/sync")
    dialog = page.locator("dialog")
    press(page, "Exchange")
    dialog.get_by_label("Folder").fill(str(stick))
    press(dialog, "Exchange")
    expect(dialog).to_contain_text(f"For {MARKUP} in")
    page.keyboard.press("Escape")
    press(page, "Back up")
    dialog.get_by_role("textbox", name="File").first.fill(str(stick / "node.backup"))
    for field in dialog.locator("[type=password]").all():
        field.fill("a long made-up one")
    press(dialog, "Back up")
    expect(page.get_by_text("The backup is written")).to_be_visible()
    assert sorted(file.suffix for file in stick.rglob("*.*")) == [".backup", ".bundle"]


def test_a_join_that_was_cut_short_says_how_to_finish_it(site, browser, tmp_path):
    async def begin_to_join(home):
        setup = Setup("", site.owner, founds=False)
        async with open_node(Home(home), lambda header: create_vault("made up"), setup):
            pass

    site.send("from the desktop")
    site.call("device.link", path=str(link := tmp_path / "link"), passphrase="made up, for the link")
    with NodeProcess(tmp_path / "new", {"BUZZNODE_FILE_PASSPHRASE": "made up, for the link"}) as new:
        site.run(begin_to_join, new.home)
        page = browser.open(new.start().call("session.link"))
        expect(page.locator("#main")).to_contain_text("buzznode device join")
        page.keyboard.press("Control+k")
        expect(page.locator("dialog")).to_contain_text("Dark theme")
        page.close()
        new.stop()
        new.run("device", "join", link)
        assert new.start().texts() == ["from the desktop"]
