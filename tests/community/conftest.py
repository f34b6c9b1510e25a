import time

import pytest


class Clock:
    def __init__(self):
        self.now = 1_800_000_000

    def advance(self, seconds=1):
        self.now += seconds


@pytest.fixture
def wall_clock(monkeypatch):
    """`time.time()`, standing still until it is advanced."""
    clock = Clock()
    monkeypatch.setattr(time, "time", lambda: clock.now)
    return clock
