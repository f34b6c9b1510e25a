import json
import sys

import pytest
import trio
import trio.testing

from buzznode.harness.contract import AgentError, Usage
from tests.support.harness import Notes, session_spec

TOUCH = [sys.executable, "-c", "open('ran', 'w').close()"]
RULES = [
    {
        "when": r"post (.+)",
        "steps": [{"say": "On it."}, {"tool": "send", "args": {"text": r"\1 \d"}}, {"say": "Done."}],
    },
    {
        "when": "build",
        "steps": [{"write": "a/b.txt", "text": "hi\n"}, {"run": TOUCH}, {"say": "Built."}],
        "denied": [{"say": "Not allowed."}],
    },
    {"when": "wait", "steps": [{"say": "Waiting."}, {"wait_for": "go"}]},
    {"when": "sleep", "steps": [{"say": "Waiting."}, {"pause": 600}]},
    {"when": "hang", "steps": [{"run": [sys.executable, "-c", "import time; time.sleep(600)"]}]},
    {"when": "fail", "steps": [{"fail": "the model said 429"}]},
    {"when": "crash", "steps": [{"exit": 3}]},
    {"when": "spend", "steps": [{"usage": {"input": 7, "output": 2, "cost_usd": 0.5}}]},
]


@pytest.fixture
def spec(tmp_path, mcp):
    (tmp_path / "script.json").write_text(json.dumps(RULES))
    options = {"script": str(tmp_path / "script.json"), "record": str(tmp_path / "record")}
    return lambda **fields: session_spec(tmp_path, "scripted", mcp.url, options=options, **fields)


async def test_tools_are_called_on_one_connection_and_prompts_are_recorded(launcher, spec, mcp, tmp_path):
    async with launcher.open(spec(), Notes()) as session:
        result = await session.prompt("post one")
        await session.prompt("post two")
    assert (result.stop_reason, result.text, result.usage) == ("end_turn", "Done.", Usage())
    assert mcp.calls == [("send", {"text": r"one \d"}), ("send", {"text": r"two \d"})]
    assert len(mcp.callers) == 1
    record = [json.loads(line) for line in (tmp_path / "record").read_text().splitlines()]
    assert record == [{"system": spec().system_prompt}, {"prompt": "post one"}, {"prompt": "post two"}]


async def test_a_dropped_connection_neither_loses_nor_doubles_a_call(launcher, spec, mcp):
    mcp.drops_connections = True
    async with launcher.open(spec(), Notes()) as session:
        await session.prompt("post one")
        await session.prompt("post two")
    assert len(mcp.calls) == 2


@pytest.mark.parametrize("may_run", [True, False])
async def test_edits_and_commands_ask_first(launcher, spec, may_run):
    notes, cwd = Notes(lambda action: may_run or action.kind == "edit"), spec().cwd
    async with launcher.open(spec(), notes) as session:
        result = await session.prompt("build")
    edit, run = notes.actions
    assert (edit.kind, edit.paths) == ("edit", (cwd / "a/b.txt",))
    assert "+hi" in edit.detail
    assert (run.kind, run.cwd) == ("execute", cwd)
    assert (cwd / "a/b.txt").read_text() == "hi\n"
    assert (cwd / "ran").exists() == may_run
    assert result.text == ("Built." if may_run else "Not allowed.")


@pytest.mark.parametrize(
    ("prompt", "allows"), [("wait", None), ("sleep", None), ("build", None), ("hang", lambda action: True)]
)
async def test_every_wait_can_be_cancelled(launcher, spec, prompt, allows):
    notes = Notes(allows)

    async def interrupt():
        await notes.until(lambda: notes.said or notes.actions)
        await trio.testing.wait_all_tasks_blocked()
        await session.cancel()

    async with launcher.open(spec(), notes) as session, trio.open_nursery() as nursery:
        nursery.start_soon(interrupt)
        assert (await session.prompt(prompt)).stop_reason == "cancelled"
        assert (await session.prompt("post next")).text == "Done."


async def test_steering_joins_the_running_turn_only(launcher, spec, mcp):
    notes = Notes()

    async def steer():
        await notes.until(lambda: notes.said)
        assert await session.steer("post more")
        (spec().cwd / "go").touch()

    async with launcher.open(spec(), notes) as session, trio.open_nursery() as nursery:
        nursery.start_soon(steer)
        assert (await session.prompt("wait")).text == "Done."
        assert not await session.steer("post late")
    assert len(mcp.calls) == 1


async def test_a_failure_leaves_the_session_usable_and_a_crash_does_not(launcher, spec):
    async with launcher.open(spec(), Notes()) as session:
        with pytest.raises(AgentError, match="the model said 429") as failure:
            await session.prompt("fail")
        assert failure.value.retryable
        for _ in range(2):
            with pytest.raises(AgentError, match="exited with status 3"):
                await session.prompt("crash")
        await session.wait_closed()


async def test_a_reload_counts_no_cost_twice_and_an_unknown_id_starts_afresh(launcher, spec):
    spent = Usage(input=7, output=2, cost_usd=0.5)
    async with launcher.open(spec(resume_id="unknown"), Notes()) as first:
        assert not first.resumed
        assert [(await first.prompt("spend")).usage for _ in range(2)] == [spent, spent]
    async with launcher.open(spec(resume_id=first.id), Notes()) as second:
        assert (second.resumed, second.id) == (True, first.id)
        assert (await second.prompt("spend")).usage == spent
        assert second.context == (9, 200_000)


@pytest.mark.parametrize("script", ["{", '[{"when": "(", "steps": []}]', '[{"if": "a"}]'])
async def test_a_bad_script_fails_the_start(launcher, spec, tmp_path, script):
    (tmp_path / "script.json").write_text(script)
    with pytest.raises(AgentError, match="cannot use the script"):
        async with launcher.open(spec(), Notes()):
            pass


async def test_a_file_in_the_workspace_cannot_stand_in_for_a_module(launcher, spec):
    (spec().cwd / "msgspec.py").write_text("raise SystemExit(9)")
    async with launcher.open(spec(), Notes()) as session:
        assert (await session.prompt("post one")).text == "Done."
