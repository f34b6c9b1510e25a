import pytest
from playwright.sync_api import expect

from buzznode.harness.contract import Readiness
from buzznode.nostr import kinds
from buzznode.nostr.filter import Filter
from tests.support.browser import composer, message, send
from tests.support.node import on_request, reply
from tests.support.ui_scene import add_person


def last_sent(site):
    wanted = Filter(kinds=[kinds.MESSAGE], authors=[site.owner.pubkey])
    return max(site.run(site.community.log.find, wanted), key=lambda entry: entry.seq).event


def test_the_chooser_keeps_its_rows_and_space_picks_only_a_unique_name(site, browser):
    for name in ("Mira", "Mira Okafor", "Tomas"):
        site.run(add_person, site.local, name)
    agents = [site.add_agent(name, stopped=True).pubkey for name in ("Planner", "Builder")]
    site.call("team.create", name="Crew", members=agents)
    page = browser.in_general(site)
    names = page.get_by_role("option").locator(".name")
    page.keyboard.type("@mira")
    expect(names).to_have_text(["Mira", "Mira Okafor"])
    site.run(add_person, site.local, "Mirabel")
    expect(page.locator(".happening")).to_contain_text("Mirabel joined")
    expect(names).to_have_text(["Mira", "Mira Okafor"])
    page.keyboard.type(" ok")
    page.keyboard.press("Tab")
    expect(composer(page)).to_have_value("@Mira Okafor ")
    page.keyboard.type("@tomas")
    expect(page.locator("[data-exact]")).to_be_visible()
    page.keyboard.type(" @cr")
    page.get_by_role("option", name="Crew").click()
    expect(composer(page)).to_have_value("@Mira Okafor @Tomas @Crew ")
    expect(page.locator(".chip .name")).to_have_text(["Mira Okafor", "Tomas", "Planner", "Builder"])
    page.keyboard.press("Enter")
    expect(composer(page)).to_have_value("@Planner @Builder ")
    assert len(last_sent(site).values("p")) == 4


@pytest.mark.slow
def test_a_row_whose_member_has_left_stays_in_place_and_cannot_be_picked(site, browser):
    tomas, _ = (site.run(add_person, site.local, name) for name in ("Tomas", "Toni"))
    page = browser.in_general(site)
    page.keyboard.type("@to")
    options = page.get_by_role("option")
    expect(options).to_have_count(2)
    site.call("channel.remove", channel="general", member="Tomas")
    site.run(tomas.update_profile, display_name="Tommy")
    expect(options.locator(".name")).to_have_text(["Tommy", "Toni"])
    expect(options.first).to_be_disabled()
    page.keyboard.press("Enter")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(composer(page)).to_have_value("@Toni ")
    assert site.texts() == []


@pytest.mark.slow
def test_remembering_agents_can_be_turned_off(site, browser):
    site.add_agent("Planner", stopped=True)
    site.send("@Planner one")
    page = browser.sign_in(site, "/chat/general")
    expect(composer(page)).to_have_value("@Planner ")
    page.get_by_label("You and your preferences").click()
    page.get_by_role("button", name="Stop remembering").click()
    page.reload()
    expect(page.locator(".composer.blank textarea")).to_have_value("")


def test_naming_an_outsider_asks_first(site, browser):
    priya = site.run(add_person, site.local, "Priya", channel=None).pubkey
    page = browser.in_general(site)
    send(page, "@Priya one.")
    page.get_by_role("button", name="Cancel").click()
    expect(composer(page)).to_have_value("@Priya one.")
    assert site.texts() == []

    composer(page).press("Enter")
    page.get_by_role("button", name="Do nothing").click()
    expect(message(page, "one.")).to_be_visible()
    assert (last_sent(site).values("p"), last_sent(site).values("mention")) == ([], [priya])
    assert priya not in site.community.state.channels[site.general].members

    send(page, "@Priya two.")
    page.get_by_role("button", name="Invite").click()
    expect(message(page, "two.")).to_be_visible()
    assert last_sent(site).values("p") == [priya]
    assert priya in site.community.state.channels[site.general].members


def test_a_draft_survives_a_reload_and_a_refusal(site, browser):
    site.call("channel.create", name="other")
    page = browser.in_general(site)
    composer(page).fill("half a thought")
    page.keyboard.press("Alt+ArrowDown")
    expect(page.locator("h1")).to_have_text("other")
    expect(composer(page)).to_have_value("")
    page.go_back()
    page.reload()
    expect(composer(page)).to_have_value("half a thought")
    send(page, "long " * 14_000)
    expect(page.locator(".toast")).to_contain_text("at most 64 KiB")
    expect(composer(page)).to_have_value("long " * 14_000)


def test_a_message_is_not_sent_without_a_file_whose_upload_failed(site, browser):
    browser.expect_errors("ERR_FAILED")
    page, held = browser.in_general(site), []
    page.route("**/uploads*", lambda route: held.append(route))
    page.locator("[type=file]").set_input_files({"name": "a.txt", "mimeType": "text/plain", "buffer": b"a"})
    send(page, "see the file")
    expect(page.locator(".composer .file")).to_contain_text("Uploading")
    held[0].abort()
    expect(page.locator(".toast")).to_contain_text("a.txt was not attached")
    expect(composer(page)).to_have_value("see the file")
    assert site.texts() == []


def test_a_solo_chat_offers_queueing_and_its_session_s_controls(site, browser):
    hello = on_request("hello", {"usage": {"input": 50_000}}, reply("hi"))
    agent = site.add_agent("Tester", hello, on_request("wait", {"wait_for": "never"}))
    page = browser.in_general(site)
    page.get_by_label("New Solo chat").click()
    page.get_by_label("Name").fill("task")
    page.get_by_label("Tester").check()
    page.get_by_role("button", name="Start").click()
    expect(page.locator("h1")).to_have_text("task")
    send(page, "wait")
    expect(page.locator("[data-state=running]")).to_be_visible()

    page.locator("button.chip").click()
    expect(page.get_by_role("button", name="Compact")).to_be_disabled()
    page.get_by_label("If it is working").select_option("true")
    page.keyboard.press("Escape")
    expect(page.locator("button.chip")).to_contain_text("queue")
    send(page, "hello")
    expect(message(page, "hello").locator("[data-state=queued]")).to_be_visible()
    assert ["queue", agent.pubkey, "true"] in last_sent(site).tags
    expect(page.locator("button.chip")).not_to_contain_text("queue")

    page.locator("button.chip").click()
    page.get_by_role("button", name="Interrupt").click()
    expect(page.get_by_label("Context 25% full")).to_be_visible()
    expect(message(page, "hello").locator("[data-state=answered]")).to_be_visible()
    page.locator("button.chip").click()
    page.get_by_role("button", name="Compact").click()
    expect(page.locator(".toast")).to_have_text("Compacted")
    assert site.prompts("Tester")[-1] == "/compact"
    page.locator("button.chip").click()
    page.locator("#menu").get_by_role("button", name="New").click()
    expect(page.locator(".gauge")).to_have_count(0)


@pytest.mark.slow
def test_a_message_in_a_solo_chat_steers_the_running_turn_unless_it_is_queued(site, browser):
    agent = site.add_agent("Tester", on_request("wait", {"wait_for": "go"}), {"when": "", "steps": [reply()]})
    solo = site.call("channel.create", name="task", solo=True, members=["Tester"])["id"]
    page = browser.sign_in(site, f"/chat/{solo}")
    send(page, "wait")
    expect(page.locator("[data-state=running]")).to_be_visible()
    for choice in ("Queue for its next turn", "Steer the running turn"):
        page.locator("button.chip").click()
        page.get_by_label("If it is working").select_option(label=choice)
        page.keyboard.press("Escape")
    send(page, "turn left")
    expect(message(page, "turn left").locator("[data-state=running]")).to_be_visible()
    (site.runner.folders.own_workspace(agent) / "go").touch()
    expect(message(page, "turn left").locator("[data-state=answered]")).to_be_visible()
    assert len(site.prompts("Tester", "steered")) == 1


def test_a_model_is_chosen_for_one_message(site, browser, monkeypatch):
    async def check(*arguments, **options):
        return Readiness(state="ready", found="", models=("small", "large"))

    monkeypatch.setattr(site.runner.launcher, "check", check)  # the scripted agent lists no models
    agent = site.add_agent("Planner", stopped=True)
    page = browser.in_general(site)
    composer(page).fill("@Planner think hard.")
    page.locator("button.chip").click()
    page.get_by_label("Model").select_option("large")
    page.reload()
    expect(page.locator("button.chip")).to_contain_text("large")
    composer(page).press("Enter")
    expect(message(page, "think hard")).to_be_visible()
    assert ["model", agent.pubkey, "large"] in last_sent(site).tags
    send(page, "@Planner as usual.")
    expect(message(page, "as usual")).to_be_visible()
    assert last_sent(site).tag("model") is None


@pytest.mark.slow
def test_the_controls_stay_on_screen_once_the_models_have_loaded(site, browser, monkeypatch):
    async def check(*arguments, **options):
        return Readiness(state="ready", found="", models=("small", "large"), thinking=("low", "high"))

    monkeypatch.setattr(site.runner.launcher, "check", check)
    site.add_agent("Planner", stopped=True)
    page = browser.in_general(site)
    composer(page).fill("@Planner think hard.")
    page.locator("button.chip").click()
    expect(page.get_by_label("Thinking")).to_be_visible()
    expect(page.get_by_role("button", name="Interrupt")).to_be_in_viewport(ratio=1)
