"""Every feature through each interface, on a new home and on a large one, as installed from a wheel.

It reads /proc, so it needs Linux. GitHub and hosted Buzz are stand-ins on this machine. Exports and imports
are left to `scripts/bench imports`.
"""

import argparse
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil
import trio
from breadth_tools import chores, github, hosted, tour
from breadth_tools.clients import BULK, Clients, Sample
from breadth_tools.history import live_in
from common.agent import agent_environment, mcp_client
from common.processor import share_of_a_core
from common.report import heading, row, verdict
from relay_tools.homes import CACHE, filled_home, scratch

from buzznode.nostr import nip49
from buzznode.relay.websocket import connect
from tests.support.node import NodeProcess
from tests.support.relay_client import Client

ROOT = Path(__file__).parents[2]
VISITS, STARTS, IDLE_SECONDS = 3, 5, 10
TARGETS = {
    "Start to ready, ms": 500,
    "The binary's start to ready, ms": 1000,
    "Idle memory, MB": 70,
    "Idle processor, % of a core": 0.1,
    "A command, the median one, ms": 150,
    "A command, the slowest one, ms": 150,
    "A tool call, p50 of all, ms": 10,
}
Samples = dict[tuple[str, str], list[Sample]]


class Result(NamedTuple):
    figures: list[float]  # in the order of `TARGETS`
    samples: Samples
    used_mb: float  # once every feature has been loaded and used


def installed_wheel() -> Path:
    """The command, in an environment of its own, with bytecode."""
    venv = CACHE.with_name("breadth") / "venv"
    if not (venv / "bin/pip").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", venv], check=True)

    def pip(python: Path | str, *words: Path | str) -> None:
        quiet = ["-I", "-m", "pip", "--quiet", "--disable-pip-version-check"]
        subprocess.run([python, *quiet, *words, "--no-deps"], check=True, stdout=sys.stderr)

    pip(venv / "bin/python", "install", "--only-binary", ":all:", "-r", ROOT / "scripts/requirements/run.txt")
    with scratch() as folder:
        pip(sys.executable, "wheel", "--no-build-isolation", "--wheel-dir", folder, ROOT)
        pip(venv / "bin/python", "install", "--force-reinstall", *folder.glob("*.whl"))
    return venv / "bin/buzznode"


def quiet_node(folder: Path, program: Path) -> NodeProcess:
    node = NodeProcess(folder, command=[program])
    node.stderr = subprocess.DEVNULL  # the sign-in link
    return node


def start_ms(folder: Path, program: Path) -> float:
    times = []
    for _ in range(STARTS):
        with quiet_node(folder, program) as node:
            start = time.perf_counter()
            node.start()
            times.append((time.perf_counter() - start) * 1000)
    return median(times)


def scrypt_ms() -> float:
    times = []
    for _ in range(STARTS):
        start = time.perf_counter()
        nip49.encrypt(bytes(32), "made up")
        times.append((time.perf_counter() - start) * 1000)
    return median(times)


def resident_mb(node: NodeProcess) -> float:
    return psutil.Process(node.process.pid).memory_info().rss / 1e6


@contextmanager
def staged(node: NodeProcess) -> Iterator[tuple[Clients, tour.Scene]]:
    """Adds a plugin, and an agent whose session stays open."""
    (node.home / "plugins").mkdir()
    shutil.copy(Path(__file__).with_name("breadth_tools") / "plugin.py", node.home / "plugins/tally.py")
    node.call("plugin.enable", plugin="tally")
    environment = agent_environment(node)
    node.call("attention.switch", agent=tour.AGENT, on=True)
    channels = {each["name"]: each["id"] for each in node.call("channel.list")}
    busy, quiet = (
        channels.get(name) or node.call("channel.create", name=name)["id"] for name in ("room-0", "room-196")
    )
    agents = {each["name"]: each["pubkey"] for each in node.call("agent.list")}
    settings = {"name": "Agent0", "type": "acp", "command": ["false"]}
    veteran = (
        agents.get("Agent0") or node.call("agent.add", settings=settings, channels_to_join=[busy])["pubkey"]
    )
    for channel in (busy, quiet):
        node.call("channel.add", channel=channel, member=tour.AGENT)
    root = node.call("message.send", channel=busy, text="a thread")["event"]["id"]
    node.call("message.send", channel=busy, text="a reply", reply_to=root)
    with mcp_client(environment) as mcp:
        yield Clients(node, mcp), tour.Scene(0, busy, quiet, root, veteran)


async def visit(clients: Clients, scene: tour.Scene) -> None:
    for part in (*tour.PARTS, chores.packs, github.visit):
        part(clients, scene)
    url = clients.node.url.replace("http", "ws")
    async with connect(url) as link:
        socket = Client(link, url, clients.owner)
        await socket.authenticate()
        await tour.relay(clients, scene, socket)


def measure(events: int, wheel: Path, binary: Path) -> Result:
    with filled_home(events, live_in) as environment:
        folder = Path(environment["BUZZNODE_HOME"]).parent
        figures = [start_ms(folder, wheel), start_ms(folder, binary)]
        with quiet_node(folder, wheel) as node:
            github.install(node)
            node.start()
            time.sleep(1)
            share = share_of_a_core(node.process.pid, IDLE_SECONDS)
            figures += [resident_mb(node), share * 100]
            with staged(node) as (clients, scene):
                for number in range(VISITS):
                    trio.run(visit, clients, scene._replace(number=number))
                used_mb = resident_mb(node)
                chores.back_up_and_check(clients)
                trio.run(hosted.visit, clients)
    samples = clients.samples
    commands = [typical(each).ms for (interface, _), each in samples.items() if interface == "CLI"]
    tools = [one.ms for (interface, _), each in samples.items() if interface == "MCP" for one in each]
    return Result([*figures, median(commands), max(commands), median(tools)], samples, used_mb)


def typical(samples: list[Sample]) -> Sample:
    return Sample(*map(median, zip(*samples, strict=True)))


def print_targets(new: Result, large: Result, size: str, megabytes: float) -> None:
    heading("What", "New home", size, "Target", "")
    for (label, target), *figures in zip(TARGETS.items(), new.figures, large.figures, strict=True):
        row(label, *figures, target, verdict(max(figures) <= target))
    row("Memory after every call, MB", new.used_mb, large.used_mb, "", "")
    row("The binary, MB", megabytes, "", 40, verdict(megabytes <= 40))
    print(f"\nEach start is under a passphrase, and {scrypt_ms():.0f} ms of it is scrypt.")


def print_calls(new: Samples, large: Samples, size: str, most: int) -> None:
    def table(title: str, calls: list[tuple[str, str]]) -> None:
        print(f"\n{title}, in ms:\n")
        heading("Interface", "Call", size, "The event loop's part", "First use", "New home")
        for call in calls:
            row(*call, *typical(large[call]), large[call][0].ms, typical(new[call]).ms)

    ranked = sorted((call for call in large if call[0] != BULK), key=lambda call: -typical(large[call]).ms)
    # Starting Python takes longer than most calls, so commands would fill the list.
    slowest_command = next(call for call in ranked if call[0] == "CLI")
    slowest = [call for call in ranked if call[0] != "CLI" or call == slowest_command][:most]
    table(f"The slowest of {len(ranked)} calls, by the median of {VISITS}", slowest)
    table("What goes through a whole history, run once", [call for call in large if call[0] == BULK])


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench breadth", description=__doc__)
    parser.add_argument("--events", type=int, default=20_000, help="in the large home; try 1000000")
    parser.add_argument("--slowest", type=int, default=15, help="how many calls to list")
    options = parser.parse_known_args()[0]
    wheel, binary = installed_wheel(), ROOT / "dist/buzznode"
    subprocess.run([ROOT / "scripts/build"], check=True, stdout=sys.stderr)
    new, large = measure(0, wheel, binary), measure(options.events, wheel, binary)

    size = f"{options.events:,} events"
    print_targets(new, large, size, binary.stat().st_size / 1e6)
    print_calls(new.samples, large.samples, size, options.slowest)


if __name__ == "__main__":
    main()
