"""The first run of `buzznode up` takes a backup, a device link or a key in place of its new identity."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from buzznode.errors import BuzzError
from buzznode.web.succession import Succession
from tests.support.browser import message, send
from tests.support.management_scene import press
from tests.support.node import NodeProcess, on_request, reply, running_node

pytestmark = pytest.mark.slow

PASSPHRASE = "made up, for the file é"


@pytest.fixture
def page(node_process, browser):
    browser.expect_errors("ERR_CONNECTION|ERR_INCOMPLETE|ERR_EMPTY_RESPONSE")  # between the two nodes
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


async def test_a_node_that_is_in_use_is_never_replaced(node, tmp_path):
    (file := tmp_path / "key").write_text("01" * 32)
    await node.send("worth keeping")
    succession = Succession(node.services, create=None)
    with pytest.raises(BuzzError, match="in use"):
        await succession.prepare(file, "")
    succession.begin()
    assert not succession.due.is_set()
