"""The commands, as the docs give them."""

import json

import pytest

from buzznode.nostr.event import parse_event, verify
from tests.support.node import on_request, reply


@pytest.mark.parametrize("running", [False, True])
def test_a_conversation_from_the_terminal(node_process, running):
    node = node_process
    owner = node.json("init", "--name", "Ada")["owner"]
    if running:
        node.start()
    node.run("channel", "create", "hives", "--private")
    node.add_agent("Echo", on_request(r"say (\w+)", reply(r"\1")), options=["--channel", "hives"])

    asked = node.json("send", "hives", "hello \x1b[2J")
    answered = node.run(
        "send", "hives", "-", "--reply-to", asked["id"][:8], "--wait", stdin="@Echo say nectar\n"
    )

    assert "Echo (scripted)" in answered.stdout
    events = node.json_lines("read", "hives", "--thread", asked["id"])
    assert [event["content"] for event in events] == ["hello \x1b[2J", "@Echo say nectar", "nectar"]
    for event in events:
        verify(parse_event(json.dumps(event)))
    assert "\x1b" not in node.run("read", "hives").stdout
    assert node.run("why", events[1]["id"][:8]).stdout == "Echo (scripted): answered.\n"
    assert len(node.json_lines("search", "nectar")) == 2
    assert {channel["name"] for channel in node.json("channel", "list")} == {"general", "hives"}
    status = node.json("status")
    assert (status["owner"], status["running"], status["relay"][:5]) == (owner, running, "ws://")


def test_stopping_approving_and_releasing_from_the_terminal(node_process):
    node = node_process.start()
    rule = on_request("", {"run": ["touch", "made"]}, reply("made it"))
    node.add_agent("Maker", rule, options=["--workspace", ".", "--daily-turns", "0"])
    node.run("agent", "stop", "Maker")

    assert "Maker is stopped" in node.run("send", "general", "@Maker go", "--wait", status=1).stderr
    node.run("agent", "start", "Maker")
    assert "daily budget" in node.run("wakes", "wait").stdout
    node.run("agent", "edit", "Maker", "--daily-turns", "1")
    assert "waits for your approval" in node.run("wakes", "wait").stdout
    assert "touch made" in node.run("approvals").stdout
    node.run("approvals", "allow", node.json("approvals")[0]["id"], "--always")

    assert node.json("wakes", "wait") == []
    assert (node.folder / "made").exists()
    assert "touch made" in node.run("approvals", "rules").stdout
    node.run("send", "general", "@Maker again", "--wait", status=1)
    node.run("wakes", "release", "--all")
    assert node.settle() == []
    assert len(node.json("agent", "activity", "Maker")) == 2
    assert "1 of 1 turns, an unknown part of $25.00" in node.run("agent", "show", "Maker").stdout
