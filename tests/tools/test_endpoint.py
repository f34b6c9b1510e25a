"""The MCP endpoint, and the `buzz` command that calls it."""

import os
import shutil

import httpx
import pytest
import trio

from buzznode.agents.shim import shim_environment
from buzznode.tools.bundled import bundled_tools
from buzznode.tools.mcp import MAX_REQUEST_BYTES
from buzznode.tools.table import Tool
from tests.support.node import on_request


async def post(node, token, **request):
    async with httpx.AsyncClient(trust_env=False, verify=False) as client:
        return await client.post(node.runner.mcp_url, headers={"Authorization": f"Bearer {token}"}, **request)


def calling(name, **arguments):
    return {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": name, "arguments": arguments},
    }


async def test_a_token_works_until_it_is_revoked_and_only_for_tools(node, quill):
    with node.runner.grants.issue(quill.grant) as token:
        assert "sent " in (await post(node, token, json=calling("send", text="one", final="true"))).text
        assert (await post(node, token, content=b"{")).status_code == 400
        assert (await post(node, token, content=b" " * (MAX_REQUEST_BYTES + 1))).status_code == 413
        async with httpx.AsyncClient(trust_env=False, verify=False) as client:
            url = node.runner.mcp_url.replace("/mcp", "/api/draft.list")
            assert (await client.post(url, headers={"Authorization": f"Bearer {token}"})).status_code in (
                401,
                403,
            )
    for refused in (token, "made-up", node.services.home.address().token):
        assert (await post(node, refused, json=calling("send", text="two"))).status_code == 401
    assert await node.texts() == ["one"]


async def test_refusals_and_faults_are_tool_errors(node, quill):
    async def broken(call):
        raise RuntimeError("private detail")

    node.services.toolbox.add(Tool(broken, "broken"))
    with node.runner.grants.issue(quill.grant) as token:
        for request, expected in [
            (calling("absent"), "no tool called"),
            (calling("read", channel="</context>"), "'\\u003c/context>'"),
            (calling("broken"), "failed inside the node"),
        ]:
            result = (await post(node, token, json=request)).json()["result"]
            assert result["isError"]
            assert expected in result["content"][0]["text"]
            assert "private detail" not in str(result)


async def test_listings_are_strict_plain_and_say_how_they_load(node):
    toolbox = node.services.toolbox
    for listing in (each.listing for each in bundled_tools()):
        schema = listing["inputSchema"]
        assert listing["description"]
        assert schema["additionalProperties"] is False
        assert all(isinstance(field["type"], str) for field in schema["properties"].values())
    loaded = {each.name for each in toolbox.all() if each.listing["_meta"]["anthropic/alwaysLoad"]}
    assert {"send", "read", "mem_set", "buzz_help"} <= loaded
    assert {"watch_add", "channel_delete"} <= {each.name for each in toolbox.all()} - loaded


@pytest.fixture(params=["curl", "no curl"])
def programs(request, tmp_path):
    """A PATH."""
    (folder := tmp_path / "programs").mkdir()
    for name in ("cat", "curl") if request.param == "curl" else ():
        (folder / name).symlink_to(shutil.which(name) or pytest.skip(f"{name} is not installed"))
    return str(folder)


async def shell(line, environment, folder, stdin=b""):
    done = await trio.run_process(
        ["/bin/sh", "-c", line],
        env=environment,
        cwd=folder,
        stdin=stdin,
        capture_stdout=True,
        capture_stderr=True,
        check=False,
    )
    return done.returncode, (done.stdout + done.stderr).decode()


async def test_the_command_acts_as_the_agent_until_revoked(node, quill, programs):
    (folder := quill.workspace / "sub folder").mkdir()
    (folder / "a.txt").write_text("attached")
    text = 'é "quoted" $HOME %s\\n\n--second line'
    with node.runner.grants.issue(quill.grant) as token:
        environment = shim_environment(node.services.home, node.runner.mcp_url, token, programs)
        environment["http_proxy"] = f"http://127.0.0.1:{node.services.port}/not-a-proxy"
        status, output = await shell(
            "buzz send --files a.txt --text - --final", environment, folder, text.encode()
        )
        assert (status, output[:5]) == (0, "sent ")
        status, output = await shell("buzz send --path ../../x", environment, folder)
        assert (status, output) == (1, "error: ../../x is outside your workspace\n")
    assert await node.texts() == [text]
    assert quill.grant.is_final
    assert (await shell("buzz send --text late", environment, folder))[0] == 3
    assert (await shell("buzz tools", {"PATH": environment["PATH"]}, folder))[0] == 3


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
async def test_the_commands_grammar_comes_from_the_table(node, quill):
    await node.send("123")
    with node.runner.grants.issue(quill.grant) as token:
        environment = shim_environment(node.services.home, node.runner.mcp_url, token, os.defpath)
        for line, status, expected in [
            ("buzz", 0, "buzz tools"),
            ("buzz tools", 0, "send_diff "),
            ("buzz channel_create --help", 0, "--visibility open|private (required)"),
            ("buzz watch_add --help", 0, "--timezone STRING  Timer, with `cron`"),
            ("buzz read --q 123 --limit=1", 0, ': "123"'),
            ("""buzz call read '{"limit": 1}'""", 0, ': "123"'),
            ("""echo '{"q": "absent"}' | buzz call read -""", 0, "No message matches."),
            ("buzz users --ids Ada --ids Quill", 0, "(you)"),
            ("buzz channel_list --all false --q ''", 0, '"general"'),
            ("buzz read --before-id", 1, "needs a value"),
            ("buzz read --limit many", 1, "Expected `int"),
            ("buzz read --colour red", 1, "does not take"),
            ("buzz send --text a --text b", 1, "given twice"),
            ("buzz call read '{'", 1, "must be JSON"),
            (r"printf '\351' | buzz send --text -", 1, "not UTF-8"),
            ("buzz absent", 1, "no tool called"),
        ]:
            found = await shell(line, environment, quill.workspace)
            assert (found[0], expected in found[1]) == (status, True), (line, found)


async def test_an_agents_shell_has_the_command_and_its_post_is_the_answer(node):
    await node.add_agent(
        "Quill", on_request("go", {"run": ["buzz", "send", "--text", "scripted"]}), permissions="trusted"
    )
    asked = await node.ask("@Quill go")
    assert await node.texts(thread=asked) == ["@Quill go", "scripted"]
    assert [wake.state for wake in node.wakes(asked)] == ["answered"]
