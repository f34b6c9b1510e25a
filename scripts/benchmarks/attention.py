"""What Attention costs: ingest beside 1,000 event watches, a match's way to an agent, and idle timers."""

import os
import statistics
import tempfile
import time
from itertools import count, islice
from math import isqrt
from pathlib import Path
from unittest.mock import patch

import trio
from common.processor import share_of_a_core
from common.report import heading, percentile, row

from buzznode.cli.local_node import unlock_in_terminal
from buzznode.custody.signer import Signer
from buzznode.harness.session import AcpSession
from buzznode.home import Home
from buzznode.node import open_node
from tests.support.community import create_channel, enrol
from tests.support.node import LocalNode, NodeProcess, running_node

AGENTS, WATCHES_EACH, CHANNELS, AUTHORS = 10, 100, 10, 10
WATCHES = AGENTS * WATCHES_EACH
BURST, IN_FLIGHT, ROUNDS = 1000, 64, 100
MATCH_EVERY = 100
WAKES = 100
IDLE_SECONDS = 61  # two looks at the clock


async def desk_for(node, name, *, on=True, **settings):
    await node.add_agent(name, **settings)
    await node.call("attention.switch", agent=name, on=on)
    await node.desk(name).set_interest("duty", "Look.")
    return node.desk(name)


def selectors(number, channels, quiet):
    """A fifth each of the ways to narrow a watch. Only those by topic are ever matched."""
    return [
        {"channels": [quiet], "kinds": [9]},
        {"channels": "all", "kinds": [9], "authors": [Signer().pubkey]},
        {"channels": [channels[number % CHANNELS]], "tags": {"e": [Signer().pubkey]}},
        {"channels": "all", "kinds": [7]},
        {"channels": "all", "kinds": [9], "tags": {"t": [f"topic{number}"]}},
    ][number % 5]


async def ingester(node, *, watching):
    """A function that publishes a burst, and returns the processor time that it took for each event."""
    community, numbers = node.community, count()
    authors = [await enrol(community) for _ in range(AUTHORS)]
    *channels, quiet = [await create_channel(community, node.owner, f"c{n}") for n in range(CHANNELS + 1)]
    for index in range(AGENTS):
        desk = await desk_for(node, f"A{index}", on=watching, channels=[*channels, quiet], stopped=True)
        for number in range(index * WATCHES_EACH, (index + 1) * WATCHES_EACH):
            # Matching is measured here, and delivery in the next figure.
            fields = {"type": "event", "since": 1, "debounce_secs": 3600}
            await desk.add_watch(f"w{number}", "duty", fields | selectors(number, channels, quiet))

    def event(n):
        topic = f"topic{(n // MATCH_EVERY * 5 + 4) % WATCHES}" if n % MATCH_EVERY == 0 else "other"
        return authors[n % AUTHORS].sign(9, [["h", channels[n % CHANNELS]], ["t", topic]], f"message {n}")

    async def publish(events):
        for each in events:
            await community.publish(each)

    async def burst():
        events = iter(list(map(event, islice(numbers, BURST))))
        await community.log.index()
        started = time.process_time()
        async with trio.open_nursery() as nursery:
            for _ in range(IN_FLIGHT):
                nursery.start_soon(publish, events)
        return (time.process_time() - started) / BURST

    return burst


async def ingest_cost(folder):
    """The median, the ends of its 95% interval, and the time without watches.

    This is the pipeline alone, with no socket and no search index, so the watches' share is at its largest.
    Two nodes take short turns, since the machine's speed drifts by more than the difference between them.
    """
    folder.mkdir()
    async with running_node(folder / "off") as idle, running_node(folder / "on") as busy:
        off, on = await ingester(idle, watching=False), await ingester(busy, watching=True)
        pairs = []
        for _ in range(ROUNDS // 2):
            first, second, third, fourth = await off(), await on(), await on(), await off()
            pairs += [(first, second), (fourth, third)]
        duties = busy.services.attention.roster.duties.values()
        assert (len(duties), len(idle.services.attention.roster.duties)) == (WATCHES, 0)
        assert sum(len(duty.waiting) for duty in duties) == ROUNDS * BURST // MATCH_EVERY
    costs, margin = sorted(on / off - 1 for off, on in pairs), isqrt(ROUNDS)
    interval = costs[ROUNDS // 2 - margin - 1], costs[ROUNDS // 2 + margin]
    return statistics.median(costs), *interval, statistics.median(off for off, _ in pairs)


async def latencies(folder):
    """From a match's commit until its prompt is handed to the agent's pipe, with no debounce."""
    committed, prompted, prompt = [], [], AcpSession.prompt

    async def timed(session, text, **choices):
        assert f"news {len(prompted)}" in text.partition("<observed-message")[2]
        prompted.append(time.perf_counter())
        return await prompt(session, text, **choices)

    AcpSession.prompt = timed
    async with running_node(folder) as node:
        desk = await desk_for(node, "Scout")
        fields = {"type": "event", "since": "now", "channels": "all", "kinds": [9], "debounce_secs": 0}
        await desk.add_watch("w", "duty", fields | {"channel": "general", "root": await node.send("reports")})

        def on_commit(entries):
            committed.extend(
                time.perf_counter() for entry in entries if entry.event.content.startswith("news")
            )

        with node.community.log.listening(on_commit):
            for number in range(WAKES + 1):
                await node.send(f"news {number}")
                await node.until(lambda number=number: len(prompted) > number and not node.runner.lanes.turns)
                await trio.sleep(0.02)
    AcpSession.prompt = prompt
    return [end - start for start, end in zip(committed, prompted, strict=True)][1:]


async def add_timers(folder):
    async with open_node(Home(folder / "home"), unlock_in_terminal) as services:
        desk = await desk_for(LocalNode(services, folder), "Scout")
        for number in range(100):
            schedule = (
                {"cron": f"{number % 60} 9 1 1 *", "timezone": "UTC"}
                if number % 2
                else {"interval_secs": 3600 + number}
            )
            await desk.add_watch(f"t{number}", "duty", {"type": "timer", "prompt": "Tick"} | schedule)


def idle_share(folder):
    with (
        NodeProcess(folder) as node,
        patch.dict(os.environ, BUZZNODE_PASSPHRASE=node.env["BUZZNODE_PASSPHRASE"]),
    ):
        node.run("init", "--name", "Ada")
        trio.run(add_timers, folder)
        node.start()
        time.sleep(3)
        share = share_of_a_core(node.process.pid, IDLE_SECONDS)
        (agent,) = node.json("attention", "list")
        assert agent["on"]
        assert [watch["status"] for watch in agent["interests"][0]["watches"]] == ["armed"] * 100
    assert share > 0
    return share


def main():
    with tempfile.TemporaryDirectory(prefix="buzznode-bench-") as scratch:
        cost, low, high, baseline = trio.run(ingest_cost, Path(scratch, "ingest"))
        times = trio.run(latencies, Path(scratch, "latency"))
        idle = idle_share(Path(scratch, "idle"))
    heading("Figure", "Measured", "Target")
    measured = f"{cost:+.1%} ({low:+.1%} to {high:+.1%}) on {baseline * 1e6:.0f} µs an event"
    row(f"Ingest's CPU with {WATCHES:,} event watches across {AGENTS} agents", measured, "under +10%")
    for label, percent in (("A match to a warm conversation, median", 50), ("The same, 95th percentile", 95)):
        row(label, f"{percentile(times, percent) * 1e3:.1f} ms", "10 ms plus the debounce")
    row("An idle node with 100 timers", f"{idle:.4%} of a core", "under 0.1%")


if __name__ == "__main__":
    main()
