"""A node process whose disk is really full, or really read-only."""

import re
import shutil
import subprocess
import time

import pytest

from tests.faults.scene import watched_node
from tests.faults.small_disk import node_on_a_small_disk
from tests.support.node import PATIENCE_SECONDS, on_request, reply


@pytest.fixture
def small(tmp_path):
    with node_on_a_small_disk(tmp_path) as (node, disk):
        yield node, disk


def refusal(node, *arguments):
    (line,) = node.run(*arguments, status=1).stderr.splitlines()
    return line


def eventually(look):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not look():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.slow
def test_a_running_node_refuses_writes_by_name_and_goes_on_once_there_is_space(small, tmp_path):
    node, disk = small
    node.start()
    gate = tmp_path / "gate"
    node.add_agent("Echo", on_request(r"number (\d)", {"wait_for": str(gate)}, reply(r"answer \1")))
    first = node.call("message.send", channel="general", text="@Echo number 1")["event"]["id"]
    eventually(
        lambda: (tmp_path / "Echo.record").exists() and "prompt" in (tmp_path / "Echo.record").read_text()
    )
    (tmp_path / "notes.txt").write_text("notes")

    disk.fill()
    gate.touch()  # its answer meets the full disk
    (waiting,) = node.settle()

    assert "is full: free some space" in waiting["reason"]
    assert "is full: free some space" in node.run("status").stdout
    assert "is full: free some space" in refusal(node, "send", "general", "lost")
    assert "is full: free some space" in refusal(
        node, "send", "general", "x", "--file", tmp_path / "notes.txt"
    )
    assert "is full: free some space" in refusal(node, "db", "backup", tmp_path / "backup")
    assert node.texts() == ["@Echo number 1"]

    disk.free()
    eventually(lambda: node.settle() == [])

    assert node.texts(thread=first) == ["@Echo number 1", "answer 1"]
    assert "is full" not in node.run("status").stdout
    node.call("audit.check")


def test_a_stopped_node_names_a_full_or_read_only_disk_and_loses_nothing(small):
    node, disk = small
    node.start().call("message.send", channel="general", text="kept")
    node.stop()

    disk.fill()
    assert "is full: free some space" in refusal(node, "up", "--no-open", "--port", 0)
    disk.free()
    disk.remount("ro")
    assert "is read-only: make it writable" in refusal(node, "up", "--no-open", "--port", 0)
    disk.remount("rw")

    assert node.start().texts() == ["kept"]


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["**/*", "node.db", "communities/*.db"])
def test_what_its_user_may_not_write_is_named_and_works_again_once_they_may(tmp_path, pattern):
    unprivileged = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]  # root may write anything
    if not shutil.which("unshare") or subprocess.run([*unprivileged, "true"], capture_output=True).returncode:
        pytest.skip("this system allows no user namespace")
    with watched_node(tmp_path) as node:
        node.command[:0] = unprivileged
        node.run("init", "--name", "Ada")
        modes = {path: path.stat().st_mode for path in node.home.glob(pattern)}
        for path, mode in modes.items():
            path.chmod(mode & 0o555)

        assert re.search(
            "yours and writable|your right to write", refusal(node, "send", "general", "refused")
        )

        for path, mode in modes.items():
            path.chmod(mode)
        node.run("send", "general", "taken")
