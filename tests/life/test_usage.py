import json
import time
from datetime import UTC, datetime
from itertools import count

import pytest

from buzznode.harness.contract import Usage
from buzznode.plugins.usage import meter
from tests.support.node import on_request, reply, running_node

DAY = 86400


async def report(node, operation="report", **arguments):
    return await node.call("plugin.call", plugin="usage", operation=operation, arguments=arguments)


class Turns:
    """Turns of one session as the runner records them, with Claude Code's transcript beside them."""

    def __init__(self, node, folder):
        self.node, self.ids = node, count()
        self.transcript = folder / "projects" / "work" / "s1.jsonl"
        self.transcript.parent.mkdir(parents=True)

    def request(self, weight, *, times=1, subagent=False, model="claude-sonnet-4-5"):
        file = self.transcript.with_suffix("") / "subagents" / "a.jsonl" if subagent else self.transcript
        file.parent.mkdir(parents=True, exist_ok=True)
        message = {"id": f"m{next(self.ids)}", "model": model}
        message["usage"] = {"input_tokens": 1000 * weight, "output_tokens": weight}
        line = {"type": "assistant", "timestamp": datetime.now(UTC).isoformat(), "message": message}
        with file.open("a") as out:
            out.write(f"{json.dumps(line)}\n" * times)

    async def end(self, weight=None, *, cost=None, kind="claude", model=None, ago=0, **settings):
        """`weight` and `cost` are what ACP reported."""
        node = self.node
        if not any(agent.config.name == kind for agent in node.runner.agents):
            await node.call("agent.add", settings={"name": kind, "type": kind, **settings})
        place = {"community": node.community.id, "channel": node.general, "root": None, "conversation": kind}
        turn = node.runner.activity.begin(
            wake=0, agent=node.runner.agents.find(kind).pubkey, type=kind, **place
        )
        record = turn.record
        record.started_at -= ago
        record.session, record.model, record.stop_reason = "s1", model, "end_turn" if weight else None
        record.usage = Usage(input=1000 * weight, output=weight, cost_usd=cost) if weight else Usage()
        for measure in node.runner.hooks.meters:
            await measure(record)
        record.ended_at = time.time()
        node.runner.activity.save(turn)
        await node.services.db.write(lambda db: None)
        return record.usage


@pytest.fixture
def turns(node, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude"))
    monkeypatch.setattr(meter, "PAUSES_SECONDS", (0,))
    return Turns(node, tmp_path / "claude")


async def test_each_request_counts_once_with_its_subagents(turns):
    turns.request(1, times=3)
    turns.request(2, subagent=True)
    with turns.transcript.open("a") as out:
        out.write('{"still": "being written", "input_tokens": ')
    assert await turns.end(1, cost=0.5) == Usage(
        input=3000, output=3, cache_read=0, cache_write=0, cost_usd=0.5
    )
    assert not (await report(turns.node))["total"]["tokens_partial"]

    with turns.transcript.open("a") as out:
        out.write("and never finished\n")
    turns.request(4)
    assert (await turns.end(4, cost=0.25)).output == 4
    total = (await report(turns.node))["total"]
    assert (total["output"], total["cost_usd"], total["tokens_partial"]) == (7, 0.75, True)


async def test_what_acp_stood_in_for_is_not_counted_again(turns):
    turns.request(1)
    late = turns.transcript.rename(turns.transcript.with_suffix(".late"))
    assert (await turns.end(1)).output == 1
    late.rename(turns.transcript)

    await turns.node.call("plugin.disable", plugin="usage")
    turns.request(2)
    await turns.end(2)
    await turns.node.call("plugin.enable", plugin="usage")
    turns.request(4)
    await turns.end(4)
    assert (await report(turns.node))["total"]["output"] == 7


async def test_a_failed_turn_is_priced_once(turns):
    turns.request(1)
    assert (await turns.end()).cost_usd == pytest.approx(0.003015)  # $3 and $15 for a million
    turns.request(2)
    await turns.end(2, cost=0.01)  # the agent's running total, with the failed turn in it
    assert (await report(turns.node))["total"]["cost_usd"] == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("kind", "model", "settings", "cost"),
    [
        ("pi", "openai/gpt-4o", {}, 0.00251),
        ("pi", "resold/databricks-claude-sonnet-4-5", {}, 0.003015),
        ("pi", "mine/gpt-4o", {}, None),
        ("local", "gpt-4o", {}, None),
        ("local", "gpt-4o", {"options": {"base_url": "https://api.openai.com/v1"}}, 0.00251),
    ],
)
async def test_list_prices(turns, kind, model, settings, cost):
    assert (
        await turns.end(1, cost=0, kind=kind, model=model, permissions="trusted", **settings)
    ).cost_usd == cost


async def test_periods_and_unknowns(turns):
    node = turns.node
    await turns.end(1, kind="local", model="unpriced")
    assert (await report(node, "summary"))[0]["items"][0]["facts"]["cost"] == "unknown"
    for ago, cost in [(0, 3), (6, 1), (7, 2), (14, 8)]:
        await turns.end(cost, cost=cost, kind="scripted", ago=ago * DAY)
    await node.call("life.delete", agent="scripted")

    week, month = await report(node), await report(node, days=30)
    assert [each["cost_usd"] for each in (week["total"], week["previous"], month["total"])] == [4, 2, 14]
    assert [day["total"]["cost_usd"] for day in week["by_day"]] == [1, 0, 0, 0, 0, 0, 3]
    rows = [(row["name"], row["total"]["cost_usd"], row["total"]["cost_partial"]) for row in week["by_agent"]]
    assert rows == [("scripted (deleted)", 4, False), ("local", None, True)]
    facts = (await report(node, "summary"))[0]["items"][0]["facts"]
    assert (facts["cost"], facts["tokens"], facts["cache hits"]) == ("$4.00 (partial)", "5,005", "unknown")


async def test_budgets_use_the_measured_figures_and_both_survive_a_restart(tmp_path):
    async with running_node(tmp_path) as node:
        used = {"usage": {"input": 60, "cache_read": 30, "cache_write": 10, "output": 5, "cost_usd": 2}}
        await node.add_agent("Ann", on_request("", used, reply()), daily_usd=1.5)
        thread = await node.ask("@Ann the jam")

    async with running_node(tmp_path) as node:
        (row,) = (await report(node))["by_conversation"]
        assert (row["channel_name"], row["root"], row["opening"]) == ("general", thread, "@Ann the jam")
        assert (row["total"]["tokens"], row["total"]["cache_hit_rate"], row["total"]["cost_usd"]) == (
            105,
            0.3,
            2,
        )
        assert "$2.00" in (await node.wake_in(await node.send("@Ann more"), "held")).reason
