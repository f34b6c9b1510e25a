"""Verified import, beside two threads that check the same signatures and do nothing else."""

import argparse
import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import apsw
import psutil
from coincurve import PublicKeyXOnly
from common.report import heading, row, verdict
from relay_tools.homes import BUZZNODE, corpus, filled_home, scratch

TARGET_RATIO = 0.6
MAX_GROWTH = 1.25  # of the time for each event, from the small corpus to the large
MAX_ANONYMOUS_MB = 200
_SAMPLE = 50_000
_VERIFYING = ("Import JSON Lines", "Import the export")


class Run(NamedTuple):
    report: Any
    seconds: float
    cpu_seconds: float
    anonymous_mb: float


def bare_rate(source: Path) -> float:
    """With the keys parsed and the ids decoded beforehand."""
    with source.open("rb") as lines:
        events = list(map(json.loads, islice(lines, _SAMPLE)))
    keys = {key: PublicKeyXOnly(bytes.fromhex(key)) for key in {event["pubkey"] for event in events}}
    work = [(keys[e["pubkey"]], bytes.fromhex(e["sig"]), bytes.fromhex(e["id"])) for e in events]

    def check(part: list[tuple[PublicKeyXOnly, bytes, bytes]]) -> bool:
        return all(key.verify(signature, digest) for key, signature, digest in part)

    start = time.perf_counter()
    with ThreadPoolExecutor(2) as pool:
        require(all(pool.map(check, (work[::2], work[1::2]))), "a signature in the corpus is bad")
    return len(work) / (time.perf_counter() - start)


def run(env: dict[str, str], *arguments: object) -> Run:
    """A whole command, from its start and the unlocking of its keys to its exit."""
    start, before, peak = time.perf_counter(), sum(os.times()[2:4]), 0
    command = [*BUZZNODE, *map(str, arguments), "--json"]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        watched = psutil.Process(process.pid)
        while True:
            with suppress(psutil.NoSuchProcess):
                memory = [each.memory_info() for each in (watched, *watched.children())]
                peak = max(peak, sum(each.rss - getattr(each, "shared", 0) for each in memory))
            try:
                output, errors = process.communicate(timeout=0.2)
                break
            except subprocess.TimeoutExpired:
                continue
    require(process.returncode == 0, errors.decode())
    return Run(
        json.loads(output.splitlines()[0]),
        time.perf_counter() - start,
        sum(os.times()[2:4]) - before,
        peak / 1e6,
    )


def check_visible(env: dict[str, str], source: Path) -> None:
    """By the stored rows, not by the import's own count."""
    with source.open("rb") as lines:
        missing = {bytes.fromhex(json.loads(line)["id"]) for line in lines}
    for path in Path(env["BUZZNODE_HOME"], "communities").glob("*.db"):
        db = apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)
        missing.difference_update(row[0] for row in db.execute("SELECT id FROM events WHERE state = 0"))
        db.close()
    require(not missing, f"{len(missing):,} events are not visible")


def require(condition: object, problem: str) -> None:
    if not condition:
        raise SystemExit(problem)


def measure(events: int) -> dict[str, Run]:
    source, runs = corpus(events), {}
    with scratch() as folder:
        with filled_home(0) as env:
            runs["Import JSON Lines"] = run(env, "db", "import", source)
            check_visible(env, source)
            runs["First search, which builds the index"] = run(env, "search", "café")
            runs["Import it again"] = again = run(env, "db", "import", source)
            require(not again.report["new"], "the second import found something new")
            runs["Export"] = run(env, "db", "export", folder / "export.db", "--for", "bench")
        with filled_home(0) as env:
            runs["Import the export"] = run(env, "db", "import", folder / "export.db")
            check_visible(env, source)
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--million", action="store_true", help="also run 1,000,000 events")
    options, _ = parser.parse_known_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    bare = bare_rate(corpus(100_000))
    print(f"Two threads that only check signatures: {bare:,.0f} events/s\n")
    heading(
        "Command", "Events", "Seconds", "CPU seconds", "Events/s", "Of that rate", "Anonymous MB", "Target"
    )
    small: dict[str, Run] = {}
    for events in (100_000, 1_000_000)[: 1 + options.million]:
        runs = measure(events)
        for label, each in runs.items():
            rate, target = events / each.seconds, ""
            if label in _VERIFYING and small:
                growth = each.seconds / small[label].seconds / 10
                target = f"{growth:.2f} of linear: {verdict(growth <= MAX_GROWTH)}; "
                target += f"under {MAX_ANONYMOUS_MB} MB: {verdict(each.anonymous_mb < MAX_ANONYMOUS_MB)}"
            elif label in _VERIFYING:
                target = f"{TARGET_RATIO} of that rate: {verdict(rate / bare >= TARGET_RATIO)}"
            row(
                label,
                f"{events:,}",
                each.seconds,
                each.cpu_seconds,
                rate,
                rate / bare,
                each.anonymous_mb,
                target,
            )
        small = runs


if __name__ == "__main__":
    main()
