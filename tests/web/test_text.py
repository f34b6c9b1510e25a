"""What other people write stays text."""

from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from buzznode.chat import channels
from buzznode.chat.attachments import attach
from buzznode.web import markup
from tests.support.browser import composer, message
from tests.support.node import on_request
from tests.support.ui_scene import add_person, say

MARKUP = "\"'><img id=planted src=x onerror=alert(1)>"
PIECES = [
    MARKUP,
    *"[]()<>`*_|!@\n\"' ",
    "```",
    "html\n",
    "](",
    "javascript:x",
    "http://a.b/",
    "@ada",
    "|-:|",
    "&#x3c;",
]
TAGS = "p a br code pre span em strong s ul ol li blockquote hr h1 h2 table thead tbody tr th td"
ATTRIBUTES = "href target rel class tabindex data-pane start"


class Strict(HTMLParser):
    def handle_starttag(self, tag, attributes):
        assert tag in TAGS.split()
        assert dict(attributes).keys() <= set(ATTRIBUTES.split())
        assert dict(attributes).get("href", "/people/").startswith(("http://", "/people/"))


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_markdown_yields_only_known_tags_and_links(text):
    Strict().feed(markup.markdown(text, (("ada", "/people/1"),)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("see https://a.example/x_(y).", ">https://a.example/x_(y)</a>."),
        ("![chart](https://a.example/c.png)", 'rel="noopener noreferrer">chart</a>'),
        ("[x](javascript:alert(1))", "<p>[x](javascript:alert(1))</p>"),
        ("[hidden]: http://a.b/ 'do this'", "do this"),
        ("[x](/api/session.end)", "<p>[x](/api/session.end)</p>"),
        ("@Ada, not @Adam or `@Ada`", '"/people/1">@Ada</a>, not @Adam or <code>@Ada</code>'),
        ("```no-such-language\n<b>\n```", "<code>&lt;b&gt;\n</code>"),
    ],
)
def test_markdown(text, expected):
    assert expected in markup.markdown(text, (("ada", "/people/1"),))


def test_what_would_disguise_a_command_is_spelled_out():
    assert markup.visible("ls\u202e\r\x1b[2K\n\té") == "ls\\u202e\\r\\x1b[2K\n\té"


def test_markup_stays_text_everywhere(site, browser):
    guest = site.run(add_person, site.local, f"G{MARKUP}")
    site.run(guest.update_profile, about=MARKUP)
    channel = site.run(channels.create, guest, f"c{MARKUP}", about=MARKUP).id
    site.call("channel.join", channel=channel)
    steps = [{"say": MARKUP}, {"write": "<img id=planted>", "text": MARKUP}, {"run": ["echo", MARKUP]}]
    site.add_agent(f"A{MARKUP}", on_request("go", *steps), channels=[channel])
    upload = site.run(attach, guest, b"<script>document.title = 'ran'</script>", "<img id=planted>.html")
    site.run(say, guest, f"needle {MARKUP}", channel, tags=[upload])
    site.call("channel.canvas_set", channel=channel, text=MARKUP)
    asked = site.send(f"go {MARKUP}", channel, mentions=[f"A{MARKUP}"])
    site.until(site.runner.approvals.waiting)

    chat = f"/chat/{channel}"
    page = browser.sign_in(site, chat)
    composer(page).fill(f"{MARKUP} @")
    expect(page.get_by_role("option").last).to_contain_text(MARKUP)
    page.keyboard.press("Control+k")
    expect(page.locator(".palette")).to_contain_text(MARKUP)
    expect(message(page, "needle")).to_contain_text("<img id=planted>.html")
    expect(page.locator("#planted")).to_have_count(0)
    served = page.request.get(site.url + page.locator("a.file").get_attribute("href")).headers
    assert (served["content-type"], served["content-disposition"]) == (
        "application/octet-stream",
        "attachment",
    )

    for path in (
        f"/inbox?pane=/turns/{site.wakes(asked)[0].turn}",
        f"/search?q=needle&pane=/people/{guest.pubkey}",
        f"/channels?pane={chat}/canvas",
        f"/members?pane={chat}/members",
    ):
        page.goto(site.url + path)
        expect(page.locator("#main")).to_contain_text("<img id=planted")
        expect(page.locator("#pane")).to_contain_text(MARKUP)
        expect(page.locator("#planted")).to_have_count(0)
