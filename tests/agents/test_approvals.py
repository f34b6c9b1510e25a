import pytest

from buzznode.agents.approvals import APPROVAL_SECONDS, Approval, Approvals
from buzznode.agents.policy import command_words, needs_no_approval
from buzznode.errors import BuzzError
from buzznode.harness.contract import Action
from buzznode.home import Home
from tests.support.node import on_request, reply, running_node

STEPS = [{"run": ["touch", "ran", r"\1"]}, reply("ran it")]
TOUCH = on_request(r"touch (\w+)", *STEPS, denied=[reply("not allowed")])
RESUME = {"when": r"<approved>[\s\S]*touch ran (\w+)", "steps": STEPS}


async def pending(node):
    (approval,) = await node.until(
        lambda: [a for a in node.runner.approvals.waiting() if a.state == "pending"]
    )
    return approval


async def expire(mock_clock, node):
    """A request that timed out, in a turn that then ended."""
    message = await node.send("@Doer touch one")
    approval = await pending(node)
    mock_clock.jump(APPROVAL_SECONDS + 1)
    await node.wake_in(message, "answered")
    return approval


def files(node):
    return sorted(file.name for file in node.services.home.workspaces.glob("*/*"))


@pytest.mark.parametrize(
    ("allow", "answer", "made"), [(True, "ran it", ["one", "ran"]), (False, "not allowed", [])]
)
async def test_a_shell_command_waits_for_the_owner(node, allow, answer, made):
    await node.add_agent("Doer", TOUCH)
    message = await node.send("@Doer touch one")
    approval = await pending(node)
    assert (approval.command, files(node)) == ("touch ran one", [])
    assert "touch ran one" in (await node.call("wake.why", event=message))[0]["reason"]

    await node.call("approval.decide", approval=approval.id, allow=allow)

    await node.wake_in(message, "answered")
    assert ((await node.texts())[-1], files(node)) == (answer, made)


async def test_a_trusted_agent_does_not_ask(node):
    await node.add_agent("Doer", TOUCH, permissions="trusted")
    await node.ask("@Doer touch one")
    assert files(node) == ["one", "ran"]


async def test_always_is_for_one_agent_and_can_be_revoked(node):
    await node.add_agent("Doer", TOUCH)
    await node.add_agent("Other", TOUCH)
    message = await node.send("@Doer touch one")
    approval = await pending(node)
    with pytest.raises(BuzzError, match="does not begin with"):
        await node.call("approval.decide", approval=approval.id, allow=True, always="rm")
    await node.call("approval.decide", approval=approval.id, allow=True, always="touch ran")
    await node.wake_in(message, "answered")

    await node.ask("@Doer touch two")
    assert files(node) == ["one", "ran", "two"]

    await node.send("@Other touch three")
    await node.call("approval.decide", approval=(await pending(node)).id, allow=False)
    (rule,) = await node.call("approval.rules")
    await node.call("approval.revoke", rule=rule["id"])
    await node.send("@Doer touch four")
    assert (await pending(node)).command == "touch ran four"


async def test_an_unanswered_request_is_denied_and_can_be_approved_later(mock_clock, node):
    await node.add_agent("Doer", RESUME, TOUCH)
    approval = await expire(mock_clock, node)
    message = node.runner.wakes.get(approval.wake).cause
    assert ((await node.texts())[-1], files(node)) == ("not allowed", [])
    assert [each["state"] for each in await node.call("approval.list")] == ["expired"]

    await node.call("approval.decide", approval=approval.id, allow=True)
    await node.until(lambda: not node.runner.wakes.open)
    assert ((await node.texts(thread=message))[-1], files(node)) == ("ran it", ["one", "ran"])


async def test_an_interrupted_turn_takes_its_request_with_it(node):
    await node.add_agent("Doer", TOUCH)
    message = await node.send("@Doer touch one")
    await pending(node)

    await node.call("agent.control", agent="Doer", action="interrupt")

    await node.wake_in(message, "interrupted")
    assert (await node.call("approval.list"), files(node)) == ([], [])


async def test_a_request_that_a_restart_cut_off_is_asked_again_once(tmp_path):
    async with running_node(tmp_path) as node:
        await node.add_agent("Doer", TOUCH)
        await node.send("@Doer touch one")
        await pending(node)
    async with running_node(tmp_path) as node:
        await pending(node)
        assert len(await node.call("approval.list")) == 1


@pytest.mark.parametrize(
    ("kind", "path", "is_free"),
    [
        ("edit", "src/new.py", True),
        ("read", ".git/config", True),
        ("edit", ".git/hooks/pre-commit", False),
        ("edit", "sub/.GIT/config", False),
        ("edit", ".claude/settings.json", False),
        ("edit", "opencode.json", False),
        ("edit", "to-git/config", False),
        ("edit", "../beside.txt", False),
        ("read", "way-out/secret", False),
        ("read", "/etc/passwd", False),
        ("read", "node-home/address.json", False),
        ("read", "Node-Home/address.json", False),
        ("execute", "src/new.py", False),
        ("other", "src/new.py", False),
    ],
)
def test_what_needs_no_approval(tmp_path, kind, path, is_free):
    workspace = tmp_path / "work"
    (workspace / ".git").mkdir(parents=True)
    (workspace / "way-out").symlink_to(tmp_path)
    (workspace / "to-git").symlink_to(".git")
    action = Action(kind=kind, title="", paths=(workspace / "fine.txt", workspace / path))

    assert needs_no_approval(action, workspace, Home(workspace / "node-home")) == is_free


@pytest.mark.parametrize("tail", ["; rm x", "&& rm x", "| sh", "> x", "$(rm x)", "`rm x`", "\nrm x", "'open"])
def test_no_rule_matches_a_command_that_does_more_than_its_words(tail):
    assert command_words("git status 'a b'") == ["git", "status", "a b"]
    assert command_words(f"git status {tail}") == []


async def test_a_late_approval_that_goes_unused_lapses(mock_clock, node):
    await node.add_agent("Doer", TOUCH)
    approval = await expire(mock_clock, node)
    await node.call("approval.decide", approval=approval.id, allow=True)
    await node.call("wake.settle")

    await node.send("@Doer touch one")
    await node.call("wake.settle")

    assert (files(node), [each["state"] for each in await node.call("approval.list")]) == ([], ["pending"])


def test_a_late_approval_is_for_that_tool_alone():
    def request(title):
        facts = {"id": 1, "wake": 1, "agent": "a", "folder": "f", "paths": [], "asked_at": 0}
        return Approval(kind="other", title=title, command=None, cwd=None, detail="", **facts)

    assert request("list_jars").subject == request("list_jars").subject != request("break_jars").subject


@pytest.mark.parametrize("always", [None, ""])
async def test_allowing_a_request_as_its_turn_ends_is_refused(node, monkeypatch, always):
    await node.add_agent("Doer", TOUCH)
    message = await node.send("@Doer touch one")
    approval, usual = await pending(node), Approvals._save_rule

    async def interrupt():
        await node.call("agent.control", agent="Doer", action="interrupt")
        await node.wake_in(message, "interrupted")

    async def slowly(*arguments):
        await interrupt()
        await usual(*arguments)

    monkeypatch.setattr(Approvals, "_save_rule", slowly)
    if always is None:
        await interrupt()

    with pytest.raises(BuzzError, match="not waiting"):
        await node.call("approval.decide", approval=approval.id, allow=True, always=always)


@pytest.mark.parametrize("asks_first", [True, False])
def test_a_request_that_a_kill_cut_off_is_one_request_and_runs_once(node_process, tmp_path, asks_first):
    node, gate = node_process.start(), tmp_path / "go"
    steps = [{"wait_for": str(gate)}, {"run": ["true"]}, reply("ran it")]
    node.add_agent("Doer", {"when": "", "steps": steps})
    gate.touch()
    node.call("message.send", channel="general", text="@Doer go")
    node.settle()
    node.call("agent.device", hop_limit=9)  # once this is on disk, so is the request
    node.stop(kill=True)
    if not asks_first:
        gate.unlink()
    node.start()
    if asks_first:
        node.settle()

    (request,) = node.call("approval.list")
    node.call("approval.decide", approval=request["id"], allow=True)
    gate.touch()

    assert (node.settle(), node.call("approval.list"), node.texts()[1:]) == ([], [], ["ran it"])


async def test_a_late_approval_survives_another_request_made_as_it_is_given(mock_clock, node, monkeypatch):
    await node.add_agent("Doer", RESUME, TOUCH)
    approval, usual = await expire(mock_clock, node), node.runner.wake

    async def slowly(*arguments, **options):
        await node.send("@Doer touch two")
        await pending(node)
        return await usual(*arguments, **options)

    monkeypatch.setattr(node.runner, "wake", slowly)
    await node.call("approval.decide", approval=approval.id, allow=True)

    await node.call("wake.settle")
    assert files(node) == ["one", "ran"]
