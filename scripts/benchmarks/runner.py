"""How long a mention takes to reach a warm agent, and one agent to reach the next."""

import argparse
import json
import socket
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

import trio
from common.report import heading, percentile, row, verdict
from relay_tools.homes import OWNER_KEY, filled_home

from buzznode.custody.signer import Signer
from buzznode.relay.websocket import connect
from tests.support.node import NodeProcess
from tests.support.relay_client import Client

AGENT = [sys.executable, str(Path(__file__).parent / "runner_tools" / "instant_agent.py")]
MENTIONS, CHAINS, HOPS = 300, 15, 20
TARGETS = {"Mention to prompt, p50": 5, "Mention to prompt, p99": 20, "Agent to agent, p50": 10}
MAX_SLOWDOWN = 2


def bare_round_trip() -> float:
    """The same agent with nothing but pipes in between, in milliseconds."""
    with subprocess.Popen([*AGENT, "0"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as agent:
        assert agent.stdin and agent.stdout
        replies = iter(open(agent.stdout.fileno(), "rb", closefd=False))  # noqa: SIM115
        requests = [("initialize", {}), ("session/new", {"cwd": "."})]
        requests += [("session/prompt", {"prompt": [{"type": "text", "text": "x" * 1000}]})] * MENTIONS
        times = []
        for method, params in requests:
            line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
            start = time.perf_counter()
            agent.stdin.write(line + b"\n")
            assert b'"result"' in next(replies)
            times.append((time.perf_counter() - start) * 1000)
    return percentile(times, 50)


async def converse(node: NodeProcess, observer: socket.socket, ping: str) -> dict[str, float]:
    (channel,) = [each["id"] for each in node.call("channel.list") if each["name"] == "general"]
    url, owner = node.url.replace("http", "ws"), Signer(bytes.fromhex(OWNER_KEY))
    async with connect(url) as link:
        client = Client(link, url, owner)
        await client.authenticate()
        root = await client.post(9, [["h", channel]], "the thread")

        async def bounce(hops: int, number: int) -> list[float]:
            """The milliseconds from the send to the first prompt, and from each prompt to the next."""
            tags = [["h", channel], ["e", root.id, "", "reply"], ["p", ping], ["n", str(number)]]
            event = owner.sign(9, tags, f"@Ping bounce {hops} to Pong")
            times = [time.perf_counter()]
            assert (await client.offer(event))[0]
            times += sorted(float(observer.recv(64)) for _ in range(hops + 1))
            assert node.settle() == []
            return [(later - earlier) * 1000 for earlier, later in pairwise(times)]

        await bounce(1, -1)  # starts both processes
        mentions = [(await bounce(0, number))[0] for number in range(MENTIONS)]
        hops = [each for number in range(CHAINS) for each in (await bounce(HOPS, number))[1:]]
    assert node.texts(thread=root.id).count("done") == 1 + MENTIONS + CHAINS
    figures = percentile(mentions, 50), percentile(mentions, 99), percentile(hops, 50)
    return dict(zip(TARGETS, figures, strict=True))


def measure(events: int, agents: int) -> dict[str, float]:
    with (
        filled_home(events) as environment,
        NodeProcess(Path(environment["BUZZNODE_HOME"]).parent) as node,
        socket.socket(type=socket.SOCK_DGRAM) as observer,
    ):
        observer.bind(("127.0.0.1", 0))
        observer.settimeout(60)
        node.start()
        settings = {"type": "acp", "command": [*AGENT, str(observer.getsockname()[1])], "daily_turns": 10**6}
        names = ["Ping", "Pong", *(f"Idle{number}" for number in range(agents - 2))]
        ping, *_ = [node.call("agent.add", settings=settings | {"name": name})["pubkey"] for name in names]
        return trio.run(converse, node, observer, ping)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench runner", description=__doc__)
    parser.add_argument("--events", type=int, default=100_000, help="stored in the larger home")
    events = parser.parse_args().events
    small, large = measure(0, 2), measure(events, 20)
    heading("Milliseconds", "New home", "Target", "", f"{events:,} events, 20 agents", "Target", "")
    for label, target in TARGETS.items():
        limit = target * MAX_SLOWDOWN
        first, second = small[label], large[label]
        row(label, first, target, verdict(first <= target), second, limit, verdict(second <= limit))
    print(f"\nA bare ACP round trip to the same agent takes {bare_round_trip():.2f} ms at p50.")


if __name__ == "__main__":
    main()
