"""`buzznode up` with no keychain, no passphrase in the environment and no terminal."""

import os

import httpx
from playwright.sync_api import expect

from tests.support.browser import NO_NODE, Browser, composer


def test_a_new_home_chooses_its_passphrase_and_later_asks_for_it(node_process, chromium):
    del node_process.env["BUZZNODE_PASSPHRASE"]
    url = node_process.start().url
    assert "the node is locked" in node_process.run("status", status=1).stderr
    unlinked = httpx.post(f"{url}/unlock", data={"passphrase": "x", "again": "x"}, trust_env=False)
    assert unlinked.status_code == 401

    browser = Browser(chromium)
    browser.expect_errors(f"{NO_NODE}|503")
    page = browser.open(node_process.json("open")["link"])
    for again in ("a slip", "made up é"):
        page.get_by_label("Passphrase").fill("made up é")
        page.get_by_label("Once more").fill(again)
        page.keyboard.press("Enter")
        expect(
            page.get_by_text("The two passphrases differ" if again == "a slip" else "Channels").first
        ).to_be_visible()
    owner = node_process.json("status")["owner"]
    page.goto(f"{url}/chat/general")
    composer(page).fill("not sent yet")

    node_process.stop()
    node_process.start(port=url.rpartition(":")[2])
    page.get_by_role("button", name="Unlock").click()
    page.get_by_label("Passphrase").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("That is not the passphrase")
    page.get_by_label("Passphrase").fill("made up é")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="general").click()
    expect(composer(page)).to_have_value("not sent yet")
    assert node_process.json("status")["owner"] == owner
    browser.close()


def test_open_hands_the_browser_a_link_and_no_secret(node_process, tmp_path):
    assert "not running" in node_process.run("open", status=1).stderr
    told = tmp_path / "told"
    os.mkfifo(told)
    opener = tmp_path / "opener"
    opener.write_text(f'#!/bin/sh\necho "$1 $BUZZNODE_PASSPHRASE" > "{told}"\n')
    opener.chmod(0o700)
    node_process.env["BROWSER"] = str(opener)
    node_process.start().run("open")
    (link,) = told.read_text().split()
    assert "set-cookie" in httpx.get(link, trust_env=False).headers
