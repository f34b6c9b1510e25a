"""The fuzzer's samples, and each input with which it has found a fault."""

from pathlib import Path

import pytest

from tests.faults import containers, parsers  # noqa: F401
from tests.faults.targets import TARGETS, world_in

FINDINGS = Path(__file__).with_name("findings")
SLOW = ("backups", "damaged_communities")


@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.slow] * (n in SLOW)) for n in TARGETS])
async def test_nothing_but_a_refusal_comes_out(tmp_path, name):
    findings = [file.read_bytes() for file in sorted(FINDINGS.glob(f"{name}-*"))]
    async with world_in(tmp_path) as world:
        for data in (*findings, *TARGETS[name][1]):
            await world.feed(name, data)
