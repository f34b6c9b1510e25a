"""Published test vectors, which live beside the checkout and not in it."""

import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "spec" / "vectors"


def read(name):
    """A vector file's text. Skips the calling test when the folder is absent."""
    if not FOLDER.is_dir():
        pytest.skip("the test vectors are not in ../shared/spec/vectors")
    return (FOLDER / name).read_text(encoding="utf-8")


def load(name):
    return json.loads(read(name))


def event_cases():
    """The lines of events.jsonl, by name."""
    # Not splitlines(): one event holds a raw U+2028.
    return {case["name"]: case for case in map(json.loads, read("events.jsonl").strip().split("\n"))}
