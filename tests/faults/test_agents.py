"""What tests/harness leaves out: an agent that dies in the middle of a line, seen from the chat."""

import sys

import trio.testing

from buzznode.agents import outcomes
from tests.support.node import on_request, reply, running_node

_AGENT = """
import json, os, sys
for line in sys.stdin:
    request = json.loads(line)
    reply = json.dumps({"id": request.get("id"), "result": {"protocolVersion": 1, "sessionId": "s"}})
    if request["method"] == "session/prompt":
        print("out of memory", file=sys.stderr, flush=True)
        print(reply[:-9], end="", flush=True)
        os.kill(os.getpid(), 9)
    print(reply, flush=True)
"""


async def test_half_a_reply_is_a_failure_with_the_agents_last_words(node, monkeypatch):
    monkeypatch.setattr(outcomes, "FIRST_RETRY_SECONDS", 0)
    command = [sys.executable, "-c", _AGENT]
    await node.add_agent("Frail", type="acp", command=command, options={}, permissions="trusted")

    (wake,) = await node.call("wake.why", event=await node.ask("@Frail go"))

    assert (wake["state"], wake["actions"]) == ("failed", ["retry"])
    assert "ended by signal 9" in wake["reason"]
    assert "out of memory" in wake["reason"]


async def test_a_resumed_mention_is_not_steered_into_a_turn_that_lacks_the_warning(tmp_path):
    gate = tmp_path / "gate"
    async with running_node(tmp_path) as node:
        await node.add_agent("Echo", on_request("", reply(), {"wait_for": str(gate)}))
        first = await node.send("@Echo first")
        await node.until(lambda: any(wake.posted for wake in node.wakes(first)))
    async with running_node(tmp_path) as node:
        second = await node.send("@Echo second", reply_to=first)
        await node.until(lambda: any(wake.posted for wake in node.wakes(second)))
        await node.call("wake.act", action="resume", wakes=[node.wakes(first)[0].id])
        await trio.testing.wait_all_tasks_blocked()
        gate.touch()
        await node.call("wake.settle")

        assert "<resumed>" in node.prompts("Echo")[-1]
