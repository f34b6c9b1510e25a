"""Changing and installing a copy of the sample pack."""

import json
from pathlib import Path

from buzznode.harness.contract import SessionSpec

QUILL, MANIFEST = "agents/quill.persona.md", ".plugin/plugin.json"


def write(pack, name, text):
    (pack / name).parent.mkdir(parents=True, exist_ok=True)
    (pack / name).write_text(text)


def change(pack, name, old, new):
    text = (pack / name).read_text()
    assert old in text
    write(pack, name, text.replace(old, new))


def equip(pack):
    for name in ("specs", "tone"):
        write(
            pack, f"skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: On {name}.\n---\nDo it well."
        )
    write(pack, "server.py", "")
    server = {"command": "python3", "args": ["./server.py"], "env": {"A": "${LIFE_A}", "B": "${BUZZNODE_X}"}}
    write(pack, ".mcp.json", json.dumps({"mcpServers": {"notes": server}}))
    change(
        pack,
        QUILL,
        "runtime:",
        "skills: [./skills/specs/]\nmcp_servers: [{name: notes, command: own}]\nruntime:",
    )


async def install(node, pack, **arguments):
    path = pack and str(pack)
    digest = (await node.call("pack.inspect", path=path))["digest"]
    return await node.call("pack.install", path=path, digest=digest, **arguments)


def given(node, name):
    """The servers and the system sections that an agent's next session would get."""
    hooks, agent = node.runner.hooks, node.runner.agents.find(name)
    spec = SessionSpec(type="", cwd=Path(), state_dir=Path(), system_prompt="", mcp_url="", mcp_token="")
    for adjust in hooks.sessions:
        spec = adjust(agent, spec)
    return spec.servers, "".join(section(agent, node.community) for section in hooks.system_sections)
