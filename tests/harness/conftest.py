import sys
from pathlib import Path

import pytest
import trio.testing

from buzznode.harness.launcher import Launcher
from buzznode.home import Home
from tests.support.harness import McpServer, session_spec


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    """A scratch user whose PATH is one empty folder, so that no agent on this machine can be found."""
    folder = tmp_path / "user"
    (folder / "bin").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("PATH", str(folder / "bin"))
    monkeypatch.delenv("SHELL", raising=False)
    return folder


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home")


@pytest.fixture
def launcher(home):
    return Launcher(home)


@pytest.fixture
def mcp():
    with McpServer() as server:
        yield server


@pytest.fixture
def odd(tmp_path):
    """Makes the spec of an agent that runs `at_start`, and then each prompt, as Python."""

    def spec(at_start="", kind="acp", **fields):
        command = (sys.executable, "-S", str(Path(__file__).with_name("odd_agent.py")), at_start)
        return session_spec(tmp_path, kind, command=command, **fields)

    return spec


@pytest.fixture
def clock():
    """Stands still unless the test moves it, so that no deadline passes on a busy machine."""
    return trio.testing.MockClock()
