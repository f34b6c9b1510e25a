from playwright.sync_api import expect

from buzznode.agents.drafts import Drafts
from tests.support.browser import message
from tests.support.node import on_request, reply
from tests.support.ui_scene import add_person, say


def test_a_working_agent_shows_its_tool_asks_and_opens_its_transcript(site, browser, tmp_path):
    outside = tmp_path / "outside.txt"
    steps = [
        {"write": str(outside), "text": "new line\n"},
        {"run": ["echo", "two words"]},
        {"wait_for": "go"},
    ]
    agent = site.add_agent("Builder", on_request("build", *steps, reply("built")))
    page = browser.in_general(site)
    site.send("@Builder build it")
    expect(page.locator(".approval .added")).to_have_text("+new line")
    assert not outside.exists()
    page.get_by_role("button", name="Approve").click()
    expect(page.locator(".approval .code")).to_have_text("echo 'two words'")

    page.get_by_role("link", name="Inbox 1").click()
    page.get_by_role("button", name="Always allow").click()
    page.get_by_label("Commands that begin with").fill("echo")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    assert [rule["prefix"] for rule in site.call("approval.rules")] == ["echo"]

    page.go_back()
    page.locator("[data-state=running]").get_by_role("link", name="echo").click()
    expect(page.locator("#pane .diff .added")).to_have_text("+new line")
    expect(page.get_by_label("An agent is working")).to_be_visible()
    (site.runner.folders.own_workspace(agent) / "go").touch()
    expect(page.locator("#pane")).to_contain_text("Took")
    expect(page.locator("#pane summary").last).to_contain_text("send")


def test_each_mention_that_does_not_run_says_why_and_offers_the_fix(site, browser):
    mira = site.run(add_person, site.local, "Mira")
    mutter = {"when": "", "steps": [{"say": "only to myself"}]}
    site.add_agent("Helper", on_request("help", reply("helped")), on_request("sign", {"fail": "401"}), mutter,
                   stopped=True)  # fmt: skip
    page = browser.in_general(site)
    site.send("@Helper help me")
    expect(message(page, "help me")).to_contain_text("Helper is stopped")
    page.get_by_role("button", name="Start it").click()
    expect(message(page, "help me")).to_contain_text("1 reply")

    site.run(say, mira, "@Helper help her")
    expect(message(page, "help her")).to_contain_text("does not answer Mira")
    page.get_by_role("button", name="Release").click()
    expect(message(page, "help her")).to_contain_text("1 reply")

    site.send("@Helper ponder")
    expect(message(page, "ponder").locator(".unposted")).to_contain_text("only to myself")
    page.get_by_role("button", name="Post").click()
    expect(message(page, "ponder")).to_contain_text("1 reply")

    failed = site.send("@Helper sign this")
    expect(message(page, "sign this").get_by_role("button", name="Sign in", exact=True)).to_be_visible()
    first = site.wakes(failed)[0].turn
    page.get_by_role("button", name="Retry").click()
    site.until(lambda: site.local.wakes(failed)[0].turn != first)


def test_the_inbox_holds_drafts_paused_chains_and_interrupted_turns(site, browser):
    draft = {"tool": "agent_create", "args": {"type": "codex", "name": "Linter", "instructions": "Be tidy."}}
    agent = site.add_agent(
        "Planner",
        on_request("staff", draft, {"wait_for": "go"}),
        {"when": "", "steps": [reply("resumed")]},
    )
    site.add_agent("Builder", on_request("carry on", reply("carried on")), daily_turns=0)
    asked = site.send("@Planner staff the team")
    site.until(lambda: Drafts(site.runner).waiting())
    site.wake_in(site.send("@Builder carry on"), "held")
    site.stop()
    site.start()
    (site.runner.folders.own_workspace(agent) / "go").touch()
    page = browser.sign_in(site, "/inbox")
    expect(page.locator("#main h2")).to_have_text(
        ["Drafts from agents", "Paused conversations", "Interrupted turns"]
    )
    expect(page.locator(".changes")).to_contain_text("Be tidy.")
    page.get_by_role("button", name="Accept", exact=True).click()
    expect(page.locator(".changes")).to_have_count(0)
    assert "Linter" in [each["name"] for each in site.call("agent.list")]
    site.call("agent.edit", agent="Builder", settings={"daily_turns": 1})
    expect(page.get_by_text("Paused conversations")).to_have_count(0)
    page.get_by_role("button", name="Resume").click()
    site.wake_in(asked, "answered", "silent")


def test_a_paused_chain_continues_from_its_first_message(site, browser):
    site.call("agent.device", hop_limit=1)
    site.add_agent("Planner", on_request("begin", reply("@Builder one")), on_request("two", reply("end")))
    site.add_agent("Builder", on_request("one", reply("@Planner two")))
    site.ask("@Planner begin")
    page = browser.in_general(site)
    paused = message(page, "begin").locator("[data-state=held]")
    expect(paused).to_contain_text("is paused")
    before = len(site.texts())
    paused.get_by_role("button", name="Continue").click()
    expect(message(page, "begin")).to_contain_text(f"{before} replies")
