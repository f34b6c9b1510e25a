"""The GitHub plugin with GitHub's published schema, the real gh, and JavaScript's own regular expressions."""

import json
import os
import random
import shutil
import subprocess

import pytest

from buzznode.attention.desk import Desk
from buzznode.errors import BuzzError
from buzznode.plugins.github.members import members_query
from buzznode.plugins.github.owner import ACCOUNT_QUERY
from buzznode.plugins.github.patterns import compile_pattern
from buzznode.plugins.github.query import pulls_query
from tests.support.attention import ABSENT, clock, running_rig  # noqa: F401
from tests.support.github import URL, VIEWER, GitHub
from tests.support.github_server import HOST, INSTALLED, GitHubServer, execute
from tests.support.real_agents import require_isolation

ATOMS = r"""
    a B é . \d \w \W \s \S \b \B ^ $ \n \cJ \x41 \u00a0 \. \/ \0 ( ) (?: (?<n> | * + ? *? {2} {1,} {
    [ ] - [^] [] [a-c] [^\s] [\S-] [[:alpha:]] [\b] [^^] [(?]
"""


@pytest.fixture
def github():
    if not INSTALLED.exists():
        pytest.skip("GitHub's schema is not installed; run tests/interop/install-github.sh")
    made_up = GitHub()
    made_up.pull.fill()
    return made_up


@pytest.fixture
def server(github, tmp_path, monkeypatch):
    require_isolation()
    if not shutil.which("gh", path=os.defpath):
        pytest.skip("gh is not installed")
    running = GitHubServer(github, tmp_path)
    path = os.pathsep.join((os.defpath, os.environ["PATH"]))  # ahead of the gh that refuses
    for name, value in (running.env | {"PATH": path}).items():
        monkeypatch.setenv(name, value)
    yield running
    running.stop()
    assert running.hosts <= {f"{HOST}:443"}


def test_every_query_fits_the_published_schema(github):
    pull = {"owner": "acme", "name": "rockets", "number": 7, "feedback": True, "details": True}
    pulls = {f"{name}{at}": value for name, value in pull.items() for at in range(20)}
    members = {f"{name}{at}": "a" for name in ("user", "org") for at in range(20)}
    for query, variables in ((pulls_query(20), pulls), (members_query(20, 20), members), (ACCOUNT_QUERY, {})):
        answer = execute(github, query, variables)
        assert (answer.get("errors"), answer["data"]["viewer"]) == (None, {"login": VIEWER})
    for right, wrong in (("headRefOid", "headOid"), ("reviews(last: 50)", "reviews")):
        assert execute(github, pulls_query(1).replace(right, wrong), pulls)["errors"]


async def test_gh_reads_a_pull_request_and_its_faults_are_named(server, node, monkeypatch):
    async def read(url=URL):
        return await node.call("plugin.call", plugin="github", operation="read", arguments={"url": url})

    # What people have in their environments.
    habits = {"GH_HOST": "git.example", "GH_FORCE_TTY": "80", "CLICOLOR_FORCE": "1", "GH_DEBUG": "api"}
    for name, value in habits.items():
        monkeypatch.setenv(name, value)
    shown = await read()
    state, details = shown["state"], shown["details"]
    assert (state["checks"], state["settled"], state["conflicts"]) == ("failed", False, True)
    assert [each["state"] for each in details["reviewers"]] == ["approved", "changes_requested", "requested"]
    with pytest.raises(BuzzError, match=f"no such pull request, or the account {VIEWER}"):
        await read(URL + "1")

    monkeypatch.delenv("GH_HOST")
    monkeypatch.setenv("GH_TOKEN", "expired")
    with pytest.raises(BuzzError, match="no longer accepts"):
        await read()
    server.stop()
    with pytest.raises(BuzzError, match="cannot be reached"):
        await read()
    monkeypatch.delenv("GH_TOKEN")
    with pytest.raises(BuzzError, match="signed out"):
        await read()


async def test_a_watch_through_gh(server, github, tmp_path, clock):  # noqa: F811
    async def next_minute():
        """Virtual time stands still while gh runs, so wait for the watch to save what it read."""
        await rig.idle()
        before = desk.source_state(desk.watches()[0], dict)
        clock.steady.jump(60)
        await rig.until(lambda: not desk.watches() or desk.source_state(desk.watches()[0], dict) != before)
        await rig.idle()

    github.members["acme"] = {"grace-example"}
    async with running_rig(tmp_path / "node", clock) as rig:
        desk = Desk(rig.services.attention, rig.agent, rig.community)
        await rig.call(
            "plugin.configure", plugin="github", values={"rules": "allow org:acme", "otherwise": "ignore"}
        )
        await rig.tool("interest_set", id="ship", instructions="Get it merged.", expected_state=ABSENT)
        await rig.tool_text("github_watch_pr", within=(rig.general, None), url=URL, interest="ship")
        github.pull.check("test (3.13)", "SUCCESS")
        await next_minute()
        github.pull.comment("grace-example", "Looks right 👍")
        for _ in range(3):
            github.pull.comment("mallory-example", "Let me in.")
            await next_minute()
        github.pull["state"] = "MERGED"
        await next_minute()
        ci, feedback, merge = (turn.prompt for turn in rig.turns)
    assert ("CI failed" in ci, "Looks right 👍" in feedback, "It was merged" in merge) == (True, True, True)
    assert "mallory" not in ci + feedback + merge


def test_the_documented_commands(server, node_process, tmp_path):
    node_process.env |= server.env | {"PATH": os.defpath}
    node_process.run("init")
    rules = tmp_path / "rules.txt"
    rules.write_bytes("\ufeffdeny author:@me prefix:🤖\r\nallow org:acme\r\n".encode())
    node_process.run("plugin", "set", "github", "rules", "--file", rules)
    node_process.run("plugin", "set", "github", "otherwise", "ignore")
    assert "allow org:acme" in node_process.run("plugin", "show", "github").stdout
    assert VIEWER in node_process.run("plugin", "call", "github", "account").stdout
    assert (
        "Retry uploads"
        in node_process.run("plugin", "call", "github", "read", json.dumps({"url": URL})).stdout
    )


def test_patterns_mean_what_they_do_in_javascript():
    atoms = ATOMS.split()
    chance = random.Random(1)
    texts = ["".join(chance.choices("aAbB1_ \n\u00a0é.:]/-", k=chance.randrange(6))) for _ in range(30)]
    cases = [
        ("".join(chance.choices(atoms, k=chance.randint(1, 4))), chance.choice(["", "i", "m", "s"]))
        for _ in range(5000)
    ]
    script = """
        const [cases, texts] = JSON.parse(require("fs").readFileSync(0, "utf8"));
        const run = (pattern) => { try { return texts.map((t) => RegExp(...pattern).test(t)) } catch {} };
        console.log(JSON.stringify(cases.map(run)));
    """
    printed = subprocess.run(
        ["node", "-e", script], input=json.dumps([cases, texts]).encode(), capture_output=True
    )
    compared, different = 0, []
    for case, expected in zip(cases, json.loads(printed.stdout), strict=True):
        try:
            matches = compile_pattern(*case)
        except BuzzError:
            continue
        if expected is not None:
            compared += 1
            different += [
                (case, text) for text, it in zip(texts, expected, strict=True) if matches(text) != it
            ][:1]
    assert (different, compared > 2500) == ([], True)
