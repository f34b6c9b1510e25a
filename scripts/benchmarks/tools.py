"""How long an agent waits for a tool, by MCP and by the `buzz` command. Prints a Markdown table.

The node is its own process, and every write is on disk before it is answered.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from buzznode.harness.agent_side.mcp import McpClient
from tests.support.node import NodeProcess, on_request, reply

TARGET_MS = 10
HISTORY = 2000
CACHE = Path(__file__).parents[2] / ".cache" / "bench"  # the system's temporary folder may not fsync
VARIABLES = ("PATH", "BUZZ_MCP_URL", "BUZZ_GRANT")


def agent_environment(node: NodeProcess) -> dict[str, str]:
    """That of a real session, which stays open after its turn."""
    saved = node.folder / "environment"
    line = "".join(f'printenv {name} >>"$0";' for name in VARIABLES)
    save = {"run": ["sh", "-c", line, str(saved)]}
    node.add_agent("Quill", on_request("begin", save, reply()), options=["--permissions", "trusted"])
    node.call("message.send", channel="general", text="@Quill begin", wait=True)
    return dict(zip(VARIABLES, saved.read_text().splitlines(), strict=True))


def row(label: str, target: int | None, rounds: int, call: Callable[[int], str], expected: str) -> None:
    times = []
    for number in range(rounds):
        start = time.perf_counter()
        result = call(number)
        times.append((time.perf_counter() - start) * 1000)
        if expected not in result:
            sys.exit(f"{label} gave a wrong result: {result[:300]}")
    p50, p99 = statistics.median(times), statistics.quantiles(times, n=100, method="inclusive")[98]
    verdict = "" if target is None else f"p50 at most {target}: {'met' if p50 <= target else 'missed'}"
    print(f"| {label} | {p50:.2f} | {p99:.2f} | {verdict} |", flush=True)


def measure(node: NodeProcess, rounds: int) -> None:
    environment = agent_environment(node)
    headers = {"Authorization": f"Bearer {environment['BUZZ_GRANT']}"}
    with closing(McpClient(environment["BUZZ_MCP_URL"], headers)) as client:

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
        print("| Call | p50 ms | p99 ms | Target |\n|---|---:|---:|---|")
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
            row(label, TARGET_MS, rounds, call, expected)
        row("`buzz send` in a shell", None, rounds // 5, command, "sent ")
    expected = 2 + HISTORY + rounds + rounds // 5
    if (stored := len(node.texts())) != expected:
        sys.exit(f"{expected} messages were sent, and {stored} are stored")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, help="measure this build, such as dist/buzznode")
    binary = parser.parse_known_args()[0].binary
    command = [str(binary.absolute())] if binary else [sys.executable, "-m", "buzznode"]
    CACHE.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=CACHE) as folder, NodeProcess(Path(folder), command=command) as node:
        measure(node.start(), rounds=300)


if __name__ == "__main__":
    main()
