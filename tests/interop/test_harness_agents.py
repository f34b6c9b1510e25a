"""Each real agent, driven by the harness alone against the mock model."""

import json

import pytest
import trio

from buzznode.harness.contract import AgentError, SignedOut
from buzznode.harness.launcher import Launcher
from buzznode.home import Home
from tests.support.harness import McpServer, Notes, session_spec
from tests.support.real_agents import REAL_TYPES, RealAgents, shell_step, write_step

TYPES = (*REAL_TYPES, "local")
MODELS = {
    "claude": "sonnet",
    "goose": "gpt-4.1",
    "pi": "mock/mock2",
    "opencode": "mock/mock2",
    "local": "mock2",
}


class Rig:
    def __init__(self, kind, folder, model, mcp):
        self.kind, self.folder, self.model, self.mcp = kind, folder, model, mcp
        self.agents = RealAgents(folder / "user", model.url, [kind])
        self.launcher, self.notes = Launcher(Home(folder / "home")), Notes()

    def open(self, **fields):
        usual = {"trusted": self.kind == "pi", "options": self.agents.options(self.kind)}
        return self.launcher.open(
            session_spec(self.folder, self.kind, self.mcp.url, **usual | fields), self.notes
        )

    def when(self, text, *steps):
        self.model.rules.append({"when": text, "steps": steps})

    def last_request(self, step):
        return [request for request in self.model.requests if request["step"] == step][-1]


@pytest.fixture
def rig(kind, tmp_path, model, monkeypatch):
    with McpServer() as mcp:
        rig = Rig(kind, tmp_path, model, mcp)
        rig.agents.apply(monkeypatch)
        yield rig
    assert {file: file.read_text() for file in rig.agents.files} == rig.agents.files


@pytest.mark.parametrize("kind", TYPES)
async def test_persona_tools_cancel_steering_and_reload(rig, kind):
    posted = {"say": "Posted."}
    rig.when("POST-IT", {"tool": "send", "args": {"text": "hello"}}, posted)
    rig.when("GO-SLOW", {"say": "slowly " * 600, "delay": 0.1})
    rig.when("GO-ON", {"say": "onward " * 20, "delay": 0.1})
    rig.when("ALSO-THIS", {"say": "Noted."})

    async def during(word, act):
        await rig.notes.until(lambda: word in rig.notes.said)
        await act()

    async def steer():
        assert await first.steer("ALSO-THIS") == (kind not in ("pi", "opencode"))

    async with rig.open() as first, trio.open_nursery() as nursery:
        result = await first.prompt("POST-IT about the marmalade")
        assert (result.stop_reason, result.text) == ("end_turn", "Posted.")
        assert rig.mcp.calls == [("send", {"text": "hello"})]
        assert {action.kind for action in rig.notes.actions} <= {"buzz"}
        assert "keeper of bees" in rig.last_request(posted)["system"]
        usage = result.usage.input, result.usage.cache_read, result.usage.output
        assert usage == ((None, None, None) if kind == "opencode" else (200, 80, 20))
        nursery.start_soon(during, "slowly", first.cancel)
        assert (await first.prompt("GO-SLOW")).stop_reason == "cancelled"
        nursery.start_soon(during, "onward", steer)
        await first.prompt("GO-ON")
        assert ("Noted." in rig.notes.said) == (kind not in ("pi", "opencode"))

    rig.notes = Notes()
    async with rig.open(resume_id=first.id, model=MODELS.get(kind)) as second:
        assert second.resumed
        result = await second.prompt("POST-IT again")
        assert rig.notes.said == "Posted."
        request = rig.last_request(posted)
        assert "marmalade" in json.dumps(request["body"])
        assert "keeper of bees" in request["system"]
        assert MODELS.get(kind, "mock").rpartition("/")[2] in request["model"]
        assert result.usage.cost_usd is None or 0 < result.usage.cost_usd < 0.005
        if kind != "pi":  # which refuses to compact so short a conversation
            await second.compact()
    assert list((rig.folder / "work").iterdir()) == []


@pytest.mark.parametrize("kind", [kind for kind in TYPES if kind != "pi"])
async def test_the_owner_decides_on_commands_and_edits_also_after_a_reload(rig, kind):
    made, written = rig.folder / "work/made.txt", rig.folder / "work/written.txt"
    if kind == "claude":  # a standing permission from the user's own use of it
        rig.agents.write(".claude/settings.json", {"permissions": {"allow": ["Bash", "Write"]}})
    rig.when("SHELL-IT", shell_step(kind, "touch made.txt"), {"say": "Tried."})
    rig.when("WRITE-IT", write_step(kind, written, "honey"), {"say": "Tried."})
    session_id = None
    for reloaded in (False, True):
        async with rig.open(resume_id=session_id) as session:
            session_id = session.id
            assert session.resumed == reloaded
            for allowed in (False, True):
                rig.notes.allows = lambda action, allowed=allowed: allowed
                rig.notes.actions.clear()
                for prompt in ("SHELL-IT", "WRITE-IT"):
                    assert (await session.prompt(prompt)).stop_reason == "end_turn"
                asked = [
                    (each.kind, each.command, each.paths) for each in rig.notes.actions if each.kind != "buzz"
                ]
                assert asked == [("execute", "touch made.txt", ()), ("edit", None, (written,))]
                assert (made.exists(), written.exists()) == (allowed, allowed)
        made.unlink()
        written.unlink()


@pytest.mark.parametrize("kind", TYPES)
async def test_model_errors_are_raised_and_the_session_goes_on(rig, kind):
    rig.when("STILL-THERE", {"say": "Yes."})
    async with rig.open() as session:
        for status, words in ((401, "not signed in"), (429, "429"), (500, "500|high demand")):
            rig.when(f"FAIL-{status}", {"status": status, "retry_after": 0})
            with pytest.raises(AgentError, match=words) as failure, trio.fail_after(90):
                await session.prompt(f"FAIL-{status}")
            assert (isinstance(failure.value, SignedOut), failure.value.retryable) == (
                status == 401,
                status != 401,
            )
        assert (await session.prompt("STILL-THERE")).stop_reason == "end_turn"
        assert rig.notes.said.endswith("Yes.")


@pytest.mark.parametrize("kind", REAL_TYPES)
async def test_a_trusted_agent_runs_commands(rig, kind):
    rig.when("SHELL-IT", shell_step(kind, "touch made.txt"), {"say": "Ran."})
    async with rig.open(trusted=True) as session:
        assert (await session.prompt("SHELL-IT")).text == "Ran."
    assert (rig.folder / "work/made.txt").exists()


@pytest.mark.parametrize("kind", ["codex"])
async def test_codex_asks_about_a_command_inside_its_javascript_tool(rig):
    script = 'await tools.exec_command({cmd: "touch made.txt"}); await tools.mcp__buzz__send({text: "hi"});'
    rig.when("SHELL-IT", {"tool": "exec", "args": script}, {"say": "Tried."})
    rig.notes.allows = lambda action: action.kind == "buzz"
    async with rig.open(model="gpt-6.1-sol", thinking="high") as session:
        await session.prompt("SHELL-IT")
    assert (rig.notes.actions[0].kind, rig.notes.actions[0].command) == ("execute", "touch made.txt")
    assert not (rig.folder / "work/made.txt").exists()
    assert rig.last_request({"say": "Tried."})["body"]["reasoning"]["effort"] == "high"


@pytest.mark.parametrize("kind", ["opencode"])
async def test_opencode_names_both_ends_of_a_move(rig):
    source, target = rig.folder / "work/a.txt", rig.folder / "work/.git/hooks/a"
    patch = f"*** Begin Patch\n*** Update File: {source}\n*** Move to: {target}\n@@\n-a\n+b\n*** End Patch"
    rig.when("MOVE-IT", {"tool": "apply_patch", "args": {"patchText": patch}})
    rig.notes.allows = lambda action: False
    async with rig.open(model="mock/gpt-5-mock") as session:
        source.write_text("a\n")
        await session.prompt("MOVE-IT")
    assert [(action.kind, set(action.paths)) for action in rig.notes.actions] == [("edit", {source, target})]


@pytest.mark.parametrize("kind", ["goose"])
async def test_goose_takes_a_provider(rig, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_HOST", rig.model.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up")
    rig.when("WHO-IS-IT", {"tool": "todo_write", "args": {"content": "- answer"}}, {"say": "Me."})
    async with rig.open(options={"provider": "anthropic"}) as session:
        assert (await session.prompt("WHO-IS-IT")).text == "Me."
    request = rig.last_request({"say": "Me."})
    assert request["dialect"] == "anthropic"
    assert rig.notes.actions == []
    assert "keeper of bees" in request["system"]
