import re
import subprocess
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect

from buzznode.chat import presence
from buzznode.community.replication import replicate
from buzznode.nostr import kinds
from buzznode.nostr.threads import reply_tags
from buzznode.store.entry import Origin
from tests.support.browser import NARROW, composer, message, send
from tests.support.community import picture
from tests.support.node import on_request, reply
from tests.support.ui_scene import PATCH, add_person, say


def sync_in(site, member, texts, *, age, tags=()):
    """Messages of `general` that arrive by sync, ten to a second."""
    start = int(time.time()) - age
    events = [
        member.sign(kinds.MESSAGE, [["h", site.general], ["ms", str(n % 10)], *tags], text, start + n // 10)
        for n, text in enumerate(texts)
    ]
    site.run(replicate, site.community, events, Origin.SYNCED)
    return [event.id for event in events]


def test_a_mention_is_answered_without_a_reload_by_keyboard_alone(site, browser):
    site.add_agent("Planner", on_request("plan", reply("Here it is.\n```python\ndef plan(): ...\n```")))
    page = browser.in_general(site)
    page.evaluate("window.sameDocument = true")
    expect(composer(page)).to_be_focused()
    page.keyboard.type("@pl")
    page.keyboard.press("Enter")
    expect(composer(page)).to_have_value("@Planner ")
    page.keyboard.type("make a plan\n")

    answer = message(page, "Here it is", "#pane")
    expect(answer.locator(".code .k")).to_have_text("def")
    expect(answer.locator("header .tag")).to_have_text("scripted")
    expect(message(page, "make a plan").locator(".replies")).to_contain_text("1 reply")
    expect(composer(page)).to_have_value("@Planner ")

    page.keyboard.press("Escape")
    expect(page.locator("#pane")).to_be_hidden()
    page.keyboard.press("ArrowUp")
    page.keyboard.press("r")
    expect(composer(page, "#pane")).to_be_focused()
    expect(composer(page, "#pane")).to_have_value("@Planner ")
    page.keyboard.type("another plan\n")
    expect(answer).to_have_count(2)
    page.get_by_label("Open as a page").press("Enter")
    expect(message(page, "Here it is")).to_have_count(2)
    page.locator("#main").get_by_role("link", name="answered").first.press("Enter")
    expect(page.locator("#pane h2")).to_have_text("Transcript")
    assert page.evaluate("window.sameDocument")


def test_reacting_editing_and_deleting(site, browser):
    site.send("first thought")
    page = browser.in_general(site)
    row = message(page, "thought")
    row.hover()
    row.get_by_label("React").click()
    page.get_by_role("button", name="🎉").click()
    row.get_by_role("button", name="🎉 1", pressed=True).click()
    expect(row.locator(".reaction")).to_have_count(0)

    row.press("e")
    page.get_by_role("dialog").get_by_role("textbox").fill("second thought")
    page.keyboard.press("Control+Enter")
    expect(row).to_contain_text(re.compile("second thought.*Edited", re.DOTALL))

    row.hover()
    row.get_by_label("More").click()
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("dialog", name="Delete this message?").get_by_role("button", name="Delete").click()
    expect(row).to_have_count(0)
    assert site.texts() == []


def test_a_late_arrival_is_unread_until_seen_and_a_reply_follows_its_parent(site, browser):
    mira = site.run(add_person, site.local, "Mira")
    sync_in(site, mira, [f"filler {n}" for n in range(150)], age=600)
    site.call("unread.clear", channel="general")
    page = browser.sign_in(site, "/inbox")
    (root,) = sync_in(site, mira, ["from last week"], age=7 * 86400)
    general = page.locator("#sidebar .channel", has_text="general")
    expect(general.locator(".count")).to_have_text("1")
    (question,) = sync_in(site, mira, ["the question"], age=100, tags=reply_tags(root))
    sync_in(site, mira, ["the answer"], age=200, tags=[*reply_tags(root, question), ["p", site.owner.pubkey]])
    expect(general.locator(".badge")).to_have_text("1")
    expect(page).to_have_title("(1) Inbox · buzznode")

    general.click()
    page.get_by_role("link", name="3 unread").click()
    expect(message(page, "from last week")).to_be_in_viewport()
    page.get_by_role("link", name=re.compile("2 replies.*2 new")).click()
    expect(page.locator("#pane .prose")).to_have_text(["from last week", "the question", "the answer"])
    expect(general).not_to_have_class(re.compile("unread"))


def test_scrolling_back_shows_each_message_once_and_keeps_few(site, browser):
    mira = site.run(add_person, site.local, "Mira")
    sync_in(site, mira, [f"line {n}\n\nof\n\nthree" for n in range(400)], age=600)
    site.call("unread.clear", channel="general")
    page = browser.in_general(site)
    expect(message(page, "line 399")).to_be_in_viewport()
    seen, most = set(), 0
    while 0 not in seen:
        top = page.locator(".message").first.get_attribute("data-key")
        page.locator(".timeline").evaluate("timeline => timeline.scrollTop = 0")
        expect(page.locator(".message").first).not_to_have_attribute("data-key", top)
        numbers = [int(text.split()[1]) for text in page.locator(".message .prose").all_text_contents()]
        assert numbers == list(range(numbers[0], numbers[-1] + 1))
        seen, most = seen | set(numbers), max(most, len(numbers))
    assert len(seen) == 400
    assert most < 250

    page.get_by_role("link", name="Jump to the present").click()
    expect(message(page, "line 399")).to_be_in_viewport()
    sync_in(site, mira, [f"burst {n}" for n in range(45)], age=0)  # more than the last stretch can take
    expect(message(page, "burst 44")).to_be_in_viewport()


def test_search_jumps_to_a_reply_in_its_thread(site, browser):
    mira = site.run(add_person, site.local, "Mira")
    root = sync_in(site, mira, [f"filler {n}" for n in range(120)], age=600)[5]
    site.send("the propolis recipe", reply_to=root)
    site.run(say, mira, "more propolis")
    page = browser.sign_in(site, "/inbox")
    page.keyboard.press("/")
    page.get_by_label("Search messages").fill("propol")
    expect(page.locator(".hit mark")).to_have_count(2)
    page.get_by_label("Search messages").fill("from:Ada propol")
    expect(page.locator(".hit")).to_have_count(1)
    page.locator(".hit").click()
    expect(message(page, "the propolis recipe", "#pane")).to_be_in_viewport()
    expect(page.locator(f"#main [data-key='{root}']")).to_be_in_viewport()
    page.go_back()
    expect(page.get_by_label("Search messages")).to_have_value("from:Ada propol")


def test_attachments_by_paste_and_drop_and_a_patch_to_download(site, browser):
    site.add_agent("Builder", on_request("patch", {"tool": "send_diff", "args": {"diff": PATCH}}))
    page = browser.sign_in(site, "/latest/general")
    expect(page.locator("#pane")).to_contain_text("No thread yet")
    site.ask("@Builder a patch")
    expect(page.locator("#pane .diff .added")).to_contain_text("most_common")
    give = """(input, [type, name, bytes]) => {
        const data = new DataTransfer();
        data.items.add(new File([new Uint8Array(bytes)], name));
        const options = {bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data};
        input.dispatchEvent(new (type == "paste" ? ClipboardEvent : DragEvent)(type, options));
    }"""
    composer(page, "#pane").evaluate(give, ["paste", "red.png", list(picture("PNG"))])
    composer(page, "#pane").evaluate(give, ["drop", "notes.txt", list(b"keep this")])
    send(page, "two files", "#pane")
    expect(page.get_by_alt_text("red.png")).to_have_js_property("naturalWidth", 40)
    for name, content in (("notes.txt", "keep this"), ("Download patch", PATCH)):
        with page.expect_download() as download:
            page.get_by_role("link", name=name).click()
        assert download.value.path().read_text() == content


def test_a_forum_from_creation_to_its_members_canvas_and_folder(site, browser, tmp_path):
    mira = site.run(add_person, site.local, "Mira")
    page = browser.in_general(site)
    page.get_by_label("New channel").click()
    page.get_by_label("Name").fill("ideas")
    page.get_by_label("Layout").select_option("forum")
    page.get_by_label("Archive it").select_option(label="After an idle day")
    page.get_by_role("button", name="Create").click()
    expect(page.locator("h1")).to_have_text("ideas")
    send(page, "weigh daily")
    page.get_by_label("Vote up").click()
    expect(page.get_by_label("Vote up")).to_have_text("1")
    page.get_by_role("link", name="Discuss").click()
    send(page, "agreed", "#pane")
    expect(message(page, "weigh daily")).to_contain_text("1 reply")

    page.get_by_label("1 member").click()
    page.get_by_role("button", name="Add", exact=True).click()
    page.get_by_label("Add Mira").click()
    expect(page.get_by_text("Everyone in the community is here")).to_be_visible()
    page.keyboard.press("Escape")
    page.get_by_label("Manage Mira").click()
    page.get_by_role("button", name="Admin").click()
    expect(page.locator(".member", has_text="Mira")).to_contain_text("Admin")
    assert site.run(mira.channel, "ideas").members[mira.pubkey] == "admin"

    page.locator(".tabs").get_by_text("Canvas").click()
    page.get_by_role("link", name="Write it").click()
    page.locator(".canvas-text").fill("## Plan")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#pane .prose h2")).to_have_text("Plan")

    page.locator(".tabs").get_by_text("Settings").click()
    page.get_by_label("Topic").fill("Next season")
    page.get_by_label("Purpose").fill("Choose")
    page.get_by_label("Those who join").select_option("guest")
    expect(page.get_by_label("Archive it")).to_have_value("86400")
    page.get_by_label("Archive it").select_option(label="Never")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".channel-header")).to_contain_text("Next season")
    forum = site.run(mira.channel, "ideas")
    assert (forum.purpose, forum.join_role, forum.ttl) == ("Choose", "guest", None)
    page.locator("[name=folder]").fill(str(tmp_path / "absent"))
    page.get_by_role("button", name="Use this folder").click()
    expect(page.locator("[data-key=folder] .form-error")).to_contain_text("not the full path of a folder")
    page.locator("[name=folder]").fill(str(tmp_path))
    page.get_by_role("button", name="Use this folder").click()
    expect(page.locator(".channel-header .folder")).to_have_attribute("title", str(tmp_path))


@pytest.mark.slow
def test_a_thread_s_branch_a_message_s_link_and_the_keys_for_unread_channels(site, browser, tmp_path):
    for command in ("init -q", "-c user.name=a -c user.email=a@b commit -q --allow-empty -m a"):
        subprocess.run(["git", *command.split()], cwd=tmp_path, check=True)
    site.call("folder.bind", channel="general", folder=str(tmp_path), worktree=True)
    root, mira = site.send("work"), site.run(add_person, site.local, "Mira")
    for name in ("quiet", "talk"):
        site.call("channel.create", name=name)
    site.run(say, mira, "a reply", "talk", root=site.send("old news", "talk"))
    browser.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page = browser.sign_in(site, f"/chat/{site.general}?pane=/threads/{root}")
    page.get_by_role("button", name="buzz/").click()
    assert page.evaluate("navigator.clipboard.readText()") == f"buzz/{root[:12]}"
    message(page, "work").hover()
    message(page, "work").get_by_label("More").click()
    page.get_by_role("button", name="Copy link").click()
    link = page.evaluate("navigator.clipboard.readText()")

    page.keyboard.press("Alt+Shift+ArrowDown")
    expect(page.locator("h1")).to_have_text("talk")
    expect(page.locator(".unread-bar")).to_be_visible()
    page.keyboard.press("Shift+Escape")
    expect(page.locator("#sidebar .unread")).to_have_count(0)
    page.keyboard.press("Control+/")
    expect(page.get_by_role("dialog", name="Keyboard shortcuts")).to_be_visible()
    page.goto(link)
    expect(message(page, "work")).to_be_in_viewport()


def test_a_dm_from_a_profile_with_typing_and_presence_in_the_narrow_layout(site, browser):
    mira = site.run(add_person, site.local, "Mira")
    site.run(say, mira, "hello all")
    page = browser.in_general(site)
    page.set_viewport_size(NARROW)
    expect(page.locator("#sidebar")).to_be_hidden()
    page.get_by_role("link", name="Mira").click()
    expect(page.locator("#main")).to_be_hidden()
    site.run(presence.announce, mira, "online")
    expect(page.locator("#pane .profile")).to_contain_text("Online")
    page.get_by_role("button", name="Message").click()
    expect(page.locator("h1")).to_have_text("Mira")
    dm = site.run(mira.channel, page.url.rpartition("/")[2])
    site.run(presence.typing, mira, dm)
    expect(page.locator(".typing")).to_have_text("Mira is typing…")
    site.run(say, mira, "hello you", dm.id)
    expect(message(page, "hello you")).to_be_visible()
    expect(page.locator(".typing")).to_be_empty()
    page.get_by_role("button", name="Menu").click()
    page.get_by_role("link", name="general").click()
    expect(message(page, "hello all")).to_be_visible()
    expect(page.locator("#sidebar")).to_be_hidden()


@pytest.mark.slow
def test_a_video_plays_in_the_room_that_it_was_given(site, browser):
    page = browser.in_general(site)
    page.locator("[type=file]").set_input_files(Path(__file__).parents[1] / "relay/videos/plain.mp4")
    send(page, "a clip")
    video = page.locator("video")
    before = video.bounding_box()
    video.evaluate("video => video.play()")
    assert [video.bounding_box()[side] for side in ("width", "height")] == [before["width"], before["height"]]
