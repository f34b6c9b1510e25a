"""How long two running nodes take to agree, each in its own process, with the same large history.

Each figure is one `sync --once` on a paused link: connecting, both proofs, NIP-77, the transfer, checking
signatures and the commits at both ends. The time is taken at the node's port, without starting a command.
"""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import apsw
import psutil
from relay_tools.homes import BUZZNODE, filled_home

from buzznode.home import Home
from buzznode.nostr import kinds

DIFFERENCE = 100


class Node:
    def __init__(self, home: Home, process: subprocess.Popen[bytes]) -> None:
        self.home, self.address, self.process = home, home.address(), psutil.Process(process.pid)

    def call(self, operation: str, **arguments: Any) -> Any:
        connection = HTTPConnection("127.0.0.1", self.address.port)
        headers = {"Authorization": f"Bearer {self.address.token}", "Content-Type": "application/json"}
        connection.request("POST", f"/api/{operation}", json.dumps(arguments), headers)
        reply = json.loads(connection.getresponse().read())
        connection.close()
        assert "result" in reply, reply
        return reply["result"]

    def shown(self, community: str) -> set[bytes]:
        db = apsw.Connection(str(self.home.communities / f"{community}.db"), flags=apsw.SQLITE_OPEN_READONLY)
        sql = f"SELECT id FROM events WHERE state = 0 AND kind NOT IN {tuple(kinds.LOCAL_ONLY)}"
        return {row[0] for row in db.execute(sql)}


@contextmanager
def running(events: int) -> Iterator[Node]:
    with filled_home(events) as env:
        command = [*BUZZNODE, "up", "--no-open", "--port", "0"]
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            try:
                assert process.stdout.readline().startswith(b"ready")
                yield Node(Home(Path(env["BUZZNODE_HOME"])), process)
            finally:
                process.terminate()


def timed_sync(node: Node) -> tuple[float, dict[str, Any]]:
    began = time.perf_counter()
    (peer,) = node.call("sync.once", peer="1")
    seconds = time.perf_counter() - began
    assert peer["in_step"] and not peer["backlog"] and not peer["detail"], peer
    return seconds, peer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=9)
    options, _ = parser.parse_known_args()
    with running(options.events) as host, running(0) as guest:
        community = host.call("node.status")["community_id"]
        link = host.call("peer.invite")["link"]
        guest.call("peer.add", url=link)
        guest.call("peer.pause")
        guest.call("community.use", name=community)
        first, _ = timed_sync(guest)
        count = len(host.shown(community))
        assert count >= options.events and guest.shown(community) == host.shown(community)
        indexing, _ = timed_sync(guest)
        equal = [timed_sync(guest)[0] for _ in range(options.runs)]
        apart = []
        for run in range(options.runs):
            for number in range(DIFFERENCE):
                (host, guest)[number % 2].call("message.send", channel="general", text=f"{run}.{number}")
            seconds, peer = timed_sync(guest)
            assert peer["sent"] + peer["received"] == DIFFERENCE, peer
            apart.append(seconds)
        assert guest.shown(community) == host.shown(community)
        uses = [node.process.memory_info() for node in (host, guest)]
        memory = max(use.rss - getattr(use, "shared", 0) for use in uses) / 1e6
    print(f"| Two nodes with {count:,} events | Median | Best | Target |\n|---|---|---|---|")
    for name, times, target in ((f"{DIFFERENCE} events apart", apart, 200), ("Equal", equal, 20)):
        print(
            f"| {name} | {statistics.median(times) * 1e3:.1f} ms | {min(times) * 1e3:.1f} ms | {target} ms |"
        )
    print(f"| Equal, when one must first list its ids | {indexing * 1e3:.0f} ms | | |")
    print(f"| A newcomer's first sync | {first:.1f} s, {count / first:,.0f} events/s | | |")
    print(f"| The larger node's anonymous memory afterwards | {memory:.0f} MB | | |")


if __name__ == "__main__":
    main()
