"""Usage against real agents, whose every request has token counts of its own from the mock model."""

import pytest

from tests.support.node import running_node
from tests.support.real_agents import RealAgents

TOKENS = ("input", "cache_read", "output")
_SUBAGENT = {"description": "Help", "prompt": "SUB-TASK"}
DELEGATE = {
    "claude": ("Agent", _SUBAGENT | {"subagent_type": "general-purpose", "run_in_background": False}),
    "codex": ("spawn_agent", {"message": "SUB-TASK"}),
    "goose": ("delegate", {"instructions": "SUB-TASK"}),
    "opencode": ("task", _SUBAGENT | {"subagent_type": "general"}),
}
SEND = {"tool": "send", "args": {"text": "hello"}}


def weighing(weight, step):
    """Weights are powers of two, so a total says which requests were counted, and how often."""
    return step | {"usage": {"input": 1000 * weight, "cached": 100 * weight, "output": weight}}


async def counted(node):
    report = await node.call("plugin.call", plugin="usage", operation="report")
    return [report["total"][name] for name in TOKENS], report["total"]


@pytest.fixture
def agents(kind, tmp_path, model, monkeypatch):
    RealAgents(tmp_path / "user", model.url, [kind]).apply(monkeypatch)


def settings(kind):
    return {"name": "Ann", "type": kind, "permissions": "trusted"}


@pytest.mark.parametrize("kind", ["claude", "codex", "goose", "opencode", "pi"])
async def test_every_request_counts_once_across_turns_and_a_restart(kind, agents, tmp_path, model):
    model.rules += [
        {"when": "FIRST-JOB", "steps": [weighing(1, SEND), weighing(2, SEND), weighing(4, {"say": "Done."})]},
        {"when": "SECOND-JOB", "steps": [weighing(8, SEND), weighing(16, {"say": "Done."})]},
    ]
    async with running_node(tmp_path) as node:
        await node.call("agent.add", settings=settings(kind))
        thread = await node.ask("@Ann FIRST-JOB")
        tokens, total = await counted(node)
        assert (tokens, total["tokens_partial"]) == ([7000, 700, 7], False)
        assert total["cache_hit_rate"] == pytest.approx(1 / 11)

    async with running_node(tmp_path) as node:
        assert (await counted(node))[1] == total
        await node.ask("@Ann SECOND-JOB", reply_to=thread)
        tokens, total = await counted(node)
        assert (tokens, total["turns"], total["tokens_partial"]) == ([31000, 3100, 31], 2, False)
        # These two run a model that has no price.
        assert (total["cost_usd"] is None) == total["cost_partial"] == (kind in ("codex", "pi"))
        today = (await node.call("agent.show", agent="Ann"))["today"]
        assert today["usd"] == pytest.approx(total["cost_usd"] or 0)


@pytest.mark.parametrize("kind", DELEGATE)
async def test_subagents_count(kind, agents, tmp_path, model):
    tool, arguments = DELEGATE[kind]
    steps = [weighing(1, {"tool": tool, "args": arguments}), weighing(2, SEND), weighing(4, {"say": "Done."})]
    if kind == "codex":
        # Its subagent runs alongside, and its result comes as a new input, which starts the script over.
        wait = {"tool": "exec_command", "args": {"cmd": _UNTIL_THE_SUBAGENT_IS_DONE, "yield_time_ms": 30000}}
        steps[1] = weighing(2, wait)
        model.rules.append({"when": "sub done", "steps": [weighing(4, SEND), weighing(0, {"say": "Done."})]})
    model.rules += [
        {"when": "MAIN-JOB", "steps": steps},
        {"when": "SUB-TASK", "steps": [weighing(8, {"say": "sub done"})]},
    ]
    async with running_node(tmp_path) as node:
        await node.call("agent.add", settings=settings(kind))
        await node.ask("@Ann MAIN-JOB")
        assert (await counted(node))[0] == [15000, 1500, 15]


_UNTIL_THE_SUBAGENT_IS_DONE = (
    "until grep -rq 'task_complet[e]' ~/.codex/sessions; do sleep 0.1; done; sleep 1"
)


@pytest.mark.parametrize("kind", ["claude", "codex", "goose"])
async def test_a_failed_turn_counts_the_requests_that_it_made(kind, agents, tmp_path, model):
    model.rules.append({"when": "DOOMED-JOB", "steps": [weighing(1, SEND), {"status": 400}]})
    async with running_node(tmp_path) as node:
        await node.call("agent.add", settings=settings(kind))
        await node.ask("@Ann DOOMED-JOB")
        tokens, total = await counted(node)
        assert (tokens, total["tokens_partial"]) == ([1000, 100, 1], True)
