"""The things that an agent does. Each is reported to the client, and all but a Buzz call ask first."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from buzznode.harness.agent_side.client import Turn
from buzznode.harness.agent_side.mcp import McpClient
from buzznode.harness.environment import child_environment
from buzznode.harness.wire import MCP_SERVER, Json

MAX_FILE_BYTES = 2 * 1024 * 1024
MAX_OUTPUT_BYTES = 16 * 1024
COMMAND_SECONDS = 600  # less than the silence that the node allows


class Outcome(NamedTuple):
    status: Literal["done", "failed", "denied"]
    text: str


def call_buzz(turn: Turn, buzz: McpClient, name: str, arguments: Json) -> Outcome:
    call = turn.begin_call(
        name=f"mcp__{MCP_SERVER}__{name}", title=f"{MCP_SERVER}: {name}", kind="other", rawInput=arguments
    )
    with turn.aborted_by(buzz.abort):
        ok, text = buzz.call(name, arguments)
    turn.end_call(call, text, ok=ok)
    return Outcome("done" if ok else "failed", text)


def text_of(path: Path) -> str:
    """A file's text, with its line endings as they are. Raises `OSError` or `ValueError`."""
    if not path.is_file():
        raise ValueError(f"{path} is not a file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB")
    return path.read_bytes().decode()


def write(turn: Turn, path: Path, text: str) -> Outcome:
    def work() -> Outcome:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return Outcome("done", f"Wrote {path}.")

    old = None
    with suppress(OSError, ValueError):
        old = text_of(path)
    return change(turn, path, old, text, work)


def change(turn: Turn, path: Path, old: str | None, new: str, work: Callable[[], Outcome]) -> Outcome:
    diff = {"type": "diff", "path": str(path), "oldText": old, "newText": new}
    return if_permitted(turn, work, title=f"Edit {path.name}", kind="edit", content=[diff])


def run(turn: Turn, command: str | list[str], cwd: Path) -> Outcome:
    """Run a shell line, or a program with its arguments."""
    line = command if isinstance(command, str) else shlex.join(command)
    shown = {"command": line, "cwd": str(cwd)}
    return if_permitted(turn, lambda: _run(turn, command, cwd), title=line, kind="execute", rawInput=shown)


def if_permitted(turn: Turn, work: Callable[[], Outcome], **description: Any) -> Outcome:
    call = turn.begin_call(**description)
    try:
        outcome = work() if turn.permitted(call) else Outcome("denied", "The owner did not allow this.")
    except (OSError, ValueError) as error:
        outcome = Outcome("failed", str(error))
    turn.end_call(call, outcome.text, ok=outcome.status == "done")
    return outcome


def _run(turn: Turn, command: str | list[str], cwd: Path) -> Outcome:
    # A file, not a pipe: a background job that keeps its output open must not hold up the turn.
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command,
            shell=isinstance(command, str),
            cwd=cwd,
            env=child_environment(),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        with process, turn.aborted_by(lambda: _kill(process)):
            try:
                ending = f"Exit status {process.wait(COMMAND_SECONDS)}."
            except subprocess.TimeoutExpired:
                _kill(process)
                ending = f"Stopped after {COMMAND_SECONDS} seconds."
        skipped = output.seek(max(0, output.seek(0, os.SEEK_END) - MAX_OUTPUT_BYTES))
        text = output.read(MAX_OUTPUT_BYTES).decode(errors="replace")
    note = f"[{skipped} earlier bytes left out]\n" if skipped else ""
    return Outcome("failed" if process.returncode else "done", f"{note}{text}\n{ending}".strip())


def _kill(process: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "win32":
        process.kill()
    else:
        os.killpg(process.pid, signal.SIGKILL)
