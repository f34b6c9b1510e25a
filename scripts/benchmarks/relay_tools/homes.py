"""A made-up chat history of any length, as a file and as a node's home. Both are cached in .cache/bench/.

It has 20 authors and 50 channels, named `bench-...`. The node's owner is in every channel.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import trio

from buzznode.cli.local_node import unlock_with
from buzznode.custody.signer import Signer
from buzznode.home import Home
from buzznode.node import Setup, open_node
from buzznode.nostr import kinds
from buzznode.nostr.event import parse_event
from buzznode.store.entry import entry_for
from buzznode.store.formats import NODE, RELAY
from buzznode.store.transaction import Transaction
from buzznode.web.services import Services

TOOLS = Path(__file__).parent
CACHE = Path(__file__).parents[3] / ".cache" / "bench" / "relay"
OWNER_KEY = sha256(b"the benchmark's owner").hexdigest()
PASSPHRASE = "made up"
BUZZNODE = [sys.executable, "-m", "buzznode"]
Fill = Callable[[Services, int], Awaitable[None]]


def tool(name: str) -> list[Any]:
    """The command for a script that needs the load generator's libraries, which this installs."""
    pins, installed, python = TOOLS / "requirements.txt", CACHE / "installed", CACHE / "venv/bin/python"
    wanted = f"{CACHE}\n{pins.read_text()}"
    if not installed.exists() or installed.read_text() != wanted:
        subprocess.run([sys.executable, "-m", "venv", "--clear", CACHE / "venv"], check=True)
        pip = [python, "-m", "pip", "--quiet", "--disable-pip-version-check", "install"]
        subprocess.run([*pip, "--only-binary", ":all:", "-r", pins], check=True, stdout=sys.stderr)
        installed.write_text(wanted)
    return [python, TOOLS / name]


@contextmanager
def scratch() -> Iterator[Path]:
    """Not in the system's temporary folder, which may be in memory, where fsync costs nothing."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=CACHE) as folder:
        yield Path(folder)


def corpus(events: int) -> Path:
    """One signed event a line: the owner's 1,050 commands that make the channels, then the chat."""
    path = CACHE / f"corpus-{events}.jsonl"
    if not path.exists():
        print(f"Signing {events:,} events, once", file=sys.stderr)
        command = [*tool("load.py"), "corpus", f"--events={events}", f"--owner-key={OWNER_KEY}"]
        with scratch() as folder:
            with (folder / path.name).open("wb") as file:
                subprocess.run(command, stdout=file, check=True)
            (folder / path.name).rename(path)
    return path


@contextmanager
def filled_home(events: int, fill: Fill | None = None) -> Iterator[dict[str, str]]:
    """The environment in which `buzznode` uses a throwaway home that holds that corpus, or none for 0.

    `fill` gives it some other history of that length.
    """
    with scratch() as folder:
        shutil.copytree(_cached_home(events, fill or load_corpus), folder / "home")
        os.sync()  # or the node's first fsync would pay for the copy
        yield os.environ | {"BUZZNODE_HOME": str(folder / "home"), "BUZZNODE_PASSPHRASE": PASSPHRASE}


def _cached_home(events: int, fill: Fill) -> Path:
    async def make(home: Home) -> None:
        setup = Setup("bench", Signer(bytes.fromhex(OWNER_KEY)))
        async with open_node(home, partial(unlock_with, passphrase=PASSPHRASE), setup) as node:
            if events:
                await fill(node, events)

    schemas = b"".join(file.read_bytes() for file in (*RELAY.schema_files, *NODE.schema_files))
    name = f"home-{events}-{fill.__name__}"
    path = CACHE / f"{name}-{sha256(schemas).hexdigest()[:12]}"
    if not path.exists():
        for stale in CACHE.glob(f"{name}-*"):
            shutil.rmtree(stale)
        with scratch() as folder:
            trio.run(make, Home(folder / "home"))
            (folder / "home").rename(path)
    return path


async def load_corpus(node: Services, events: int) -> None:
    """The chat goes straight into the log, since the pipeline would refuse it as too old."""
    community, owner = node.communities.find(), node.owner
    with corpus(events).open("rb") as lines:
        while batch := [parse_event(line) for line in islice(lines, 20_000)]:
            for command in (event for event in batch if event.kind in kinds.COMMANDS):
                for member in {*command.values("p")} - community.state.roster.keys():
                    await community.publish(owner.sign(kinds.ROSTER_ADD, [["p", member]]))
                await community.publish(owner.sign(command.kind, command.tags))
            chat = [entry_for(e, e.tag("h")) for e in batch if e.kind not in kinds.COMMANDS]
            await community.log.change(partial(Transaction.append, entries=chat))
    await community.log.index()
    await node.runner.catch_up(community)
