"""What tests/harness leaves out: an agent that dies in the middle of a line, seen from the chat."""

import sys

from buzznode.agents import outcomes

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
