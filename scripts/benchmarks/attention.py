"""What Attention costs: ingest beside 1,000 event watches, a match's way to an agent, and idle timers."""

import gc
import os
import statistics
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import psutil
import trio

from buzznode.attention.desk import Desk
from buzznode.cli.local_node import unlock_in_terminal
from buzznode.custody.signer import Signer
from buzznode.harness.session import AcpSession
from buzznode.home import Home
from buzznode.node import open_node
from tests.support.community import create_channel, enrol
from tests.support.node import LocalNode, NodeProcess, running_node

AGENTS, WATCHES_EACH, CHANNELS, AUTHORS = 10, 100, 10, 10
EVENTS, IN_FLIGHT, ROUNDS = 4000, 64, 9
MATCH_EVERY = 100
WAKES = 100
IDLE_SECONDS = 61  # two looks at the clock


async def desk_for(node, name, **settings):
    agent = await node.add_agent(name, **settings)
    await node.call("attention.switch", agent=name, on=True)
    desk = Desk(node.services.attention, agent, node.community)
    await desk.set_interest("duty", "Look.")
    return desk


def selectors(number, channels, quiet):
    """A fifth each of the ways to narrow a watch. Only those by topic are ever matched."""
    return [
        {"channels": [quiet], "kinds": [9]},
        {"channels": "all", "kinds": [9], "authors": [Signer().pubkey]},
        {"channels": [channels[number % CHANNELS]], "tags": {"e": [Signer().pubkey]}},
        {"channels": "all", "kinds": [7]},
        {"channels": "all", "kinds": [9], "tags": {"t": [f"topic{number}"]}},
    ][number % 5]


async def ingest_cost(folder):
    """CPU time of the pipeline alone, with no socket, so that the watches' share is at its largest."""
    async with running_node(folder) as node:
        community, attention = node.community, node.services.attention
        authors = [await enrol(community) for _ in range(AUTHORS)]
        *channels, quiet = [await create_channel(community, node.owner, f"c{n}") for n in range(CHANNELS + 1)]
        for index in range(AGENTS):
            desk = await desk_for(node, f"A{index}", channels=[*channels, quiet], stopped=True)
            for number in range(index * WATCHES_EACH, (index + 1) * WATCHES_EACH):
                # Matching is measured here, and delivery in the next figure.
                fields = {"type": "event", "since": 1, "debounce_secs": 3600}
                await desk.add_watch(f"w{number}", "duty", fields | selectors(number, channels, quiet))

        async def measure(on, round_number):
            for index in range(AGENTS):
                await node.call("attention.switch", agent=f"A{index}", on=on)
            events = []
            for n in range(EVENTS):
                topic = f"topic{n // MATCH_EVERY * 5 + 4}" if n % MATCH_EVERY == 0 else "other"
                tags = [["h", channels[n % CHANNELS]], ["t", topic]]
                events.append(authors[n % AUTHORS].sign(9, tags, f"message {n} of {round_number} {on}"))
            pending = iter(events)

            async def publish():
                for event in pending:
                    await community.publish(event)

            await community.log.index()
            gc.collect()
            started = time.process_time()
            async with trio.open_nursery() as nursery:
                for _ in range(IN_FLIGHT):
                    nursery.start_soon(publish)
            while on and attention.followers[community.id].position < community.log.head:
                await trio.lowlevel.checkpoint()
            spent = time.process_time() - started
            matched = sum(len(duty.waiting) for duty in attention.duties.values())
            assert (len(attention.duties), matched) == (
                AGENTS * WATCHES_EACH * on,
                EVENTS // MATCH_EVERY * on,
            )
            return spent / EVENTS

        pairs = [(await measure(False, n), await measure(True, n)) for n in range(ROUNDS)]
    return statistics.median(on / off - 1 for off, on in pairs), statistics.median(off for off, _ in pairs)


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
    return sorted(end - start for start, end in list(zip(committed, prompted, strict=True))[1:])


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


def cpu_seconds(process):
    """To the nanosecond where the system says, since its usual unit is a good part of the target."""
    if psutil.LINUX:
        return time.clock_gettime(~process.pid << 3 | 2)  # what `clock_getcpuclockid` gives
    return sum(process.cpu_times()[:2])


def idle_share(folder):
    with (
        NodeProcess(folder) as node,
        patch.dict(os.environ, BUZZNODE_PASSPHRASE=node.env["BUZZNODE_PASSPHRASE"]),
    ):
        node.run("init", "--name", "Ada")
        trio.run(add_timers, folder)
        process = psutil.Process(node.start().process.pid)
        time.sleep(3)
        before = cpu_seconds(process)
        time.sleep(IDLE_SECONDS)
        spent = cpu_seconds(process) - before
        (agent,) = node.json("attention", "list")
        assert agent["on"]
        assert [watch["status"] for watch in agent["interests"][0]["watches"]] == ["armed"] * 100
    assert spent > 0
    return spent / IDLE_SECONDS


def main():
    with tempfile.TemporaryDirectory(prefix="buzznode-bench-") as scratch:
        cost, baseline = trio.run(ingest_cost, Path(scratch, "ingest"))
        times = trio.run(latencies, Path(scratch, "latency"))
        idle = idle_share(Path(scratch, "idle"))
    soon = "10 ms plus the debounce"
    rows = [
        (
            "Ingest's CPU with 1,000 event watches across 10 agents",
            f"{cost:+.1%} on {baseline * 1e6:.0f} µs an event",
            "under +10%",
        ),
        ("A match to a warm conversation, median", f"{statistics.median(times) * 1e3:.1f} ms", soon),
        ("The same, 95th percentile", f"{times[len(times) * 95 // 100] * 1e3:.1f} ms", soon),
        ("An idle node with 100 timers", f"{idle:.4%} of a core", "under 0.1%"),
    ]
    print("| Figure | Measured | Target |\n|---|---|---|")
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))


if __name__ == "__main__":
    main()
