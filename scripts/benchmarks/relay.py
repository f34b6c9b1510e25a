"""The node's relay beside rust-nostr's, under one self-checking load. Prints a Markdown table.

The node runs as users run it: with auth, membership checks, the search index and fsync.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
from common.report import heading, row, verdict
from relay_tools.homes import BUZZNODE, CACHE, OWNER_KEY, corpus, filled_home, scratch, tool

QUERIES = {"page_500": "Page of 500", "newest_50": "Newest 50", "mentions": "Mentions", "thread": "Thread"}

#: A label, the figure's place in a report, and the ratio to reach: a ceiling if under 1, else a floor.
TARGETS = [
    ("Publish to delivery, p50 ms", "latency.p50_ms", 1 / 2),
    ("Fan-out to 50 sockets, /s", "fanout.per_s", 7),
    ("Page of 500, q/s", "page_500.parallel.per_s", 3.5),
    ("Newest 50, q/s", "newest_50.parallel.per_s", 1.6),
    ("Mentions, q/s", "mentions.parallel.per_s", 1.4),
    ("Thread, q/s", "thread.parallel.per_s", 1.2),
    ("Search, q/s", "search.parallel.per_s", 60),
    ("Ingest, events/s", "ingest.per_s", 5),
    ("Disk, bytes/event", "disk_per_event", 1 / 3),
]
MAX_SLOWDOWN = 1.5
MAX_ANONYMOUS_MB = 150

Report = dict[str, Any]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def running(command: list[Any], environment: dict[str, str] | None = None) -> Iterator[int]:
    """The process's id, once it has said that it is ready."""
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not any(line.startswith("ready") for line in process.stdout or ()):
                sys.exit(f"{command} did not start")
            yield process.pid
        finally:
            process.terminate()


def load(port: int, pid: int, events: int, *options: str) -> Report:
    command = [*tool("load.py"), "run", f"ws://127.0.0.1:{port}", f"--pid={pid}"]
    run = subprocess.run([*command, f"--events={events}", *options], stdout=subprocess.PIPE)
    if run.returncode:
        sys.exit(f"The relay failed the load's checks:\n{run.stdout.decode()}")
    report: Report = json.loads(run.stdout)
    return report


def run_node(events: int, stored: int = 0, *, preload: bool = False) -> Report:
    print(f"Running buzznode with {stored + events:,} events", file=sys.stderr)
    port, options = free_port(), [f"--stored={corpus(stored)}"] if stored else []
    with filled_home(stored) as environment:
        home = Path(environment["BUZZNODE_HOME"])
        options += [f"--preload={home / 'communities'}"] * preload
        with running([*BUZZNODE, "up", "--port", str(port), "--no-open"], environment) as pid:
            report = load(port, pid, events, f"--owner-key={OWNER_KEY}", *options)
        return saved(report, "buzznode", stored + events, home)


def run_rust_nostr(events: int) -> Report:
    print(f"Running rust-nostr with {events:,} events", file=sys.stderr)
    port = free_port()
    with scratch() as folder:
        with running([*tool("rust_nostr.py"), str(port), folder]) as pid:
            report = load(port, pid, events)
        return saved(report, "rust-nostr", events, folder)


def saved(report: Report, relay: str, events: int, folder: Path) -> Report:
    """The whole report, with CPU time and memory for each phase, is left in the cache."""
    disk = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
    report["disk_per_event"] = disk / (events + report["latency"]["count"] + report["fanout"]["count"] / 50)
    (CACHE / f"{relay}-{events}.json").write_text(json.dumps(report, indent=2))
    return report


def figure(report: Any, place: str) -> float:
    for key in place.split("."):
        report = report[key]
    return float(report)


def compare(events: int) -> None:
    node, peer = run_node(events), run_rust_nostr(events)
    heading(f"{events:,} events", "buzznode", "rust-nostr", "Ratio", "Target", "")
    for label, place, target in TARGETS:
        ours, theirs = figure(node, place), figure(peer, place)
        ratio = ours / theirs
        bound, holds = ("at most", ratio <= target) if target < 1 else ("at least", ratio >= target)
        row(label, ours, theirs, ratio, f"{bound} {target:.3g}", verdict(holds))


def scale(events: int) -> None:
    """The same load, on an empty node and on one that already holds ten times as much."""
    small, large = run_node(events, preload=True), run_node(events, stored=events * 10, preload=True)
    # Or the larger would be read from the disk, and the smaller, which was just written, from memory.
    print("Both files are in the system's cache.\n")
    heading("buzznode", f"{events:,} events", f"{events * 11:,} events", "Ratio", "Target", "")
    for shape, label in (QUERIES | {"search": "Search"}).items():
        before, after = (figure(report, f"{shape}.serial.p50_ms") for report in (small, large))
        target = 11 if shape == "search" else MAX_SLOWDOWN  # a search has that many times the matches
        holds = verdict(after <= before * target)
        row(f"{label}, p50 ms", before, after, after / before, f"at most {target}", holds)
    before, after = most_memory(small), most_memory(large)
    label, holds = "Anonymous memory, most after any phase, MB", verdict(after < MAX_ANONYMOUS_MB)
    row(label, before, after, after / before, f"under {MAX_ANONYMOUS_MB} MB", holds)


def most_memory(report: Report) -> float:
    phases = (phase for phase in report.values() if isinstance(phase, dict) and "after" in phase)
    return max(figure(phase, "after.anon_mb") for phase in phases)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench relay", description=__doc__)
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument(
        "--scale",
        action="store_true",
        help="compare the node with itself when it holds ten times as many more",
    )
    arguments = parser.parse_args()
    load_before = psutil.getloadavg()[0]
    (scale if arguments.scale else compare)(arguments.events)
    print(f"\n{os.cpu_count()} cores, shared with the client. Load average at the start: {load_before:.2f}.")


if __name__ == "__main__":
    main()
