import subprocess
import sys

import msgspec
import pytest
import trio

from buzznode.harness import process_tree
from buzznode.harness.contract import AgentError
from buzznode.harness.environment import child_environment, internal_command, self_command
from buzznode.harness.process_tree import Identity, Tree
from buzznode.harness.supervisor import CannotStart
from tests.support.harness import Notes, running

NODE = """
import sys, pathlib, msgspec, trio
from buzznode.harness.contract import SessionSpec
from buzznode.harness.launcher import Launcher
from buzznode.home import Home

class Deaf:
    def on_update(self, update): pass

async def main(home, *command):
    home = pathlib.Path(home)
    spec = SessionSpec(
        type="acp", cwd=home.parent, state_dir=home / "s", command=command,
        system_prompt="", mcp_url="", mcp_token="",
    )
    async with Launcher(Home(home)).open(spec, Deaf()) as session:
        print((await session.prompt("brood(); receive = hang")).text, flush=True)
        await trio.sleep_forever()

trio.run(main, *sys.argv[1:])
"""


def alive(text):
    return [running(int(pid)) for pid in text.split()]


@pytest.fixture
def bystander():
    with subprocess.Popen(
        [sys.executable, "-S", "-c", "input()"], stdin=subprocess.PIPE, start_new_session=True
    ) as process:
        yield process
        process.kill()


@pytest.mark.parametrize("cancelled", [False, True])
async def test_leaving_the_block_ends_the_whole_tree(launcher, odd, home, bystander, cancelled):
    with trio.CancelScope() as scope:
        async with launcher.open(odd(), Notes()) as session:
            pids = (await session.prompt("brood()")).text
            assert alive(pids) == [True] * 4
            if cancelled:
                scope.cancel()
                await trio.sleep_forever()
    assert scope.cancelled_caught == cancelled
    assert alive(pids) == [False] * 4
    assert running(bystander.pid)
    assert list((home.path / "processes").iterdir()) == []


async def test_a_crash_is_noticed_though_descendants_hold_the_pipes(launcher, odd, monkeypatch):
    monkeypatch.setattr(process_tree, "TERMINATE_SECONDS", 0.05)
    notes = Notes()
    async with launcher.open(odd(), notes) as session:
        with pytest.raises(AgentError, match="status 7"):
            await session.prompt("sleeper('signal.signal(15, signal.SIG_IGN)', env={}); os._exit(7)")
        assert alive(notes.said) == [False]


async def test_reap_ends_what_a_killed_node_left_and_spares_a_living_one(launcher, odd, home, bystander):
    command = [sys.executable, "-c", NODE, home.path, *odd().command]
    node = await trio.lowlevel.open_process(command, stdout=subprocess.PIPE)
    try:
        async with node.stdout:
            pids = (await node.stdout.receive_some()).decode()
        await launcher.supervisor.reap()
    finally:
        node.kill()
        await node.wait()
    assert alive(pids) == [True] * 4
    await launcher.supervisor.reap()
    assert alive(pids) == [False] * 4
    assert running(bystander.pid)
    assert list((home.path / "processes").iterdir()) == []


async def test_reap_spares_a_process_that_inherited_an_id(launcher, home, bystander):
    earlier = Identity(bystander.pid, Identity.of(bystander.pid).started - 1)
    records = home.path / "processes"
    records.mkdir(parents=True)
    (records / "BUZZ_TREE_OLD").write_bytes(msgspec.json.encode(Tree("BUZZ_TREE_OLD", earlier, earlier)))
    (records / "BUZZ_TREE_TORN").write_text('{"mark": ')
    await launcher.supervisor.reap()
    assert running(bystander.pid)
    assert list(records.iterdir()) == []


async def test_any_command_can_be_supervised_and_sees_no_secret(launcher, home, monkeypatch):
    for name in ("BUZZNODE_PASSPHRASE", "BUZZ_PRIVATE_KEY", "CLAUDECODE", "_PYI_ARCHIVE_FILE"):
        monkeypatch.setenv(name, "withheld")
    monkeypatch.setenv("EDITOR", "passed-on")
    code = "import os, sys; print(*os.environ.values()); sys.exit(4)"
    status, output = await launcher.supervisor.run([sys.executable, "-S", "-c", code])
    assert (status, "passed-on" in output, "withheld" in output) == (4, True, False)
    with pytest.raises(CannotStart, match="no-such-program"):
        await launcher.supervisor.run(["no-such-program"])
    assert list((home.path / "processes").iterdir()) == []


def test_the_node_is_never_reached_through_a_proxy(monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://proxy.example")
    monkeypatch.setenv("no_proxy", ".example")
    assert child_environment()["NO_PROXY"] == ".example,127.0.0.1"


def test_a_frozen_node_restores_the_library_path_and_runs_itself(monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setenv("LD_LIBRARY_PATH", "/unpacked")
    monkeypatch.setenv("LD_LIBRARY_PATH_ORIG", "/usual")
    assert child_environment()["LD_LIBRARY_PATH"] == "/usual"
    monkeypatch.delenv("LD_LIBRARY_PATH_ORIG")
    assert "LD_LIBRARY_PATH" not in child_environment()
    assert self_command() == [sys.executable]
    assert internal_command("local") == [sys.executable, "internal", "local"]
