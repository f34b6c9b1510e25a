"""A real agent sets up its own watches through its tools, in a real node, and they wake it."""

import json
import time

import pytest

from tests.support.node import NodeProcess
from tests.support.real_agents import RealAgents

ABSENT = {"expected_state": "object-v1:absent"}
DIAGNOSIS = (["read", "general"], ["wakes", "list", "--all"], ["attention"], ["approvals"])


def posting(when, text):
    return {"when": when, "steps": [{"tool": "send", "args": {"text": text}}, {"say": "Done."}]}


def setting_up(kind, when, interest, watch):
    """The model's rules. Two of the agents hide the Attention tools until the model asks for them."""
    calls = [
        *[("load_tool", {"name": name}) for name in ("interest_set", "watch_add") if kind == "local"],
        ("interest_set", {"id": interest, "instructions": "Report it."} | ABSENT),
        ("watch_add", {"interest": interest, "id": interest, "channel": "general"} | watch | ABSENT),
        ("send", {"text": f"{interest} is set"}),
    ]
    steps = [*({"tool": name, "args": args} for name, args in calls), {"say": "Done."}]
    if kind != "claude":
        return [{"when": when, "steps": steps}]
    search = {"tool": "ToolSearch", "args": {"query": "select:mcp__buzz__interest_set,mcp__buzz__watch_add"}}
    return [{"when": when, "steps": [search]}, {"when": "Tool loaded", "steps": steps}]


# Each run waits out two real minutes of its timer, so this takes two types, though it works for any.
@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_a_timer_and_a_command_wake_it_in_their_threads_also_after_a_restart(kind, tmp_path, model):
    agents, log = RealAgents(tmp_path / "user", model.url, [kind]), tmp_path / "server.log"
    log.touch()

    def eventually(look, seconds=90):
        deadline = time.monotonic() + seconds
        while not look():
            assert time.monotonic() < deadline, "".join(node.run(*what).stdout for what in DIAGNOSIS)
            time.sleep(0.5)

    def thread(root):
        return [event["content"] for event in node.json_lines("read", "general", "--thread", root)]

    def write(line):
        """Once the command is following the log, as it marks by making this file."""
        eventually((started := tmp_path / "started").exists)
        started.unlink()
        with log.open("a") as file:
            file.write(f"{line}\n")

    with NodeProcess(tmp_path / "node", agents.env) as node:
        node.run("init", "--name", "Ada")
        options = [f"--option={name}={value}" for name, value in agents.options(kind).items()]
        node.run(
            "agent", "add", "Scout", "--type", kind, *options, *["--permissions", "trusted"] * (kind == "pi")
        )
        node.run("attention", "on", "Scout")
        node.start()
        clock, logs = (node.json("send", "general", text)["id"] for text in ("the clock", "the logs"))

        follow = f"n=$(wc -c <{log}); touch {tmp_path}/started; exec tail -c +$((n + 1)) -f {log}"
        source = {
            "type": "source",
            "provider": "attention/command",
            "config": {"command": ["sh", "-c", follow]},
        }
        timer = {"type": "timer", "prompt": "TIMER-RANG", "interval_secs": 60, "max_occurrences": 2}
        for root, request, interest, watch in (
            (clock, "SET-A-TIMER", "clock", timer),
            (logs, "FOLLOW-THE-LOG", "logs", source),
        ):
            model.rules = [
                *setting_up(kind, request, interest, watch | {"root": root}),
                posting("TIMER-RANG", "tick"),
                posting("FIRST-ERROR", "saw the first"),
                posting("SECOND-ERROR", "saw the second"),
            ]
            node.run("send", "general", f"@Scout {request}", "--reply-to", root, "--wait")
            assert thread(root)[2:] == [f"{interest} is set"]
        if kind != "pi":
            (request,) = node.json("approvals")
            assert (follow in request["command"], (tmp_path / "started").exists()) == (True, False)
            node.run("approvals", "allow", request["id"])

        write("FIRST-ERROR")
        eventually(lambda: "saw the first" in thread(logs) and "tick" in thread(clock))
        assert node.json("wakes", "wait") == []

        node.stop(kill=True)
        node.start()
        write("SECOND-ERROR")
        eventually(lambda: "saw the second" in thread(logs) and thread(clock).count("tick") == 2)
        assert node.json("wakes", "wait") == []

        assert thread(clock)[2:] == ["clock is set", "tick", "tick"]
        assert thread(logs)[2:] == ["logs is set", "saw the first", "saw the second"]
        interests = node.json("attention", "list")[0]["interests"]
        assert [[watch["id"] for watch in each["watches"]] for each in interests] == [[], ["logs"]]

    # Each wake went on in the session that had set it up, and in no other.
    for wake, own, other in (
        ("TIMER-RANG", "SET-A-TIMER", "FOLLOW-THE-LOG"),
        ("SECOND-ERROR", "FOLLOW-THE-LOG", "SET-A-TIMER"),
    ):
        body = json.dumps([r for r in model.requests if wake in r["user"] and r["tools"]][-1]["body"])
        assert (own in body, other in body) == (True, False)
