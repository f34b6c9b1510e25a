"""How long an agent waits for a tool, by MCP and by the `buzz` command. Prints a Markdown table.

The node is its own process, and every write is on disk before it is answered.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from common.agent import agent_environment, mcp_client
from common.report import heading, percentile, row, verdict
from relay_tools.homes import BUZZNODE, scratch

from tests.support.node import NodeProcess

TARGET_MS = 10
HISTORY, ROUNDS = 2000, 300


def time_calls(
    label: str, target: int | None, rounds: int, call: Callable[[int], str], expected: str
) -> None:
    times = []
    for number in range(rounds):
        start = time.perf_counter()
        result = call(number)
        times.append((time.perf_counter() - start) * 1000)
        if expected not in result:
            sys.exit(f"{label} gave a wrong result: {result[:300]}")
    p50 = percentile(times, 50)
    row(
        label, p50, percentile(times, 99), f"p50 at most {target}: {verdict(p50 <= target)}" if target else ""
    )


def measure(node: NodeProcess) -> None:
    environment = agent_environment(node)
    with mcp_client(environment) as client:

        def tool(name: str, **arguments: object) -> str:
            succeeded, text = client.call(name, arguments)
            if not succeeded:
                sys.exit(f"{name} was refused: {text}")
            return text

        def command(number: int) -> str:
            words = ["buzz", "send", "--text", f"by command {number}"]
            return subprocess.check_output(words, env=environment, text=True)

        ids = [
            tool("send", text=f"message {n} on topic{n % 100} " + "word " * 30).split()[1]
            for n in range(HISTORY)
        ]
        heading("Call", "p50 ms", "p99 ms", "Target")
        calls: list[tuple[str, Callable[[int], str], str]] = [
            ("`read`, 30 messages", lambda n: tool("read"), ids[-1]),
            ("`read`, a search with 20 hits", lambda n: tool("read", q="topic99"), ids[-1]),
            ("`send`", lambda n: tool("send", text=f"reply {n}"), "sent "),
            ("`react`", lambda n: tool("react", id=ids[n], emoji="👍"), "reacted"),
            ("`mem_set`", lambda n: tool("mem_set", slug=f"n{n}", text=f"fact {n}"), "saved"),
            ("`mem_get`", lambda n: tool("mem_get", slug="n1"), "fact 1"),
            ("`channel_list`", lambda n: tool("channel_list"), "general"),
        ]
        for label, call, expected in calls:
            time_calls(label, TARGET_MS, ROUNDS, call, expected)
        time_calls("`buzz send` in a shell", None, ROUNDS // 5, command, "sent ")
    expected = 2 + HISTORY + ROUNDS + ROUNDS // 5
    if (stored := len(node.texts())) != expected:
        sys.exit(f"{expected} messages were sent, and {stored} are stored")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, help="measure this build, such as dist/buzznode")
    binary = parser.parse_known_args()[0].binary
    command = [str(binary.absolute())] if binary else BUZZNODE
    with scratch() as folder, NodeProcess(folder, command=command) as node:
        measure(node.start())


if __name__ == "__main__":
    main()
