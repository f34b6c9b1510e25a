"""The programs that a plugin has declared, run under the node's supervisor."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path
from typing import NamedTuple

import trio

from buzznode.errors import BuzzError
from buzznode.harness.supervisor import MAX_OUTPUT_BYTES, Child, Supervisor, keep_tail
from buzznode.tasks import background

#: In `Plugin.processes`, for a plugin that runs what it is told to.
ANY_PROGRAM = "*"
MAX_STDOUT_BYTES = 32 * 1024 * 1024


class Completed(NamedTuple):
    status: int
    stdout: bytes
    stderr: str  # its end


class Processes:
    def __init__(self, supervisor: Supervisor, declared: Sequence[str]) -> None:
        self._supervisor = supervisor
        self._declared = declared

    def spawn(
        self, command: Sequence[str], *, cwd: Path | None = None, env: Mapping[str, str] | None = None
    ) -> AbstractAsyncContextManager[Child]:
        """Start a declared program on pipes. Leaving the block ends it and its descendants."""
        if not command or not {command[0], ANY_PROGRAM} & set(self._declared):
            raise BuzzError(f"{''.join(command[:1])!r} is not among the plugin's declared `processes`")
        return self._supervisor.spawn(command, cwd=cwd, env=env)

    async def run(
        self,
        command: Sequence[str],
        *,
        stdin: bytes = b"",
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Completed:
        """Run a declared program to its end. The caller sets the deadline."""
        stdout, stderr = bytearray(), bytearray()

        async def feed() -> None:
            with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                await child.stdin.send_all(stdin)
                await child.stdin.aclose()

        async def read_errors() -> None:
            assert child.stderr
            await keep_tail(child.stderr, stderr, MAX_OUTPUT_BYTES)
            errors_read.set()

        errors_read = trio.Event()
        async with self.spawn(command, cwd=cwd, env=env) as child, background() as nursery:
            nursery.start_soon(feed)
            nursery.start_soon(read_errors)
            async for chunk in child.stdout:
                stdout += chunk
                if len(stdout) > MAX_STDOUT_BYTES:
                    raise BuzzError(f"{command[0]} printed more than {MAX_STDOUT_BYTES >> 20} MiB")
            await errors_read.wait()
            status = await child.wait()
        return Completed(status, bytes(stdout), stderr.decode(errors="replace"))
