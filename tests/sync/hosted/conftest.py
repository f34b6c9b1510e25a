import time

import pytest
import trio

from buzznode.sync.hosted import bridge
from tests.support.hosted_buzz import hosted_buzz
from tests.sync.hosted.scene import Scene


@pytest.fixture
def later(monkeypatch):
    """Moves the wall clock of the node and the relay alike. Waiting out a rate limit does so too."""
    ahead, real = [0.0], time.time_ns

    def move(seconds):
        ahead[0] += seconds

    async def pause(seconds):
        move(seconds)
        await trio.lowlevel.checkpoint()

    monkeypatch.setattr(time, "time_ns", lambda: real() + int(ahead[0] * 1e9))
    monkeypatch.setattr(time, "time", lambda: time.time_ns() / 1e9)
    monkeypatch.setattr(bridge, "pause", pause)
    return move


@pytest.fixture
async def buzz(later):
    async with hosted_buzz() as relay:
        yield relay


@pytest.fixture
async def scene(buzz, tmp_path):
    return Scene(buzz, tmp_path)
