"""The node's relay beside rust-nostr's, under one self-checking load. Prints a Markdown table.

The node runs as users run it: with auth, membership checks, the search index and fsync.
"""

import argparse
import json
import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

TOOLS = Path(__file__).parent / "relay_tools"
CACHE = Path(__file__).parents[2] / ".cache" / "bench" / "relay"
TOOLS_PYTHON = CACHE / "venv" / "bin" / "python"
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


def install_tools() -> None:
    pins, installed = TOOLS / "requirements.txt", CACHE / "installed"
    wanted = f"{CACHE}\n{pins.read_text()}"
    if not installed.exists() or installed.read_text() != wanted:
        subprocess.run([sys.executable, "-m", "venv", "--clear", CACHE / "venv"], check=True)
        pip = [TOOLS_PYTHON, "-m", "pip", "--quiet", "--disable-pip-version-check", "install"]
        subprocess.run([*pip, "--only-binary", ":all:", "-r", pins], check=True, stdout=sys.stderr)
        installed.write_text(wanted)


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
    command = [TOOLS_PYTHON, TOOLS / "load.py", "run", f"ws://127.0.0.1:{port}", f"--pid={pid}"]
    run = subprocess.run([*command, f"--events={events}", "--timeout=3600", *options], stdout=subprocess.PIPE)
    if run.returncode:
        sys.exit(f"The relay failed the load's checks:\n{run.stdout.decode()}")
    report: Report = json.loads(run.stdout)
    return report


def run_node(folder: Path, events: int) -> Report:
    key, port = secrets.token_hex(32), free_port()
    (folder / "key").write_text(key)
    environment = os.environ | {"BUZZNODE_HOME": str(folder / "home"), "BUZZNODE_PASSPHRASE": key}
    buzznode = [sys.executable, "-m", "buzznode"]
    init = [*buzznode, "init", "--name", "bench", "--key-file", str(folder / "key")]
    subprocess.run(init, env=environment, check=True, stdout=subprocess.DEVNULL)
    with running([*buzznode, "up", "--port", str(port), "--no-open"], environment) as pid:
        return load(port, pid, events, f"--owner-key={key}")


def run_rust_nostr(folder: Path, events: int) -> Report:
    port = free_port()
    with running([TOOLS_PYTHON, TOOLS / "rust_nostr.py", str(port), folder]) as pid:
        return load(port, pid, events)


def measure(relay: str, events: int) -> Report:
    print(f"Running {relay} with {events:,} events", file=sys.stderr)
    # Not the system's temporary folder, which may be in memory, where fsync costs nothing.
    with TemporaryDirectory(dir=CACHE) as folder:
        report = (run_node if relay == "buzznode" else run_rust_nostr)(Path(folder), events)
        disk = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
    report["disk_per_event"] = disk / (events + report["latency"]["count"] + report["fanout"]["count"] / 50)
    (CACHE / f"{relay}-{events}.json").write_text(json.dumps(report, indent=2))
    return report


def figure(report: Any, place: str) -> float:
    for key in place.split("."):
        report = report[key]
    return float(report)


def row(*cells: object) -> None:
    texts = (f"{c:,.{0 if c >= 100 else 2}f}" if isinstance(c, float) else str(c) for c in cells)
    print("|", " | ".join(texts), "|")


def heading(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def verdict(holds: bool) -> str:
    return "met" if holds else "missed"


def compare(events: int) -> None:
    node, peer = measure("buzznode", events), measure("rust-nostr", events)
    heading(f"{events:,} events", "buzznode", "rust-nostr", "Ratio", "Target", "")
    for label, place, target in TARGETS:
        ours, theirs = figure(node, place), figure(peer, place)
        ratio = ours / theirs
        bound, holds = ("at most", ratio <= target) if target < 1 else ("at least", ratio >= target)
        row(label, ours, theirs, ratio, f"{bound} {target:.3g}", verdict(holds))


def scale(events: int) -> None:
    small, large = measure("buzznode", events), measure("buzznode", events * 10)
    heading("buzznode", f"{events:,} events", f"{events * 10:,} events", "Ratio", "Target", "")
    for shape, label in (QUERIES | {"search": "Search"}).items():
        before, after = (figure(report, f"{shape}.serial.p50_ms") for report in (small, large))
        target = 10 if shape == "search" else MAX_SLOWDOWN  # a search has ten times the matches
        row(
            f"{label}, p50 ms",
            before,
            after,
            after / before,
            f"at most {target}",
            verdict(after <= before * target),
        )
    before, after = (
        max(
            phase["after"]["anon_mb"]
            for phase in report.values()
            if isinstance(phase, dict) and "after" in phase
        )
        for report in (small, large)
    )
    memory = "Anonymous memory, most after any phase, MB"
    row(
        memory,
        before,
        after,
        after / before,
        f"under {MAX_ANONYMOUS_MB} MB",
        verdict(after < MAX_ANONYMOUS_MB),
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench relay", description=__doc__)
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument(
        "--scale", action="store_true", help="compare the node with itself at ten times as many"
    )
    arguments = parser.parse_args()
    install_tools()
    load_before = psutil.getloadavg()[0]
    (scale if arguments.scale else compare)(arguments.events)
    print(f"\n{os.cpu_count()} cores, shared with the client. Load average at the start: {load_before:.2f}.")


if __name__ == "__main__":
    main()
