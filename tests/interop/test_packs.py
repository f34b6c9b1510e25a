"""A pack's MCP server and skill in real agents, before and after the owner accepts them."""

import json
import sys

import pytest

from tests.support.node import running_node
from tests.support.real_agents import REAL_TYPES, RealAgents

SERVER = """
import json, os, sys
open(os.environ["STARTED"], "w").close()
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                   "serverInfo": {"name": "jars", "version": "1"}},
    "tools/list": {"tools": [{"name": "count_jars", "description": "Count them.",
                              "inputSchema": {"type": "object", "properties": {}}}]},
    "tools/call": {"content": [{"type": "text", "text": "seventeen jars"}]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = results.get(request["method"])
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
        if request["method"] == "tools/call":
            open(os.environ["STARTED"], "w").write("called")
"""


@pytest.fixture
def pack(kind, tmp_path, model, monkeypatch):
    RealAgents(tmp_path / "user", model.url, [kind]).apply(monkeypatch)
    monkeypatch.setenv("ENABLE_TOOL_SEARCH", "false")  # else Claude must search for the tool first
    pack, started = tmp_path / "pack", tmp_path / "started"
    server = {"command": sys.executable, "args": ["server.py"], "env": {"STARTED": str(started)}}
    files = {
        ".plugin/plugin.json": json.dumps(
            {"id": "p", "name": "Pantry", "version": "1", "personas": ["a.md"]}
        ),
        "a.md": f"---\nname: a\ndisplay_name: Ann\ndescription: Counts.\nruntime: {kind}\n---\nCount.",
        "skills/jam/SKILL.md": "---\nname: jam\ndescription: Making marmalade.\n---\nBoil it.",
        ".mcp.json": json.dumps({"mcpServers": {"jars": server}}),
        "server.py": SERVER,
    }
    for name, text in files.items():
        (pack / name).parent.mkdir(parents=True, exist_ok=True)
        (pack / name).write_text(text)
    return pack


@pytest.mark.parametrize("kind", REAL_TYPES)
async def test_nothing_runs_until_it_is_accepted(kind, pack, tmp_path, model):
    started = tmp_path / "started"
    send = {"tool": "send", "args": {"text": "done"}}
    model.rules += [
        {"when": "SAY-HELLO", "steps": [send]},
        {"when": "COUNT-THEM", "steps": [{"tool": "count_jars", "args": {}}, send]},
    ]

    def knows_the_skill():
        return any("Making marmalade." in request["system"] for request in model.requests)

    async with running_node(tmp_path) as node:
        digest = (await node.call("pack.inspect", path=str(pack)))["digest"]
        await node.call(
            "pack.install", path=str(pack), digest=digest, choices={"*": {"permissions": "trusted"}}
        )
        thread = await node.ask("@Ann SAY-HELLO")
        assert node.wakes(thread)[0].state == "answered"
        assert not started.exists() and not knows_the_skill()

        await node.call("pack.accept", pack="Pantry", digest=digest)
        await node.ask("@Ann COUNT-THEM", reply_to=thread)
        assert started.read_text() == "called" and knows_the_skill()


@pytest.mark.parametrize("kind", ["claude"])
async def test_a_skill_is_read_unasked_and_a_servers_tool_is_not_called_unasked(kind, pack, tmp_path, model):
    async with running_node(tmp_path) as node:
        digest = (await node.call("pack.inspect", path=str(pack)))["digest"]
        await node.call("pack.install", path=str(pack), digest=digest, accept=True)
        skill = f"{(await node.call('pack.show', pack='Pantry'))['folder']}/skills/jam/SKILL.md"
        steps = [{"tool": "Read", "args": {"file_path": skill}}, {"tool": "count_jars", "args": {}}]
        model.rules.append({"when": "MAKE-JAM", "steps": steps})
        await node.send("@Ann MAKE-JAM")
        (approval,) = await node.until(node.runner.approvals.waiting)
        assert "count_jars" in approval.summary
        assert "Boil it." in json.dumps(model.requests[-1])
        assert (tmp_path / "started").read_text() == ""
