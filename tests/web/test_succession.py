"""The first run of `buzznode up` takes a backup, a device link or a key in place of its new identity."""

import os
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
from playwright.sync_api import expect

from buzznode.errors import BuzzError
from buzznode.web.succession import Succession
from tests.support.browser import NO_NODE, message, send
from tests.support.keychain import keychain  # noqa: F401
from tests.support.management_scene import press
from tests.support.node import NodeProcess, on_request, reply, running_node

pytestmark = pytest.mark.slow

PASSPHRASE = "made up, for the file é"


@pytest.fixture
def page(node_process, browser):
    browser.expect_errors(NO_NODE)  # between the two nodes
    page = browser.open(node_process.start().call("session.link"))
    press(page, "Bring it here")
    yield page
    page.close()


@pytest.fixture
def node_process(tmp_path):
    with NodeProcess(tmp_path / "new") as process:
        yield process


def bring(page, file, passphrase=PASSPHRASE):
    page.locator("dialog [type=file]").set_input_files(file)
    page.get_by_label("Its passphrase").fill(passphrase)
    press(page, "Use this file")


def test_a_backup_is_restored_and_its_agent_runs_here(site, node_process, page, tmp_path):
    site.add_agent("Scout", on_request("hello", reply("Here.")))
    site.send("from the old machine")
    site.call("db.backup", path=str(file := tmp_path / "node.backup"), passphrase=PASSPHRASE)
    first = node_process.call("node.status")["owner"]
    bring(page, file, "a slip")
    expect(page.locator("dialog [role=alert]")).to_have_text("That is not the passphrase of the file.")
    assert node_process.call("node.status")["owner"] == first

    bring(page, file)
    expect(page.locator("dialog")).to_contain_text("It has 1 agent.")
    press(page.locator("dialog"), "Continue")
    page.get_by_role("link", name="Scout").click()
    press(page, "Run it here")
    press(page.locator("dialog"), "Run it here")
    expect(page.locator("#main .bar .pill")).to_have_text("Idle")
    page.locator("#sidebar").get_by_role("link", name="general").click()
    expect(message(page, "from the old machine")).to_be_visible()
    send(page, "@Scout hello")
    expect(message(page, "Here.", "#pane")).to_be_visible()

    page.close()
    node_process.stop()
    # Both open with the node's own passphrase, not the backup's.
    assert node_process.json("status")["owner"] == site.owner.pubkey
    (replaced,) = node_process.home.glob("replaced-*")
    assert node_process.json("status", "--home", replaced)["owner"] == first
    assert {path.name.partition(".")[0] for path in node_process.home.glob("communities/*")} == {
        site.community.id
    }


def test_a_device_link_joins_the_owners_communities(site, node_process, page, tmp_path):
    site.send("from the desktop")
    site.call("device.link", path=str(file := tmp_path / "link"), passphrase=PASSPHRASE)
    bring(page, file)
    press(page.locator("dialog"), "Continue")
    expect(message(page, "from the desktop")).to_be_visible()
    assert node_process.call("node.status")["owner"] == site.owner.pubkey
    assert len(node_process.call("device.list")) == 2


def test_a_key_becomes_the_owners(site, node_process, page):
    def holding(text):
        return {"name": "key.txt", "mimeType": "text/plain", "buffer": text.encode()}

    npub = site.call("node.status")["npub"]
    for text, problem in (
        ("", "is empty"),
        ("history" * 999, "is not a backup"),
        (npub, "holds a public key"),
    ):
        bring(page, holding(text), "")
        expect(page.locator("dialog [role=alert]")).to_contain_text(f"The file {problem}")
    bring(page, holding(site.call("key.export", passphrase=PASSPHRASE)))
    page.locator("dialog").get_by_role("link", name="Continue").click()
    press(page, "Skip the setup")
    page.get_by_role("link", name="Settings").click()
    page.get_by_role("link", name="Keys").click()
    expect(page.locator("#main pre")).to_have_text(npub)


async def test_a_restored_agent_keeps_its_api_key_under_the_new_vault(node, tmp_path):
    await node.call("agent.add", settings={"name": "Keyed", "type": "local"}, api_key="made-up-key")
    await node.call("db.backup", path=str(file := tmp_path / "node.backup"), passphrase=PASSPHRASE)
    async with running_node(tmp_path / "new", serve=False) as unused:
        succession = Succession(unused.services, create=None)
        await succession.prepare(file, PASSPHRASE)
    succession.install()
    async with running_node(tmp_path / "new", serve=False) as restored:
        agents = restored.runner.agents
        assert agents.api_key(agents.find("Keyed")) == "made-up-key"


async def test_a_swap_that_is_cut_short_leaves_the_first_node_working(node, tmp_path, monkeypatch):
    await node.call("db.backup", path=str(file := tmp_path / "node.backup"), passphrase=PASSPHRASE)
    async with running_node(tmp_path / "new", serve=False) as unused:
        succession = Succession(unused.services, create=None)
        await succession.prepare(file, PASSPHRASE)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Path, "replace", lambda *_: 1 / 0)  # the step that makes the successor the node
        succession.install()
    async with running_node(tmp_path / "new", serve=False) as again:
        assert again.owner.pubkey == unused.owner.pubkey
        await again.send("still here")
        assert await again.texts() == ["still here"]


async def test_all_that_a_swap_overwrites_is_on_disk_elsewhere_first(node, tmp_path, monkeypatch):
    def write_notes(home, text):
        home.workspaces.mkdir(exist_ok=True)
        (home.workspaces / "notes.txt").write_text(text)

    write_notes(node.services.home, "from the backup")
    await node.call("db.backup", path=str(file := tmp_path / "node.backup"), passphrase=PASSPHRASE)
    async with running_node(tmp_path / "new", serve=False) as unused:
        write_notes(home := unused.services.home, "written here")
        succession = Succession(unused.services, create=None)
        await succession.prepare(file, PASSPHRASE)
    durable = set()

    def fsync(descriptor):
        if not list(home.communities.glob("scratch-*/node.db")):
            return  # too late: the first node's keys are gone from their place
        durable.add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", fsync)
    succession.install()
    (kept,) = home.path.glob("replaced-*")
    assert (home.workspaces / "notes.txt").read_text() == "from the backup"
    assert (kept / "workspaces/notes.txt").read_text() == "written here"
    assert {path.stat().st_ino for path in kept.rglob("*") if path.is_file()} <= durable


def test_a_key_whose_upload_met_a_kill_is_gone_after_a_start(node_process, page):
    def copies():
        return list(node_process.home.rglob("upload"))

    cookie = "; ".join(f"{each['name']}={each['value']}" for each in page.context.cookies())
    headers = {
        "Cookie": cookie,
        "X-Buzznode-Key": page.evaluate("localStorage.getItem('key')"),
        "Content-Length": 99,
    }
    with closing(HTTPConnection(node_process.url.removeprefix("http://"))) as connection:
        connection.request("POST", "/dialogs/succession", "01" * 32, headers | {"X-Buzznode-Fields": "{}"})
        for _ in range(1000):
            if copies():
                break
            node_process.call("node.status")
        assert copies()
        node_process.stop(kill=True)
    node_process.start()
    assert not copies()


def test_the_keychain_opens_both_nodes(site, browser, keychain, tmp_path):  # noqa: F811
    browser.expect_errors(NO_NODE)
    site.send("from the old machine")
    site.call("db.backup", path=str(file := tmp_path / "node.backup"), passphrase=PASSPHRASE)
    bus = {"DBUS_SESSION_BUS_ADDRESS": keychain.env["DBUS_SESSION_BUS_ADDRESS"]}
    with NodeProcess(tmp_path / "new", bus) as process:
        del process.env["BUZZNODE_PASSPHRASE"]
        page = browser.open(process.start().call("session.link"))
        first, secrets = process.call("node.status")["owner"], keychain.secrets()
        press(page, "Bring it here")
        bring(page, file)
        press(page.locator("dialog"), "Continue")
        expect(message(page, "from the old machine")).to_be_visible()
        page.close()
    keychain.start()
    (replaced,) = process.home.glob("replaced-*")
    assert process.json("status")["owner"] == site.owner.pubkey
    assert process.json("status", "--home", replaced)["owner"] == first
    assert len(secrets) == 1 and keychain.secrets() == secrets


async def test_a_node_that_is_in_use_is_never_replaced(node, tmp_path):
    (file := tmp_path / "key").write_text("01" * 32)
    await node.send("worth keeping")
    succession = Succession(node.services, create=None)
    with pytest.raises(BuzzError, match="in use"):
        await succession.prepare(file, "")
    succession.begin()
    assert not succession.due.is_set()
