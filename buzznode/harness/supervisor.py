"""Child processes that never outlive their use, nor a crash of the node followed by a restart."""

import os
import secrets
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import trio

from buzznode.errors import BuzzError
from buzznode.harness.environment import child_environment
from buzznode.home import Home

if TYPE_CHECKING:  # a node that has started no child does without psutil
    import psutil

    from buzznode.harness.process_tree import Tree

MAX_OUTPUT_BYTES = 64 * 1024

# Apart from the node, a child gets no Ctrl-C from its terminal and cannot read from it.
if sys.platform == "win32":
    _DETACHED: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    _DETACHED: dict[str, Any] = {"start_new_session": True}


class CannotStart(BuzzError):
    pass


class Finished(NamedTuple):
    status: int
    output: str  # the end of stdout and stderr, as they were interleaved


class Child:
    def __init__(self, process: trio.Process, tree: "Tree") -> None:
        assert process.stdin and process.stdout
        self.pid = process.pid
        self.stdin, self.stdout, self.stderr = process.stdin, process.stdout, process.stderr
        self._process = process
        self._tree = tree
        self._ending = trio.Lock()
        self._ended = False

    async def wait(self) -> int:
        """The exit status of the child itself. Its descendants may still run, and hold its pipes."""
        return await self._process.wait()

    async def end(self, patience: float = 0) -> None:
        """Close stdin, allow `patience` seconds for a clean exit, and end the whole tree. Not cancellable."""
        with trio.CancelScope(shield=True):
            async with self._ending:
                if self._ended:
                    return
                # Once the child has gone, nothing may tie its descendants to it. So look first.
                known = await trio.to_thread.run_sync(self._tree.members)
                await self.stdin.aclose()
                await trio.to_thread.run_sync(self._end_tree, known, patience)
                await self._process.wait()
                self._ended = True

    def _end_tree(self, known: "set[psutil.Process]", patience: float) -> None:
        from buzznode.harness.process_tree import Identity, wait_gone

        wait_gone([process for process in known if process.pid == self.pid], patience)
        id_reused = Identity.of(self.pid) not in (None, self._tree.root)
        self._tree.end(known, session=None if id_reused else self.pid)
        self._process.kill()  # does nothing, unless the child hid from the search


class Supervisor:
    """Keeps a record of each running child in the home folder, for `reap` to find after a crash."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._records = home.path / "processes"

    @asynccontextmanager
    async def spawn(
        self,
        command: Sequence[str],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        merge_stderr: bool = False,
    ) -> AsyncIterator[Child]:
        """Run `command` on pipes, with `env` added to its environment. Leaving the block ends its tree.

        Raises `CannotStart`.
        """
        from buzznode.harness.process_tree import Identity, Tree

        owner = Identity.of(os.getpid())
        assert owner
        tree = Tree(f"BUZZ_TREE_{secrets.token_hex(12).upper()}", owner)
        record = self._records / tree.mark
        try:
            self._home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._records.mkdir(exist_ok=True)
            record.write_bytes(msgspec.json.encode(tree))  # first, so that no child is ever unrecorded
            process = await trio.lowlevel.open_process(
                list(command),
                cwd=cwd,
                env={**child_environment(), **(env or {}), tree.mark: "1"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if merge_stderr else subprocess.PIPE,
                **_DETACHED,
            )
        except BaseException as error:
            with suppress(OSError):
                record.unlink()
            if isinstance(error, OSError | ValueError):
                raise CannotStart(f"Cannot run {command[0]}: {error}.") from None
            raise
        child = Child(process, tree)
        try:
            tree.root = Identity.of(process.pid)
            with suppress(OSError), record.open("ab") as file:  # on a full disk, the mark alone will do
                file.write(b"\n" + msgspec.json.encode(tree))
            yield child
        finally:
            with trio.CancelScope(shield=True):
                await child.end()
                for pipe in filter(None, (child.stdout, child.stderr)):
                    await pipe.aclose()
            with suppress(OSError):  # a disk that has failed may have become read-only
                record.unlink()

    async def run(
        self, command: Sequence[str], *, cwd: Path | None = None, env: Mapping[str, str] | None = None
    ) -> Finished:
        """Run `command` to its end, with no input. The caller sets the deadline. Raises `CannotStart`."""
        output = bytearray()
        async with self.spawn(command, cwd=cwd, env=env, merge_stderr=True) as child:
            await child.stdin.aclose()
            async with trio.open_nursery() as nursery:
                nursery.start_soon(keep_tail, child.stdout, output, MAX_OUTPUT_BYTES)
                status = await child.wait()
                await child.end()
                nursery.cancel_scope.relative_deadline = 5  # in case something unseen holds the pipe
        return Finished(status, output.decode(errors="replace"))

    async def reap(self) -> None:
        """End whatever was left running by a node that is no longer alive."""
        async with trio.open_nursery() as nursery:
            for record in self._records.glob("*"):
                nursery.start_soon(trio.to_thread.run_sync, _reap, record)


async def keep_tail(stream: trio.abc.ReceiveStream, tail: bytearray, limit: int) -> None:
    """Read `stream` to its end, keeping the last `limit` bytes in `tail`."""
    async for chunk in stream:
        tail += chunk
        del tail[:-limit]


def _reap(record: Path) -> None:
    from buzznode.harness.process_tree import Tree

    tree = None
    with suppress(OSError, msgspec.DecodeError):  # a crash can cut the last line short
        for line in record.read_bytes().splitlines():
            tree = msgspec.json.decode(line, type=Tree)
    if tree and tree.owner.running():
        return
    if tree and tree.mark == record.name:
        tree.end()
    with suppress(OSError):
        record.unlink()
