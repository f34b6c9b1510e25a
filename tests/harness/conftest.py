import pytest
import trio.testing

from buzznode.harness.launcher import Launcher
from buzznode.home import Home
from tests.support.harness import McpServer, odd_agent, session_spec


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
    def spec(at_start="", kind="acp", **fields):
        return session_spec(tmp_path, kind, command=odd_agent(at_start), **fields)

    return spec


@pytest.fixture
def clock():
    """Stands still unless the test moves it, so that no deadline passes on a busy machine."""
    return trio.testing.MockClock()
