import pytest
from playwright.sync_api import expect

from buzznode.chat import channels
from buzznode.chat.member import Member
from tests.support.browser import NO_NODE, composer, message, send
from tests.support.ui_scene import add_person, say


def test_nothing_is_lost_or_doubled_across_a_restart(site, browser):
    browser.expect_errors(NO_NODE)
    page = browser.in_general(site)
    site.stop()
    expect(page.locator("#offline")).to_be_visible()
    send(page, "written offline")
    expect(page.locator(".outbox")).to_contain_text("Sends when the node is back")
    composer(page).fill("still typing")
    site.start()
    site.send("said meanwhile")
    expect(page.locator("#offline")).to_be_hidden()
    expect(message(page, "written offline")).to_have_count(1)
    expect(message(page, "said meanwhile")).to_have_count(1)
    expect(page.locator(".outbox")).to_be_empty()
    expect(composer(page)).to_have_value("still typing")

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    page.route("**/api/compose.send*", lose_the_answer, times=1)
    send(page, "stored, but never confirmed")
    expect(message(page, "never confirmed")).to_have_count(1)
    page.reload()
    send(page, "last")
    expect(message(page, "last")).to_have_count(1)
    assert site.texts().count("stored, but never confirmed") == 1


@pytest.mark.slow
def test_a_message_written_offline_is_sent_once_from_wherever_the_owner_has_gone(site, browser):
    browser.expect_errors(NO_NODE)
    site.run(add_person, site.local, "Priya", channel=None)
    site.call("community.create", name="Work")
    root = site.send("a thread")
    page = browser.sign_in(site, f"/chat/{site.general}?pane=/threads/{root}")
    tabs = [browser.open(f"{site.url}{path}") for path in ("/inbox", "/?community=Work")]
    for tab in tabs:
        tab.locator("#main h1").wait_for()
    site.stop()
    send(page, "a reply", "#pane")
    for text in ("first", "long " * 14_000, "@Priya second."):
        send(page, text)
    expect(page.locator(".outbox p")).to_have_count(4)
    page.close()
    site.start()
    for tab in tabs:
        tab.wait_for_function("() => Object.values(localStorage).join().split('nonce').length == 2")
    assert sorted(site.texts()) == ["@Priya second.", "a reply", "a thread", "first"]
    assert site.texts(community="Work") == []
    expect(composer(browser.open(f"{site.url}/chat/general"))).to_have_value("long " * 14_000)


@pytest.mark.slow
def test_a_waiting_message_can_be_copied_once_its_channel_is_archived(site, browser):
    browser.expect_errors(NO_NODE)
    browser.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page = browser.in_general(site)
    browser.context.route("**/api/compose.send*", lambda route: route.abort("connectionrefused"))
    send(page, "a long thought")
    page.wait_for_function("() => Object.values(localStorage).join().includes('waiting')")
    page.close()
    browser.context.unroute("**/api/compose.send*")
    site.run(
        channels.update,
        Member(site.community, site.owner),
        site.community.state.channels[site.general],
        archived="true",
    )

    page = browser.open(f"{site.url}/chat/general")
    page.get_by_role("button", name="Copy it").click()

    page.get_by_text("Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == "a long thought"


def test_many_tabs_share_one_stream_and_outlive_its_holder(site, browser):
    streams = []
    browser.context.on("request", lambda request: "/live" in request.url[-5:] and streams.append(request))
    tabs = [browser.in_general(site), *(browser.open(f"{site.url}/chat/general") for _ in range(6))]
    site.send("to all")
    for tab in tabs:
        expect(message(tab, "to all")).to_have_count(1)
    assert len(streams) == 1
    tabs[0].close()
    site.send("to the rest")
    expect(message(tabs[-1], "to the rest")).to_have_count(1)


def test_the_palette_themes_communities_and_unsaved_changes(site, browser):
    site.call("community.create", name="Work")
    site.send("at work", community="Work")
    page = browser.sign_in(site, f"/chat/{site.general}?pane=/chat/{site.general}/settings")

    def command(text):
        page.keyboard.press("Control+k")
        page.get_by_role("combobox", name="Jump to").fill(text)
        page.keyboard.press("Enter")

    page.get_by_label("Topic").fill("not saved")
    site.call("channel.edit", channel="general", about="changed elsewhere")
    expect(page.locator(".channel-header")).to_contain_text("changed elsewhere")
    page.get_by_role("link", name="Inbox").click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_label("Topic")).to_have_value("not saved")
    command("Work")
    page.get_by_role("button", name="Discard").click()
    expect(message(page, "at work")).to_be_visible()
    send(page, "also at work")
    expect(message(page, "also at work")).to_be_visible()
    assert (site.texts(), site.texts(community="Work")) == ([], ["at work", "also at work"])

    command("dark theme")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(23, 24, 27)")


def test_a_mention_notifies_the_desktop_when_no_tab_has_focus(site, browser):
    browser.context.add_init_script(
        """document.hasFocus = () => false;
        window.Notification = class {
            static permission = "granted";
            static requestPermission = async () => "granted";
            constructor(title, {body}) { document.body.dataset.notified = `${title}: ${body}`; }
        };"""
    )
    mira = site.run(add_person, site.local, "Mira")
    page = browser.in_general(site)
    page.get_by_label("You and your preferences").click()
    page.get_by_role("button", name="Turn notifications on").click()
    site.run(say, mira, "to nobody")
    expect(message(page, "to nobody")).to_be_visible()
    assert page.locator("body").get_attribute("data-notified") is None
    site.run(say, mira, "@Ada look")
    expect(page.locator("body")).to_have_attribute("data-notified", "Mira in general: @Ada look")
    expect(page.locator("#sidebar .channel .badge")).to_have_text("1")


@pytest.mark.slow
def test_a_tab_whose_community_is_gone_has_a_way_back(site, browser):
    browser.expect_errors("400")
    site.send("still here")
    page = browser.sign_in(site, "/chat/general?community=Renamed")
    page.get_by_role("link", name="Go to the chat").click()
    expect(message(page, "still here")).to_be_visible()
    expect(page.locator("#sidebar").get_by_role("link", name="general")).to_be_visible()
