"""Finding and ending everything that one child started, wherever it has moved since.

A process group is not enough: agents put their shell commands in new groups and sessions, and a
daemon loses its parent too. So each child carries a random mark in its environment, which its
descendants inherit. A tree is the marked processes, their descendants and whatever shares a session
with any of them. A child begins in a session of its own, so no stranger can be in one of those.

Everything here blocks, and belongs in a thread.
"""

import os
import sys
import time
from collections.abc import Collection
from contextlib import suppress

import msgspec
import psutil

TERMINATE_SECONDS = 2.0
KILL_SECONDS = 5.0
CLOCK_SLACK_SECONDS = 3600  # start times shift when the clock is set


class Identity(msgspec.Struct, frozen=True):
    """A process, told by its start time from a later one with the same id."""

    pid: int
    started: float

    @classmethod
    def of(cls, pid: int) -> "Identity | None":
        try:
            return cls(pid, psutil.Process(pid).create_time())
        except psutil.Error:
            return None

    def running(self) -> psutil.Process | None:
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if process.create_time() == self.started and _alive(process):
                return process
        return None


class Tree(msgspec.Struct):
    mark: str  # the name of an environment variable, so that nested trees keep every mark
    owner: Identity
    root: Identity | None = None

    def members(
        self, known: Collection[psutil.Process] = (), session: int | None = None
    ) -> set[psutil.Process]:
        """The living members, given some that were seen before and a session known to be the tree's."""
        us = psutil.Process()
        spared = {us, *us.parents()}  # an agent may have started this very node
        relations: dict[psutil.Process, tuple[int, int | None]] = {}
        found = {process for process in known if _alive(process)}
        if self.root and (root := self.root.running()):
            found.add(root)
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                recent = process.create_time() >= self.owner.started - CLOCK_SLACK_SECONDS
                if recent and process not in spared and _alive(process):
                    relations[process] = process.ppid(), _session(pid)
                    if self.mark in process.environ():
                        found.add(process)
        found -= spared
        while True:
            parents = {process.pid for process in found}
            sessions = {session, *(relations[each][1] for each in found if each in relations)}
            sessions -= {None, _session(us.pid)}
            related = {each for each, (up, sid) in relations.items() if up in parents or sid in sessions}
            if related <= found:
                return found
            found |= related

    def end(self, known: Collection[psutil.Process] = (), session: int | None = None) -> None:
        """Ask every member to stop, then kill those that remain and any that they started meanwhile."""
        members = self.members(known, session)
        for process in members:
            with suppress(psutil.Error):
                process.terminate()  # psutil checks that the id has not passed to another process
        wait_gone(members, TERMINATE_SECONDS)
        deadline = time.monotonic() + KILL_SECONDS
        while members and time.monotonic() < deadline:
            members = self.members(members, session)
            for process in members:
                with suppress(psutil.Error):
                    process.kill()
            wait_gone(members, 0.1)


def wait_gone(processes: Collection[psutil.Process], seconds: float) -> None:
    # psutil's own wait would collect our child's exit status, which belongs to trio.
    deadline = time.monotonic() + seconds
    while any(map(_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.005)


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _session(pid: int) -> int | None:
    return None if sys.platform == "win32" else os.getsid(pid)
