"""What other people write stays text."""

from html.parser import HTMLParser

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from buzznode.chat import channels
from buzznode.chat.attachments import attach
from buzznode.tasks import background
from buzznode.web.markup.background import rendered
from buzznode.web.markup.prose import markdown
from buzznode.web.markup.requests import visible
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
    Strict().feed(markdown(text, (("ada", "/people/1"),)))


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
    assert expected in markdown(text, (("ada", "/people/1"),))


@pytest.mark.parametrize("unit", ["![", "[a](", "a\n", "|a" * 100 + "\n" + "|-" * 100 + "\n" + "a\n" * 400])
async def test_an_intricate_message_is_shown_as_written_and_the_loop_runs_meanwhile(unit):
    text, turns = (unit * 2**15)[: 2**16] + "<b>", 0

    async def count():
        nonlocal turns
        while True:
            await trio.sleep(0.001)
            turns += 1

    async with background() as nursery:
        nursery.start_soon(count)
        html = await rendered(markdown, text)
    assert html == f'<p class="as-written">{text[:-3]}&lt;b&gt;</p>'
    assert turns


def test_only_so_much_code_is_highlighted_and_only_in_common_languages():
    fence = "```{}\n" + "def a(): pass\n" * 500 + "```\n"
    assert markdown(fence.format("py") * 5).count(">def</span>") == 2 * 500
    assert "<span" not in markdown(fence.format("cython"))
    assert "<span" not in markdown("```terraform\n" + "<<a\n" * 1900)  # its lexer would take many seconds


def test_what_would_disguise_a_command_is_spelled_out():
    assert visible("ls\u202e\r\x1b[2K\n\té") == "ls\\u202e\\r\\x1b[2K\n\té"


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
