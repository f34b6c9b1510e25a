"""The web UI's speed in Chromium, against a node that runs as its own process.

Each time is taken in the page, from the input to the frame that shows its result.
"""

import argparse
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import trio
from common.report import heading, percentile, row, verdict
from playwright.sync_api import Page, sync_playwright
from relay_tools.homes import BUZZNODE, PASSPHRASE, filled_home

from buzznode.chat import channels
from buzznode.chat.member import Member
from buzznode.cli.local_node import unlock_with
from buzznode.custody.signer import Signer
from buzznode.home import Home
from buzznode.node import open_node
from buzznode.nostr import kinds
from buzznode.store.entry import entry_for
from buzznode.store.transaction import Transaction
from tests.support.browser import Browser, launch

MEMBERS = 1000
LONG_CHANNEL = 10_000
ROUNDS = 15
STARTS = 5
FIRST_NAMES = ("Ada", "Alan", "Anna", "Bea", "Carl", "Dina", "Emil", "Farah", "Gus", "Hana")


async def add_crowd(home: Home) -> None:
    """A channel with 1,000 members and 10,000 messages."""
    async with open_node(home, partial(unlock_with, passphrase=PASSPHRASE)) as node:
        me, dice = Member(node.communities.find(), node.owner), random.Random(1)
        crowd = await channels.create(me, "crowd")
        members = [Member(me.community, Signer()) for _ in range(MEMBERS)]
        for number, member in enumerate(members):
            await me.publish(kinds.ROSTER_ADD, [["p", member.pubkey]])
            await member.update_profile(display_name=f"{dice.choice(FIRST_NAMES)} Number{number}")
            await channels.add_member(me, crowd, member.pubkey)
        long, start = await channels.create(me, "long"), int(time.time()) - LONG_CHANNEL * 60
        tags = [["h", long.id]]
        events = (
            dice.choice(members).sign(
                kinds.MESSAGE, tags, f"Reading **{n}** is in `hive.csv`", start + n * 60
            )
            for n in range(LONG_CHANNEL)
        )
        entries = [entry_for(event, long.id) for event in events]
        await me.community.log.change(partial(Transaction.append, entries=entries))
        await me.community.log.index()
        await node.runner.catch_up(me.community)


@contextmanager
def crowded_home(events: int) -> Iterator[dict[str, str]]:
    with filled_home(events) as env:
        trio.run(add_crowd, Home(Path(env["BUZZNODE_HOME"])))
        yield env


@contextmanager
def running_node(env: dict[str, str], port: int) -> Iterator[int]:
    command = [*BUZZNODE, "up", "--no-open", "--port", str(port)]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as node:
        try:
            assert node.stdout
            yield int(node.stdout.readline().rpartition(b":")[2])
        finally:
            node.terminate()


def report(what: str, samples: list[float], target: float) -> None:
    row(what, median(samples), float(max(samples)), f"{target} ms", verdict(median(samples) <= target))


def each_round(page: Page, name: str, arguments: list[object]) -> list[float]:
    times = []
    for argument in arguments:
        page.wait_for_timeout(250)  # as a person would; the last round's refreshes are not this one's
        times.append(page.evaluate(f"argument => measures.{name}(argument)", argument))
    return times


def new_page(browser: Browser) -> Page:
    browser.context.add_init_script(path=Path(__file__).with_name("ui_tools") / "measures.js")
    page = browser.context.new_page()
    page.wait_for_timeout(1000)  # for the browser's own start
    return page


def sign_in(page: Page, env: dict[str, str]) -> None:
    page.goto(subprocess.check_output([*BUZZNODE, "open", "--print"], env=env, text=True).strip())


def first_pages(browser: Browser, env: dict[str, str]) -> tuple[float, float]:
    """As `buzznode open` shows it to a browser that has never seen the node; then after a restart."""
    with running_node(env, 0) as port:
        sign_in(page := new_page(browser), env)
        uncached = page.evaluate("measures.shown")
        path = page.locator("#sidebar .channel", has_text="bench-").first.get_attribute("href")
        page.goto("about:blank")
    with running_node(env, port):
        page.goto(f"http://127.0.0.1:{port}{path}")
        bookmarked = page.evaluate("measures.usable")
        browser.close()
    return uncached, bookmarked


def measure(browser: Browser, page: Page, url: str) -> None:
    def load(path: str) -> float:
        page.goto(url + path)
        return float(page.evaluate("measures.usable"))

    first = page.locator("#sidebar .channel", has_text="bench-").first.get_attribute("href") or ""
    report("First page usable", [load(first) for _ in range(5)], 300)
    report("Channel switch", each_round(page, "switch", list(range(1, ROUNDS + 1))), 50)
    sends = each_round(page, "send", [f"my own message {n}." for n in range(ROUNDS)])
    report("One's own message shown", [shown for shown, _ in sends], 50)
    report("The same, stored and formatted", [stored for _, stored in sends], 50)
    text = " ".join(page.locator(".message .prose").all_text_contents()).lower()
    words = sorted({word for word in text.split() if word.isalnum() and len(word) > 2})

    page.goto(f"{url}/chat/crowd")
    page.locator(".composer.blank").wait_for()
    report(f"Chooser, {MEMBERS:,} members", each_round(page, "choose", ["A", *FIRST_NAMES]), 30)
    page.goto(f"{url}/search")
    page.get_by_text("Search every channel").wait_for()
    report("Search", each_round(page, "search", random.Random(1).sample(words, ROUNDS)), 100)

    load("/chat/long")
    page.get_by_label("Mark all read").click()
    session = browser.context.new_cdp_session(page)

    def heap() -> float:
        session.send("HeapProfiler.collectGarbage")
        return float(session.send("Runtime.getHeapUsage")["usedSize"] / 2**20)

    before, scrolled = heap(), page.evaluate("measures.scroll()")
    assert scrolled["seen"] == LONG_CHANNEL, scrolled["seen"]
    frames = scrolled["frames"]
    report(f"A frame, scrolling back through {LONG_CHANNEL:,} messages", frames, 17)
    print(
        f"\nWhile scrolling, 99% of frames took at most {percentile(frames, 99):.0f} ms and the page held at "
        f"most {scrolled['most']} messages. Its script heap went from {before:.1f} to {heap():.1f} MB."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=100_000, help="stored events; try 1000000")
    events = parser.parse_known_args()[0].events
    print(f"Preparing a home with {events:,} events", file=sys.stderr)
    with crowded_home(events) as env, sync_playwright() as playwright, launch(playwright) as chromium:
        print(f"With {events:,} events stored:\n")
        heading("What", "Median ms", "Worst ms", "Target", "")
        uncached, bookmarked = zip(*(first_pages(Browser(chromium), env) for _ in range(STARTS)), strict=True)
        report("The first page after a start, with nothing cached", list(uncached), 300)
        report("The first page after a restart, from a bookmark", list(bookmarked), 300)
        with running_node(env, 0) as port:
            browser = Browser(chromium)
            sign_in(page := new_page(browser), env)
            measure(browser, page, f"http://127.0.0.1:{port}")
            browser.close()


if __name__ == "__main__":
    main()
