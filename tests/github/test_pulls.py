"""The cache of pull requests, through the tool and the owner's operations."""

import json

import pytest
import trio

from buzznode.errors import BuzzError
from buzznode.plugins.github.links import links_in
from buzznode.plugins.processes import Completed, Processes
from tests.support.attention import running_rig
from tests.support.github import OFFLINE, URL


async def state(rig, **arguments):
    return await rig.tool("github_pr_state", **{"url": URL} | arguments)


async def glance(rig, *urls, details=False):
    arguments = {"urls": urls, "details": details}
    return await rig.call("plugin.call", plugin="github", operation="glance", arguments=arguments)


async def test_an_idle_node_never_runs_gh(rig, github):
    await rig.send(f"See {URL}")
    await rig.call("plugin.tabs")
    await rig.advance(7200, step=600)
    assert github.calls == []
    await glance(rig, URL)
    await rig.advance(7200, step=600)
    assert len(github.calls) == 1


async def test_the_state_is_at_most_a_minute_old(rig, github):
    github.pull.fill()
    first = await state(rig)
    assert first == {
        "state": "open",
        "checks": "failed",
        "failed": ["CI / test (3.11)"],
        "settled": False,
        "conflicts": True,
        "head": "9f2c41d" + "0" * 33,
        "read_at": first["read_at"],
        "age_seconds": 0,
        "source": "github",
    }
    github.pull["isDraft"] = True
    await rig.advance(59)
    assert await state(rig) == first | {"age_seconds": 59, "source": "cache"}
    await rig.advance(1)
    assert (await state(rig))["state"] == "draft"
    github.pull["state"] = "CLOSED"
    assert ((await state(rig, fresh=True))["state"], len(github.calls)) == ("closed", 3)


async def test_details_give_no_comment_s_text(rig, github):
    github.pull.fill().review("grace-example", "COMMENTED", "Still fine.")
    details = (await state(rig, details=True))["details"]
    assert [tuple(each.values()) for each in details["reviewers"]] == [
        ("grace-example", "approved"),
        ("linus-example", "changes_requested"),
        ("Storage", "requested"),
    ]
    assert [each["path"] for each in details["unresolved_threads"]] == ["uploads/retry.py"]
    assert (details["files_changed"], details["merge_state"], details["auto_merge"]) == (3, "dirty", True)
    assert "retries on a 400" not in str(details)


async def test_checks_beyond_the_first_hundred_count(rig, github):
    for number in range(101):
        github.pull.check(str(number), "SUCCESS")
    rollup = github.pull["statusCheckRollup"]
    rollup["state"] = "FAILURE"
    for running in (1, 0):
        rollup["contexts"]["checkRunCountsByState"] = [{"state": "QUEUED", "count": running}]
        answer = await state(rig, fresh=True)
        assert (answer["checks"], answer["settled"]) == ("failed", not running)


async def test_offline_the_last_reading_is_given_with_its_age_even_after_a_restart(tmp_path, clock, github):
    async with running_rig(tmp_path, clock) as rig:
        await state(rig, details=True)
    clock.sleep(7200)
    github.fault = OFFLINE
    async with running_rig(tmp_path, clock) as rig:
        answer = await state(rig, details=True)
        assert (answer["age_seconds"], answer["source"]) == (7200, "cache")
        assert (answer["last_read_failed"], answer["details"]["base"]) == (
            "GitHub cannot be reached.",
            "main",
        )
        with pytest.raises(BuzzError, match="cannot be reached"):
            await state(rig, url=URL + "1")

        clock.sleep(31 * 86_400)
        github.fault = None
        await state(rig, url=github.open(URL + "1").url)
        assert rig.services.db.value("SELECT count(*) FROM plugin_data WHERE plugin = 'github'") == 1


async def test_readers_share_one_query_and_one_missing_pull_request_spoils_no_other(rig, github):
    urls = [github.open(f"{URL}{number}").url for number in range(4)]
    for number, url in enumerate([*urls, urls[0]]):
        await rig.watch(f"w{number}", "source", provider="attention/github-pr", config={"pr": url})
    github.calls.clear()
    await rig.advance(180, step=60)
    assert [sum(name.startswith("number") for name in call) for call in github.calls] == [4, 4, 4]

    github.calls.clear()
    links = [urls[0], URL, "https://github.com/acme/gone/pull/1"]
    for url in links:
        await glance(rig, url)
    await rig.advance(1)
    assert [bool(shown["state"]) for shown in await glance(rig, *links)] == [True, True, False]
    await rig.advance(1)
    assert [(call["name0"], call["name1"], call["feedback0"]) for call in github.calls] == [
        ("rockets", "gone", False)
    ]


async def test_a_long_list_is_read_in_batches(rig, github):
    urls = [github.open(f"{URL}{number}").url for number in range(45)]
    await glance(rig, *urls)
    await rig.advance(1)
    assert (len(github.calls), all(shown["state"] for shown in await glance(rig, *urls))) == (3, True)


async def test_one_that_is_too_much_for_github_spoils_no_other(rig, github, monkeypatch):
    async def run(command, *, stdin, env):
        if b"flooded" in stdin:
            return Completed(1, b"", "gh: HTTP 502")
        return await github.run(command, stdin=stdin, env=env)

    monkeypatch.setattr(Processes, "run", staticmethod(run))
    urls = ("https://github.com/acme/flooded/pull/1", URL)
    await glance(rig, *urls)
    await rig.advance(1)
    assert [shown["problem"] for shown in await glance(rig, *urls)] == ["GitHub gave up on the request.", ""]


async def test_a_gh_that_hangs_holds_up_no_page_and_is_given_up(rig, monkeypatch):
    async def hang(*arguments, **options):
        await trio.sleep_forever()

    monkeypatch.setattr(Processes, "run", hang)
    for wait, problem in ((1, ""), (30, ""), (0, "GitHub did not answer within 30 seconds.")):
        assert (await glance(rig, URL))[0]["problem"] == problem
        await rig.advance(wait)


def printed(body):
    return Completed(1, json.dumps(body).encode(), "")


VIEWER = {"viewer": {"login": "ada"}}
FORBIDDEN = {"type": "FORBIDDEN", "path": ["pull0", "pullRequest", "statusCheckRollup"], "message": "No."}


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (printed({"errors": [{"type": "RATE_LIMITED", "message": "Too many."}]}), "refused: Too many"),
        (printed({"data": VIEWER | {"pull0": {"pullRequest": {}}}, "errors": [FORBIDDEN]}), "refused: No"),
        (printed({"data": VIEWER | {"pull0": {"pullRequest": {"title": 1}}}}), "not understood"),
        (Completed(1, b"<html>", "gh: HTTP 500\n"), "gh failed: gh: HTTP 500"),
        (Completed(0, b"\xff", ""), "printed no answer"),
    ],
)
async def test_a_bad_answer_is_named(rig, github, fault, said):
    github.fault = fault
    with pytest.raises(BuzzError, match=said):
        await state(rig)


async def test_a_missing_gh_is_named(rig, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BuzzError, match="gh, is not on the node's PATH"):
        await state(rig)
    assert "Install it" in str(await rig.call("plugin.tabs", plugin="github"))


async def test_agents_have_a_guide(rig):
    assert "github_watch_pr" in await rig.tool_text("buzz_help", topic="github")


def test_links_in_text():
    text = f"[a]({URL}/files), <{URL.upper()}>, _https://www.github.com/a/b.c/pull/12_."
    assert [link.label for link in links_in(text)] == ["acme/rockets#7", "a/b.c#12"]
    for path in (".evil.example/a/b/pull/1", "/a/../pull/1", "/a/b/pull/0", "/a/b/pull/1x", "/a/b/issues/1"):
        assert links_in(f"https://github.com{path} {URL}1234567890") == []
