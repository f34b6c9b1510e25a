"""Many sockets and a light mixed load for a long time. What the node holds must not grow."""

import argparse
import random
import resource
import sys
import tempfile
from pathlib import Path
from statistics import median

import psutil
import trio

from buzznode.nostr import kinds
from buzznode.tasks import background
from tests.faults.scene import call, scene_in

SAMPLES = 40
SOCKET_SECONDS = 240  # on average, before its client comes back on a new one
#: From the second quarter's median to the last's. Memory rises and falls: cycles gather, and freed blocks
#: stay in the heap, until the collector's next round, which under this load takes 10 to 15 minutes.
ALLOWED_GROWTH = {"memory, MB": 4, "file descriptors": 10, "threads": 3, "child processes": 1}


async def fill_caches(scene):
    """Both databases' page caches, the recent events and the idle agents. All bounded, but slow to fill."""

    async def publish():
        async with scene.socket() as client:
            for _ in range(800):
                await scene.publish(client, " hive" * 300)

    async with trio.open_nursery() as nursery:
        for _ in range(8):
            nursery.start_soon(publish)
    for _ in range(150):
        await scene.mention("think", " hive" * 12_000)
        await call(scene.ada, "wake.settle")


async def run(scene, seconds, sockets):
    chance, process, samples = random.Random(1), psutil.Process(scene.ada.process.pid), []
    wanted = {"kinds": [kinds.MESSAGE], "#h": [scene.channels["alerts"]], "limit": 5}

    async def listen(task_status):
        while True:
            async with scene.socket() as client:
                assert isinstance(await client.subscribe("live", wanted), list)
                task_status.started()
                task_status = trio.TASK_STATUS_IGNORED
                scene.done["sockets opened"] += 1
                with trio.move_on_after(chance.uniform(0, 2 * SOCKET_SECONDS)):
                    while await client.expect("EVENT", "live"):
                        scene.done["live deliveries"] += 1

    async def every(pause, action):
        while await trio.sleep(pause) is None:
            with trio.CancelScope(shield=True):
                await action()

    async def on_a_socket(pause, action):
        async with scene.socket() as client:
            await every(pause, lambda: action(client))

    await fill_caches(scene)
    async with background() as nursery:
        for _ in range(sockets):
            await nursery.start(listen)
        nursery.start_soon(on_a_socket, 0.5, scene.publish)
        nursery.start_soon(on_a_socket, 5, scene.alert)
        nursery.start_soon(every, 3, lambda: scene.mention(chance.choice(["work", "think"])))
        nursery.start_soon(every, 2, scene.write_at_bos)
        nursery.start_soon(every, 30, scene.sync)
        nursery.start_soon(every, 30, lambda: scene.import_file(20))
        for _ in range(SAMPLES):
            await trio.sleep(seconds / SAMPLES)
            memory, children = process.memory_info().rss / 2**20, process.children(recursive=True)
            samples.append((memory, process.num_fds(), process.num_threads(), len(children)))
    await scene.finish()
    return samples


def report(samples):
    """Print the table, and return what grew."""
    print("| Median in each quarter | 1 | 2 | 3 | 4 | Allowed, from 2 to 4 |\n|---|---|---|---|---|---|")
    grown, size = [], len(samples) // 4
    for (name, allowed), values in zip(ALLOWED_GROWTH.items(), zip(*samples, strict=True), strict=True):
        quarters = [median(values[start : start + size]) for start in range(0, len(values), size)]
        print(f"| {name} | {' | '.join(f'{value:.1f}' for value in quarters)} | +{allowed} |")
        grown += [name] * (quarters[3] - quarters[1] > allowed)
    return grown


def main():
    parser = argparse.ArgumentParser("scripts/faults soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--sockets", type=int, default=500)
    options = parser.parse_args()
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, options.sockets + 1024), hard))
    with tempfile.TemporaryDirectory(prefix="buzznode-soak-") as folder, scene_in(Path(folder)) as scene:
        samples = trio.run(run, scene, options.minutes * 60, options.sockets)
    print(", ".join(f"{what}: {times}" for what, times in scene.done.items()), end="\n\n")
    if grown := report(samples):
        sys.exit(f"Grew: {', '.join(grown)}.")


if __name__ == "__main__":
    main()
