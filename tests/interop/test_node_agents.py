"""Each real agent on a running node, as its owner meets it. The model is the mock."""

import json
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support.node import NodeProcess
from tests.support.real_agents import REAL_TYPES, RealAgents, shell_step, write_step

TYPES = (*REAL_TYPES, "local")
DONE = {"say": "Done."}


def send(text):
    return {"tool": "send", "args": {"text": text}}


@contextmanager
def node_with(folder, model, *kinds):
    """Each agent is named after its type, and they share the folder `work`."""
    agents = RealAgents(folder / "user", model.url, kinds)
    (folder / "work").mkdir()
    with NodeProcess(folder, agents.env | {"SHELL": "/bin/sh"}) as node:
        node.start().run("channel", "bind", "general", "work")
        for kind in kinds:
            options = [f"--option={key}={value}" for key, value in agents.options(kind).items()]
            options += ["--permissions", "trusted"] * (kind == "pi")
            node.run(
                "agent", "add", kind.title(), "--type", kind, "--instructions", "You keep bees.", *options
            )
        yield node


@pytest.fixture
def node(kind, tmp_path, model):
    with node_with(tmp_path, model, kind) as running:
        yield running


def when(model, text, *steps):
    model.rules.append({"when": text, "steps": steps})


def mention(node, kind, text, thread=None, *, wait=True):
    arguments = {"channel": "general", "text": f"@{kind.title()} {text}", "reply_to": thread, "wait": wait}
    return node.call("message.send", **arguments)["event"]["id"]


def wake_of(node, message):
    (wake,) = node.call("wake.why", event=message)
    return wake


def test_claude_and_codex_hand_work_to_each_other(tmp_path, model):
    plan, program = tmp_path / "work/PLAN.md", tmp_path / "work/hello.py"
    when(model, "GREET-BEES", write_step("claude", plan, "Print a greeting."), send("@Codex BUILD-IT"), DONE)
    when(model, "BUILD-IT", write_step("codex", program, "print('hi')"), send("@Claude CHECK-IT"), DONE)
    when(model, "CHECK-IT", send("It is finished."), DONE)

    with node_with(tmp_path, model, "claude", "codex") as node:
        node.run("send", "general", "@Claude GREET-BEES", "--wait")
        root = node.json_lines("read", "general")[0]["id"]
        thread = node.json_lines("read", "general", "--thread", root)
        names = {agent["pubkey"]: agent["name"] for agent in node.json("agent", "list")}

    assert [(names.get(event["pubkey"]), event["content"]) for event in thread] == [
        (None, "@Claude GREET-BEES"),
        ("Claude", "@Codex BUILD-IT"),
        ("Codex", "@Claude CHECK-IT"),
        ("Claude", "It is finished."),
    ]
    assert plan.read_text() == "Print a greeting.\n"
    assert subprocess.check_output([sys.executable, program], text=True) == "hi\n"


@pytest.mark.parametrize("kind", TYPES)
def test_persona_answer_interruption_and_restart(node, kind, model):
    slowly, again = {"say": "slowly " * 1000, "delay": 0.1}, send("hello again")
    when(model, "POST-IT", send("hello"), {"say": "PRIVATE-MARMALADE"})
    when(model, "GO-SLOW", slowly)
    when(model, "ONCE-MORE", again, DONE)

    root = mention(node, kind, "POST-IT")
    slow = mention(node, kind, "GO-SLOW", root, wait=False)
    model.wait_for(slowly)
    node.run("agent", "interrupt", kind)
    node.settle()
    node.stop()
    mention(node.start(), kind, "ONCE-MORE", root)

    assert [text for text in node.texts(thread=root) if text[0] != "@"] == ["hello", "hello again"]
    assert wake_of(node, slow)["state"] == "interrupted"
    request = model.wait_for(again)
    assert "You keep bees." in request["system"]
    assert "PRIVATE-MARMALADE" in json.dumps(request["body"])  # in its own history, and never in the chat


@pytest.mark.parametrize("kind", [kind for kind in TYPES if kind != "pi"])
def test_the_owner_decides_on_a_shell_command(node, kind, model):
    when(model, "SHELL-IT", shell_step(kind, "touch made.txt"), send("tried"), DONE)
    root = None

    for decision in ("deny", "allow"):
        message = mention(node, kind, "SHELL-IT", root, wait=False)
        root = root or message
        node.settle()
        (request,) = node.call("approval.list")
        assert (request["command"], (node.folder / "work/made.txt").exists()) == ("touch made.txt", False)

        node.run("approvals", decision, request["id"])

        assert node.settle() == []
        assert (node.folder / "work/made.txt").exists() == (decision == "allow")
        assert wake_of(node, message)["state"] == "answered"


@pytest.mark.parametrize("kind", TYPES)
def test_a_model_error_is_visible_at_the_message(node, kind, model):
    words = {401: ["not signed in"], 429: ["429"], 500: ["500", "high demand"]}
    for status in words:
        when(model, f"FAIL-{status}", {"status": status, "retry_after": 0})

    messages = {status: mention(node, kind, f"FAIL-{status}", wait=False) for status in words}
    node.settle()

    for status, message in messages.items():
        wake = wake_of(node, message)
        assert (wake["state"], any(word in wake["reason"] for word in words[status])) == ("failed", True), (
            wake
        )
        assert wake["reason"][:40] in node.texts(thread=message)[-1]
