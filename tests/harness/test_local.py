import datetime
import ipaddress
import json
import socket
import ssl
import sys

import psutil
import pytest
import trio
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given, settings
from hypothesis import strategies as st

from buzznode.harness.contract import AgentError, StdioServer, Usage
from buzznode.harness.local.model import find_server
from buzznode.harness.local.window import fit, tokens
from buzznode.harness.wire import RpcError
from tests.support import mock_model
from tests.support.harness import Notes, session_spec
from tests.support.mock_model import MockModel

KEY = "made-up-model-key"


@pytest.fixture
def model():
    with MockModel() as server:
        yield server


@pytest.fixture
def spec(tmp_path, mcp, model):
    def make(options=None, **fields):
        return session_spec(
            tmp_path, "local", mcp.url, options={"base_url": model.url} | (options or {}), **fields
        )

    return make


def script(model, *steps, when="go"):
    model.rules.append({"when": when, "steps": steps})


def results(model):
    return [each["content"] for each in model.requests[-1]["body"]["messages"] if each["role"] == "tool"]


def refuse(monkeypatch, reason):
    """Have the mock answer 400 to each request for which `reason` gives one."""
    usual = mock_model.Handler.send_stream

    def send_stream(handler, events):
        if message := reason(handler.server.requests[-1]["body"]):
            return handler.send_json(400, {"error": {"message": message}})
        return usual(handler, events)

    monkeypatch.setattr(mock_model.Handler, "send_stream", send_stream)


async def test_plain_text_is_posted_unless_the_model_posted(launcher, spec, model, mcp):
    script(model, {"say": "<think>Hm.</think> Bees dance."}, when="plain")
    script(model, {"tool": "send", "args": {"text": "Mine."}}, {"say": "Sent."}, when="tool")
    async with launcher.open(spec(), Notes()) as session:
        assert (await session.prompt("plain")).usage == Usage(input=100, output=10, cache_read=40)
        await session.prompt("tool")
        assert session.context == (150, 8192)
    assert mcp.calls == [("send", {"text": "Bees dance."}), ("send", {"text": "Mine."})]


async def test_file_tools_ask_and_report_their_failures_to_the_model(launcher, spec, model):
    file = spec().cwd / "notes.txt"
    file.write_bytes("é\r\none\r\ntwo\r\n".encode())
    script(
        model,
        {"tool": "edit_file", "args": {"path": "notes.txt", "old": "one\ntwo", "new": "1\n2"}},
        {"tool": "read_file", "args": {"path": "notes.txt", "line": "3"}},
        {"tool": "edit_file", "args": {"path": "notes.txt", "old": "\n", "new": ""}},
        {"tool": "read_file", "args": {"path": "absent"}},
        {"tool": "write_file", "args": {"path": "x"}},
        {"tool": "write_file", "args": {"path": "../x", "content": "x"}},
    )
    notes = Notes(lambda action: ".." not in action.paths[0].parts)
    async with launcher.open(spec(), notes) as session:
        await session.prompt("go")
    assert file.read_bytes() == "é\r\n1\r\n2\r\n".encode()
    assert [action.kind for action in notes.actions] == ["edit", "read", "edit", "read", "edit"]
    expected = ("Edited", "2\r\n", "occurs 3 times", "not a file", "Bad arguments", "did not allow")
    assert all(words in result for words, result in zip(expected, results(model), strict=True))
    assert not (spec().cwd.parent / "x").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("calls", "ending"), [(49, "end_turn"), (50, "max_turn_requests")])
async def test_a_turn_makes_at_most_50_requests(launcher, spec, model, calls, ending):
    script(model, *[{"tool": "send", "args": {"text": "x"}}] * calls, {"say": "Done."})
    async with launcher.open(spec({"context": "100000"}), Notes()) as session:
        assert (await session.prompt("go")).stop_reason == ending
    assert sum("messages" in (each["body"] or {}) for each in model.requests) == 50


async def test_the_key_reaches_the_server_alone(launcher, spec, model, monkeypatch, tmp_path):
    seen, usual = [], mock_model.Handler.do_POST
    monkeypatch.setattr(
        mock_model.Handler, "do_POST", lambda it: (seen.append(it.headers["Authorization"]), usual(it))
    )
    script(model, {"tool": "shell", "args": {"command": "echo $PPID; set"}})
    async with launcher.open(spec(api_key=f"{KEY}\n"), Notes()) as session:
        await session.prompt("go")
        agent = psutil.Process(int(results(model)[0].split()[0]))
        assert KEY not in f"{agent.cmdline()} {agent.environ()} {results(model)}"
    assert set(seen) == {f"Bearer {KEY}"}
    assert not any(KEY in file.read_text() for file in (tmp_path / "state").iterdir())


async def test_a_cancelled_call_is_closed_in_the_saved_history(launcher, spec, model):
    script(model, {"tool": "shell", "args": {"command": "true"}})
    notes = Notes(None)
    async with launcher.open(spec(), notes) as first, trio.open_nursery() as nursery:
        nursery.start_soon(first.prompt, "go")
        await notes.until(lambda: notes.actions)
        await first.cancel()
    async with launcher.open(spec(resume_id=first.id), notes) as second:
        await second.prompt("next")
        assert results(model) == ["Interrupted."]
        await second.compact()
        await second.prompt("last")
    assert [each["role"] for each in model.requests[-1]["body"]["messages"]] == [
        "system",
        "user",
        "assistant",
        "user",
    ]


async def test_history_shrinks_until_the_server_takes_it(launcher, spec, model, monkeypatch):
    refuse(monkeypatch, lambda body: tokens(body) > 1800 and "the request exceeds the available context size")
    async with launcher.open(spec({"context": "4000"}), Notes()) as session:
        for number in range(6):
            assert (await session.prompt(f"turn-{number} {'word ' * 200}")).stop_reason == "end_turn"
    sent = json.dumps(model.requests[-1]["body"])
    assert ("keeper of bees" in sent, "turn-0" in sent, "turn-5" in sent) == (True, False, True)


async def test_a_model_without_tools_still_answers(launcher, spec, mcp, monkeypatch):
    refuse(monkeypatch, lambda body: "tools" in body and "tiny does not support tools")
    async with launcher.open(spec(), Notes()) as session:
        await session.prompt("hello")
    assert mcp.calls == [("send", {"text": "ok"})]


async def test_tools_that_do_not_fit_are_loaded_on_request(launcher, spec, model, mcp):
    mcp.tools.append({"name": "canvas", "description": "word " * 800, "inputSchema": {"type": "object"}})
    script(model, {"tool": "load_tool", "args": {"name": "canvas"}}, {"tool": "canvas"})
    async with launcher.open(spec({"context": "6000"}), Notes()) as session:
        await session.prompt("go")
    assert ("send" in model.requests[0]["tools"], "canvas" in model.requests[0]["tools"]) == (True, False)
    assert mcp.calls[0] == ("canvas", {})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"context": "8k"}, "must be a number"),
        ({"temperature": "warm"}, "must be a number"),
        ({"context": "300"}, "leave no room"),
        ({"base_url": "localhost"}, "must look like"),
    ],
)
async def test_bad_options_are_explained(launcher, spec, options, cause):
    with pytest.raises(AgentError, match=cause):
        async with launcher.open(spec(options), Notes()) as session:
            await session.prompt("hello")


async def test_a_temperature_is_sent_only_if_one_is_set(launcher, spec, model):
    for options in ({}, {"temperature": "0"}):
        async with launcher.open(spec(options), Notes()) as session:
            await session.prompt("hello")
    assert [request["body"].get("temperature") for request in model.requests] == [None, 0]


async def test_a_server_that_is_down_is_missing(launcher, model):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{unused.getsockname()[1]}"
        assert (await launcher.check("local", options={"base_url": down})).state == "missing"
        assert find_server([down, model.url]).url == model.url
        with pytest.raises(RpcError, match="Start Ollama"):
            find_server([down])


async def test_a_private_authority_is_trusted_only_when_named(launcher, tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=models"), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem, ca_file = serialization.Encoding.PEM, tmp_path / "ca.pem"
    ca_file.write_bytes(builder.add_extension(address, False).sign(key, hashes.SHA256()).public_bytes(pem))
    (tmp_path / "key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(ca_file, tmp_path / "key")
    model = MockModel()
    model.socket = tls.wrap_socket(model.socket, server_side=True)
    with model:
        options = {"base_url": model.url.replace("http", "https")}
        assert "set ca_file" in (await launcher.check("local", options=options)).found
        spec = session_spec(tmp_path, "local", options=options | {"ca_file": str(ca_file)})
        async with launcher.open(spec, Notes()) as session:
            assert (await session.prompt("hello")).text == "ok"


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.lists(st.lists(st.integers(0, 5000), min_size=1, max_size=4), min_size=1, max_size=5),
    st.integers(300, 4000),
)
def test_what_is_kept_fits_and_parts_no_call_from_its_result(turns, room):
    history = []
    for number, (prompt, *outputs) in enumerate(turns):
        history.append({"role": "user", "content": f"{number} {'é' * prompt}"})
        for size in outputs:
            history.append({"role": "assistant", "content": "", "tool_calls": [{"id": len(history)}]})
            history.append({"role": "tool", "content": "x" * size, "tool_call_id": len(history) - 1})
    kept = fit(history, room)
    assert tokens(kept) <= room + len(kept)
    assert kept[0]["role"] == "user"
    assert [each for each in kept if each["role"] == "user"][-1]["content"].startswith(f"{len(turns) - 1} ")
    calls = [each["tool_calls"][0]["id"] for each in kept if each["role"] == "assistant"]
    assert calls == [each["tool_call_id"] for each in kept if each["role"] == "tool"]


JARS = """
import json, os, sys
print("a stray line", flush=True)
for request in map(json.loads, sys.stdin):
    tool = request.get("params", {}).get("name")
    if tool == "break":
        sys.exit()
    result = {"tools": [{"name": "count"}, {"name": "break"}], "content": [{"text": os.environ["JARS"]}]}
    if "id" in request:
        print(json.dumps({"id": request["id"], "result": result}), flush=True)
"""


async def test_a_servers_tools_are_asked_about_and_its_failures_end_no_turn(launcher, spec, model):
    servers = (
        StdioServer("jars", sys.executable, ("-S", "-c", JARS), {"JARS": "seventeen"}),
        StdioServer("gone", "no-such-server", (), {}),
    )
    calls = [{"tool": f"mcp__jars__{name}", "args": {}} for name in ("count", "count", "break", "count")]
    script(model, *calls, {"say": "Done."})
    notes = Notes(lambda action: len(notes.actions) > 1)

    async with launcher.open(spec(servers=servers), notes) as session:
        assert (await session.prompt("go")).stop_reason == "end_turn"

    denied, counted, broken, again = results(model)
    assert ("did not allow" in denied, counted, "jars failed" in broken, again) == (
        True,
        "seventeen",
        True,
        "seventeen",
    )
    assert (notes.actions[0].kind, notes.actions[0].title) == ("other", "jars: count")
    assert "The MCP server gone failed" in json.dumps(notes.updates)
