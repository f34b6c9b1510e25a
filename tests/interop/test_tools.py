"""The tools, as the official MCP SDK and the real agents' shells reach them."""

import json
from hashlib import sha256
from pathlib import Path

import pytest
import trio

from buzznode.agents.shim import NO_ANSWER
from tests.support.node import NodeProcess
from tests.support.real_agents import INSTALLED, RealAgents, shell_step
from tests.support.tools import caller, png


async def with_the_sdk(node, token, *calls):
    return await trio.run_process(
        [INSTALLED / "mcp/bin/python", "-I", Path(__file__).with_name("mcp_client.py")],
        stdin=json.dumps({"url": node.runner.mcp_url, "token": token, "calls": calls}).encode(),
        capture_stdout=True,
        capture_stderr=True,
        check=False,
    )


async def test_the_mcp_sdk_lists_and_calls_tools_until_its_token_is_revoked(node):
    quill = await caller(node)
    (quill.workspace / "a.png").write_bytes(png())
    with node.runner.grants.issue(quill.grant) as token:
        finished = await with_the_sdk(
            node,
            token,
            ("send", {"text": "héllo", "files": ["a.png"]}),
            ("read", {"limit": 5}),
            ("media_get", {"url": f"/media/{sha256(png()).hexdigest()}.png"}),
            ("read", {"channel": "absent"}),
            ("send", {"text": "never", "audience": "nobody"}),
        )
    assert finished.returncode == 0, finished.stderr.decode()
    report = json.loads(finished.stdout)
    _, read, media, *_ = results = report["results"]
    assert report["tools"] == [each.name for each in node.services.toolbox.all()]
    assert [(each["fits"], each["refused"]) for each in results] == [
        *[(True, False)] * 3,
        (True, True),
        (False, True),
    ]
    assert '"héllo" attached "a.png"' in read["content"][0]
    assert media["content"][1] == "image"

    revoked = await with_the_sdk(node, token, ("send", {"text": "late"}))
    assert b"conversation has ended" in revoked.stderr or b"401" in revoked.stderr
    assert await node.texts() == ["héllo"]


def texts_after_a_shell_post(kind, folder, model, program="buzz"):
    agents = RealAgents(folder / "user", model.url, [kind])
    step = shell_step(kind, f"echo from the shell | {program} send --text -")
    model.rules.append({"when": "SHELL-IT", "steps": [step, {"say": "Done."}]})
    with NodeProcess(folder, agents.env | {"SHELL": "/bin/sh"}) as node:
        options = [f"--option={key}={value}" for key, value in agents.options(kind).items()]
        node.start().run("agent", "add", "Quill", "--type", kind, "--permissions", "trusted", *options)
        node.run("send", "general", "@Quill SHELL-IT", "--wait")
        return node.texts()


@pytest.mark.parametrize("kind", ["claude", "goose", "pi", "opencode", "local"])
def test_a_real_agent_answers_with_the_buzz_command(kind, tmp_path, model):
    assert texts_after_a_shell_post(kind, tmp_path, model)[1:] == ["from the shell\n"]


def test_codex_is_told_that_its_sandbox_keeps_the_command_from_the_node(tmp_path, model):
    # Its login shell may reset PATH.
    assert "from the shell\n" not in texts_after_a_shell_post("codex", tmp_path, model, '"$BUZZ"')
    (output,) = (item["output"] for item in model.requests[-1]["body"]["input"] if "output" in item)
    assert NO_ANSWER in output, output
