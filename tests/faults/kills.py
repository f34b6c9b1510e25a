"""SIGKILLs at random points under mixed load. The seed fixes the load and the victims, not the scheduler."""

import argparse
import random
import shutil
import subprocess
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import trio

from tests.faults.scene import CUT_OFF, scene_in

LONGEST_ROUND_SECONDS = 0.6
IMPORTED_EVENTS = 40


async def run(scene, kills, seed, progress=lambda number: None):
    chance = random.Random(seed)
    for number in range(1, kills + 1):
        victim = scene.ada if chance.random() < 0.8 else scene.bo
        await _kill_under_load(scene, victim, random.Random(chance.random()))
        began = time.monotonic()
        scene.start(victim)
        start_seconds = time.monotonic() - began
        if chance.random() < 0.1:
            _kill_while_starting(victim, chance.uniform(0.5, 1) * start_seconds)
            scene.done["further kills, around a start"] += 2
            scene.start(victim)
        scene.check(victim)
        progress(number)
    await scene.finish()


async def _kill_under_load(scene, victim, chance):
    killed = False

    async def repeat(action, pause, chance):
        try:
            async with scene.socket() if action in (scene.publish, scene.alert) else nullcontext() as client:
                while await trio.sleep(chance.uniform(0, 2 * pause)) is None and not killed:
                    await (action(client) if client else action())
        except* CUT_OFF:
            if not killed:  # a failure before the kill is a real one
                raise

    verb, seconds = chance.choice(["work", "think"]), chance.uniform(0, LONGEST_ROUND_SECONDS)
    load = [
        (scene.publish, 0.01),
        (scene.alert, 0.1),
        (lambda: scene.mention(verb), 0.1),
        (scene.write_at_bos, 0.05),
        (scene.sync, 0.15),
        (lambda: scene.import_file(IMPORTED_EVENTS), 0.2),
    ]
    async with trio.open_nursery() as nursery:
        for action, pause in load:
            nursery.start_soon(repeat, action, pause, random.Random(chance.random()))
        await trio.sleep(seconds)
        killed = True
        victim.stop(kill=True)


def _kill_while_starting(node, seconds):
    """Once as it has just become ready, and once while it recovers from that."""
    node.stop(kill=True)
    command = [*node.command, "up", "--no-open", "--port", "0"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": node.stderr}
    with subprocess.Popen(command, env=node.env, cwd=node.folder, **quiet) as process:
        time.sleep(seconds)
        process.kill()


def main():
    parser = argparse.ArgumentParser("scripts/faults", description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    folder, began = Path(tempfile.mkdtemp(prefix="buzznode-kills-")), time.monotonic()
    print(f"Seed {options.seed}. If it fails, the homes stay in {folder}.", flush=True)

    def progress(number):
        if number % 20 == 0:
            print(f"{number} kills, {time.monotonic() - began:.0f} s", flush=True)

    with scene_in(folder) as scene:
        trio.run(run, scene, options.kills, options.seed, progress)
    shutil.rmtree(folder)
    print(", ".join(f"{what}: {times}" for what, times in scene.done.items()))
    print(f"Passed {options.kills} kills in {time.monotonic() - began:.0f} s.")


if __name__ == "__main__":
    main()
