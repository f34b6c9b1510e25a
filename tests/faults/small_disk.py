"""A small tmpfs, in a mount namespace that only the test's own processes enter."""

import errno
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.faults.scene import watched_node

_HOLD = 'mount -t tmpfs -o size=24m tmpfs "$0" && echo mounted && cat'


class SmallDisk:
    def __init__(self, mount_point, holder):
        self.mount_point = mount_point
        self.enter = ["nsenter", "--target", str(holder), "--user", "--mount", "--preserve-credentials"]
        self.from_outside = Path(f"/proc/{holder}/root{mount_point}")
        self._ballast = self.from_outside / "ballast"

    def fill(self):
        with self._ballast.open("ab", buffering=0) as file, pytest.raises(OSError) as full:
            while True:
                file.write(bytes(1 << 16))
        assert full.value.errno == errno.ENOSPC

    def free(self):
        self._ballast.unlink()

    def remount(self, mode):
        subprocess.run([*self.enter, "mount", "-o", f"remount,bind,{mode}", self.mount_point], check=True)


@contextmanager
def node_on_a_small_disk(folder):
    (mount_point := folder / "disk").mkdir()
    command = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", _HOLD, mount_point]
    try:
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    except FileNotFoundError:
        pytest.skip("needs unshare")
    with holder:
        if not holder.stdout.readline():
            pytest.skip("this system allows no mount namespace")
        disk = SmallDisk(mount_point, holder.pid)
        with watched_node(folder) as node:
            node.command[:0] = disk.enter
            node.env["BUZZNODE_HOME"], node.home = str(mount_point / "home"), disk.from_outside / "home"
            yield node, disk
