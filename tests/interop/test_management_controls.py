"""The management pages' switches and less usual fields, each from its control to its effect."""

# ruff: noqa: F811

import socket

from playwright.sync_api import expect

from buzznode.harness.adapter import AgentType
from tests.support.management_scene import bare_machine, entry, other, press, tab  # noqa: F401
from tests.support.node import on_request, reply
from tests.support.ui_scene import add_person, say


def test_an_agent_is_interrupted_stopped_started_and_retried(site, browser):
    agent = site.add_agent(
        "Scout",
        on_request("wait", {"wait_for": "never"}),
        on_request("fail", {"fail": "it broke"}),
        on_request("hello", reply()),
    )
    page = browser.sign_in(site, f"/agents/{agent.pubkey}/activity")
    state = page.locator("#main .bar .pill")
    site.wake_in(site.send("@Scout wait"), "running")
    press(page, "Interrupt")
    expect(state).to_have_text("Idle")
    press(page, "Stop")
    expect(state).to_have_text("Stopped")
    asked = site.send("@Scout hello")
    expect(entry(page, "@Scout hello").locator(".pill")).to_have_text("Queued")
    press(page, "Start")
    site.wake_in(asked, "answered")

    failed = [site.wake_in(site.send(f"@Scout fail {n}"), "failed") for n in (1, 2)]
    turns = {wake.id: wake.turn for wake in failed}
    press(page, "Retry the 2 that failed")
    site.until(lambda: all(site.runner.wakes.get(wake).turn != turn for wake, turn in turns.items()))


def test_an_agents_name_permissions_memory_and_team(site, browser):
    agent = site.add_agent("Scout")
    site.call("memory.write", agent="Scout", slug="stale", text="no longer so")
    page = browser.sign_in(site, f"/agents/{agent.pubkey}/settings")
    dialog, who = page.locator("dialog"), page.get_by_role("form", name="Who it is")
    who.get_by_label("Name").fill("Ranger")
    with page.expect_event("dialog") as leaving:
        page.once("dialog", lambda question: question.dismiss())
        page.evaluate("setTimeout(() => location.reload())")
    assert leaving.value.type == "beforeunload"
    press(who, "Save")
    expect(page.locator("#main h1")).to_contain_text("Ranger")
    tab(page, "Permissions")
    page.get_by_role("combobox", name="Permissions").select_option("trusted")
    press(page, "Save")
    site.until(lambda: site.runner.agents.find("Ranger").config.permissions == "trusted")
    tab(page, "Memory")
    press(page, "Delete")
    press(dialog, "Delete")
    expect(page.get_by_text("Nothing remembered yet")).to_be_visible()

    page.goto(f"{site.url}/agents/teams")
    press(page, "Create a team")
    dialog.get_by_label("Name").fill("Crew")
    dialog.get_by_label("Ranger").check()
    press(dialog, "Create")
    expect(entry(page, "@Crew").locator(".name")).to_have_text(["Ranger"])
    press(page, "Delete")
    press(dialog, "Delete")
    expect(page.get_by_text("No teams yet")).to_be_visible()


def test_each_group_of_the_inbox_is_answered_at_once(site, browser):
    mira, anything = site.run(add_person, site.local, "Mira"), {"when": "", "steps": [reply()]}
    begun = on_request(
        "wait", {"tool": "mem_set", "args": {"slug": "a", "text": "begun"}}, {"wait_for": "go"}
    )
    busy = [site.add_agent(name, begun, anything) for name in ("Ann", "Bo")]
    site.add_agent("Spent", anything, daily_turns=2)
    for _ in range(2):
        site.ask("@Spent work")
    paused = [site.wake_in(site.send(f"@Spent more {n}"), "held").id for n in (1, 2)]
    held = [site.wake_in(site.run(say, mira, f"@Ann hello {n}"), "held").id for n in (1, 2)]
    cut = [site.wake_in(site.send(f"@{name} wait"), "running").id for name in ("Ann", "Bo")]
    site.until(lambda: all(site.runner.wakes.get(wake).acted for wake in cut))
    site.stop()
    site.start()
    for agent in busy:
        (site.runner.folders.own_workspace(agent) / "go").touch()
    page = browser.sign_in(site, "/inbox")
    for group, button in (("Held", "Dismiss all"), ("Paused", "Continue all"), ("Interrupted", "Resume all")):
        section = page.locator("#main section", has=page.get_by_role("heading", name=group))
        press(section, button)
        press(page.locator("dialog"), button)
        expect(section).to_have_count(0)
    assert site.call("wake.settle") == []
    states = {wake["id"]: wake["state"] for wake in site.call("wake.list", recent=True)}
    assert [states[wake] for wake in held + paused] == ["refused"] * 2 + ["answered"] * 2
    assert {states[wake] for wake in cut} <= {"answered", "silent"}


def test_an_agent_that_asks_leads_to_the_inbox(site, browser):
    agent = site.add_agent("Scout", on_request("run", {"run": ["true"]}))
    page = browser.sign_in(site, f"/agents/{agent.pubkey}")
    site.send("@Scout run it")
    page.get_by_role("link", name="Open the Inbox").click()
    expect(page.locator(".approval .code")).to_have_text("true")


def test_a_type_takes_its_own_program_options_and_certificate(bare_machine, site, browser):
    site.runner.launcher.types["wren"] = AgentType(key="wren", title="Wren", asks=None, command=("wren",))
    page = browser.sign_in(site, "/agents")
    dialog = page.locator("dialog")
    for kind, fields in (
        ("local", {"Certificate authority": "/made/up.pem"}),
        ("wren", {"Command": "made-up-wren\n--acp", "Options": "pitch = a=b\nvolume=3"}),
    ):
        press(page.locator("#main"), "Add an agent")
        dialog.get_by_label("Name", exact=False).first.fill(f"A {kind}")
        dialog.get_by_role("combobox", name="Type").select_option(kind)
        shown = dialog.locator("fieldset[data-type]:visible")
        shown.get_by_text("Advanced").click()
        for label, text in fields.items():
            shown.get_by_label(label).fill(text)
        press(dialog, "Add agent")
        expect(entry(page, f"A {kind}")).to_be_visible()
    assert [(each["command"], each["options"]) for each in site.call("agent.list")] == [
        ([], {"ca_file": "/made/up.pem"}),
        (["made-up-wren", "--acp"], {"pitch": "a=b", "volume": "3"}),
    ]
    page.get_by_role("link", name="A wren").click()
    tab(page, "Settings")
    runs = page.get_by_role("form", name="How it runs")
    expect(runs.get_by_label("Options")).to_have_value("pitch=a=b\nvolume=3\n")
    runs.get_by_label("Options").fill("volume=")
    press(runs, "Save")
    site.until(lambda: site.runner.agents.find("A wren").config.options == {"pitch": "a=b"})

    page.locator("#sidebar").get_by_role("link", name="Settings").click()
    expect(entry(page, "A wren")).to_contain_text("The program made-up-wren was not found")


def test_no_page_names_a_command_where_it_has_a_button(bare_machine, site, browser):
    added = site.call("agent.add", settings={"name": "Maker", "type": "claude"})
    assert "`buzznode agent setup" in site.wake_in(site.send("@Maker hello"), "failed").reason
    page = browser.sign_in(site)
    for path in (f"/chat/{site.general}", f"/agents/{added['pubkey']}/activity", "/settings"):
        page.goto(site.url + path)
        expect(page.locator("#main")).to_contain_text("Claude Code is not installed")
        expect(page.get_by_role("button", name="Install").first).to_be_visible()
        assert "`" not in page.locator("#main").inner_text(), path


def test_the_hop_limit_is_saved_and_plugins_are_switched_on(bare_machine, site, browser):
    site.call("plugin.disable", plugin="usage")
    (plugin := site.folder / "home/plugins/late.py").parent.mkdir()
    plugin.write_text("raise ValueError('a slip')")
    page = browser.sign_in(site, "/settings")
    page.get_by_label("Hop limit").fill("5")
    press(page, "Save")
    expect(page.locator(".toast")).to_have_text("Saved")
    assert site.call("agent.device")["hop_limit"] == 5
    tab(page, "Plugins")
    press(entry(page, "late"), "Turn on")
    expect(entry(page, "late")).to_contain_text("a slip")
    plugin.write_text("from buzznode.plugins.api import Plugin\nPLUGIN = Plugin(description='', setup=print)")
    press(page, "Try again")
    expect(entry(page, "late").locator(".pill")).to_have_text("On")

    page.locator("#sidebar").get_by_role("link", name="Usage").click()
    press(page, "Turn it on")
    tab(page, "Last 90 days")
    expect(page.get_by_text("No turns in the last 90 days")).to_be_visible()


def test_a_mailbox_is_added_while_it_is_down_and_all_peers_pause(site, other, browser):
    site.call("member.add", member=other.owner.pubkey)
    other.call("peer.add", url=site.call("peer.invite")["link"])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        page = browser.sign_in(other, "/sync")
        press(page, "Add a peer")
        page.get_by_label("Invite link or address").fill(f"ws://127.0.0.1:{closed.getsockname()[1]}")
        page.get_by_label("use it as a mailbox").check()
        press(page.locator("dialog"), "Add")
        expect(entry(page, "127.0.0.1").locator(".pill")).to_have_text(["Offline"])
        page.goto(f"{other.url}/sync")
        states = entry(page, "127.0.0.1").locator(".pill")
        press(page, "Pause all")
        expect(states).to_have_text(["Paused", "Paused"])
        press(page, "Resume all")
        expect(states).to_have_text(["Live", "Offline"])


def test_a_certificate_that_cannot_be_used_is_named(site, browser, tmp_path):
    (file := tmp_path / "chain.pem").write_text("not one")
    page = browser.sign_in(site, "/sync")
    dialog = page.locator("dialog")
    press(page, "Listen")
    for label in ("Name or address", "Listen on one address alone"):
        dialog.get_by_label(label).fill("127.0.0.1")
    dialog.get_by_text("Use a certificate of your own").click()
    dialog.get_by_label("Private key").fill(str(file))
    press(dialog, "Listen")
    expect(dialog.get_by_role("alert")).to_have_text("A private key needs its certificate")
    dialog.get_by_label("Certificate chain").fill(str(file))
    press(dialog, "Listen")
    expect(dialog.get_by_role("alert")).to_contain_text("chain.pem")
    assert site.call("peer.incoming")["url"] is None
