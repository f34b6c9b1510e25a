"""Outside clients, unchanged, hold a conversation with a node that runs as its own process.

Each conversation is a program in clients/ that checks every answer it gets. It is given the relay's URL and
the secret keys of the owner, a member and a stranger, and ends by asking the node's agent a question.
"""

import secrets
import subprocess
from pathlib import Path

import pytest

from buzznode.custody.signer import Signer
from tests.support.node import on_request, reply
from tests.support.real_agents import INSTALLED, require_isolation

CONVERSATIONS = Path(__file__).parent / "clients"
PYTHON = [INSTALLED / "clients/venv/bin/python", "-I", "-B"]
COMMANDS = {
    "buzzkit": [*PYTHON, CONVERSATIONS / "with_buzzkit.py"],
    "nostr-sdk": [*PYTHON, CONVERSATIONS / "with_nostr_sdk.py"],
    # Read from stdin, so that its imports are looked for in the working folder.
    "nostr-tools": ["node", "--input-type=module", "-"],
}


@pytest.mark.parametrize("client", COMMANDS)
def test_a_whole_conversation(client, node_process, tmp_path):
    require_isolation()
    owner, member, _ = keys = [secrets.token_hex(32) for _ in range(3)]
    (tmp_path / "key").write_text(owner)
    node_process.run("init", "--name", "Ada", "--key-file", tmp_path / "key")
    node_process.start()
    node_process.run("member", "add", Signer(bytes.fromhex(member)).pubkey)
    agent = node_process.add_agent("Echo", on_request("ping from ([a-z-]+)", reply(r"pong to \1")))

    finished = subprocess.run(
        [*COMMANDS[client], node_process.json("status")["relay"], *keys, agent["pubkey"]],
        input=(CONVERSATIONS / "with_nostr_tools.mjs").read_text() if client == "nostr-tools" else "",
        cwd=INSTALLED / "clients",
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr

    history = node_process.run("read", "general").stdout
    assert f"ping from {client}" in history and f"pong to {client}" in history
    assert "final words" in node_process.run("search", "final").stdout
    assert "regret" not in node_process.run("search", "regret").stdout
    assert node_process.json_lines("audit", Signer(bytes.fromhex(member)).pubkey)
    node_process.run("db", "check")
