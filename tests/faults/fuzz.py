"""Fuzz our parsers with atheris. Copy a finding into tests/faults/findings/ to keep it as a test."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from itertools import count
from pathlib import Path
from queue import SimpleQueue

import atheris
import trio

with atheris.instrument_imports(include=["buzznode", "yaml"] if "FUZZ_TARGET" in os.environ else ["nothing"]):
    import yaml  # noqa: F401 (or these would be imported later, without coverage)

    import buzznode.web.api.db  # noqa: F401
    from tests.faults import containers, parsers  # noqa: F401
    from tests.faults.targets import TARGETS, world_in

CACHE = Path(".cache/fuzz")
CAPS = ["-timeout=10", "-rss_limit_mb=1024", "-max_len=65536"]
WEARING = (
    "signed_events",
    "history_files",
    "bundles",
    "mailbox_letters",
    "exports",
)  # these fill a community
INPUTS_TO_A_WORLD = 2000
_ODD_VALUES = [
    *(None, True, 0, -1, 0.5, 1e308, float("nan"), float("inf"), 2**31, 2**63 - 1, 2**63, 2**64, 10**400),
    *("", " ", "\0", "\ud800", "²", "٣", "-1", "9" * 30, "9" * 5000, "é" * 64, "f" * 64, "/" + "x" * 5000),
    *("$a", "$c", "$m", "$o", "$p", [], {}, [[]], [{}], [None], {"": []}, "[" * 2000, "../x", "a/", "a/b"),
]


def mutate(data, max_size, seed):
    """Changing bytes seldom leaves JSON whole, so half of the time change one value in it."""
    chance = random.Random(seed)
    with suppress(ValueError, RecursionError):
        if chance.random() < 0.5:
            places = list(_places(top := [json.loads(data)]))
            (holder, key), (other, other_key) = chance.choice(places), chance.choice(places)
            value = json.loads(json.dumps(chance.choice([other[other_key], *chance.sample(_ODD_VALUES, 3)])))
            if isinstance(holder, list) and holder is not top and chance.random() < 0.3:
                holder[key : key + 1] = chance.choice([[], [holder[key], value]])
            else:
                holder[key] = value
            return json.dumps(top[0]).encode()[:max_size]
    return atheris.Mutate(data, max_size)


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])


def keep(name, data, error):
    """One file for each line that fails, holding the shortest input that gets there."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    frames = traceback.extract_tb(error.__traceback__)
    place = [frames[0], *(frame for frame in frames if "/buzznode/" in frame.filename)][-1]
    file = CACHE / "findings" / f"{name}-{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}"
    if not file.exists():
        traceback.print_exception(error)
    if not file.exists() or len(data) < file.stat().st_size:
        file.write_bytes(data)


def fuzz(name, seconds, scratch):
    """libFuzzer wants the main thread, and ends the process itself."""
    inputs, done = SimpleQueue(), SimpleQueue()

    async def serve():
        for number in count():
            data = b""
            try:
                async with world_in(scratch / str(number)) as world:
                    for _ in range(INPUTS_TO_A_WORLD if name in WEARING else 2**62):
                        data = inputs.get()  # the node has nothing else to do meanwhile
                        try:
                            await world.feed(name, data)
                        except Exception as error:
                            keep(name, data, error)
                        finally:
                            done.put(None)
            except Exception as error:  # it took the node down
                keep(name, data, error)

    def one_input(data):
        inputs.put(data)
        done.get()

    threading.Thread(target=trio.run, args=[serve], daemon=True).start()
    (corpus := CACHE / "corpus" / name).mkdir(parents=True, exist_ok=True)
    for number, sample in enumerate(TARGETS[name][1]):
        (corpus / f"sample-{number}").write_bytes(sample)
    options = [f"-max_total_time={seconds}", f"-artifact_prefix={CACHE}/findings/{name}-", *CAPS]
    atheris.Setup([sys.argv[0], str(corpus), *options], one_input, custom_mutator=mutate)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser("scripts/faults fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    options = parser.parse_args()
    if unknown := set(options.targets) - TARGETS.keys():
        parser.error(f"there is no target {min(unknown)}")
    if name := os.environ.get("FUZZ_TARGET"):
        fuzz(name, options.seconds, Path(os.environ["FUZZ_SCRATCH"]))
    (findings := CACHE / "findings").mkdir(parents=True, exist_ok=True)
    failed = False
    for name in options.targets or TARGETS:
        for old in findings.glob(f"{name}-*"):
            old.rename(CACHE / "corpus" / name / old.name)  # found again at once, unless it is fixed
        log = CACHE / f"{name}.log"
        with tempfile.TemporaryDirectory() as scratch, log.open("wb") as output:
            command = [sys.executable, "-m", __spec__.name, "--seconds", str(options.seconds)]
            environment = os.environ | {"FUZZ_TARGET": name, "FUZZ_SCRATCH": scratch}
            status = subprocess.run(command, env=environment, stderr=output).returncode
        found = sorted(map(str, findings.glob(f"{name}-*")))
        failed |= bool(found or status)
        last = log.read_text(errors="replace").splitlines()[-1]
        print(f"{name}: {last}", *found, *[f"See {log}"] * bool(found or status), sep="\n    ", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
