import pytest

from buzznode.harness.launcher import Launcher
from buzznode.home import Home
from tests.support.harness import McpServer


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
