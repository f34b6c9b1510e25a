"""The source that runs a command and wakes the agent with what it prints."""

import codecs
import shlex
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec
import trio

from buzznode.plugins.api import Action, BuzzError, Child, Source, SourceRun, background, keep_tail

FLUSH_SECONDS = 1
FLUSH_CHARACTERS = 65_536
STDERR_BYTES = 16_384
_READ_BYTES = 16_384


class Config(msgspec.Struct, forbid_unknown_fields=True):
    command: Annotated[list[str], msgspec.Meta(min_length=1)]
    cwd: str | None = None

    def __post_init__(self) -> None:
        if not self.command[0].strip():
            raise ValueError("`command` must begin with a program")
        if len(self.command) == 1 and " " in self.command[0] and not shutil.which(self.command[0]):
            raise ValueError('`command` is a list of arguments; for a shell line, use ["sh", "-c", LINE]')
        if self.cwd is not None and not _is_folder(Path(self.cwd)):
            raise ValueError("`cwd` must be the full path of a folder")


def _is_folder(path: Path) -> bool:
    try:
        return path.is_absolute() and path.is_dir()
    except OSError:  # too long, or out of reach
        return False


class _Output:
    """What the command has printed and the agent has not been sent. When it is full, the command waits."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._has_ended = False
        self._changed = trio.Event()

    async def fill(self, stream: trio.abc.ReceiveStream) -> None:
        decode = codecs.getincrementaldecoder("utf-8")(errors="replace").decode
        while not self._has_ended:
            chunk = await stream.receive_some(_READ_BYTES)
            self._text += decode(chunk, not chunk)
            self._has_ended = not chunk
            self._announce()
            while len(self._text) >= FLUSH_CHARACTERS:
                await self._changed.wait()

    async def send_next(self, source: SourceRun[Config]) -> bool:
        """False once there is no more."""
        while not (self._text or self._has_ended):
            await self._changed.wait()
        with trio.move_on_after(FLUSH_SECONDS):
            while len(self._text) < FLUSH_CHARACTERS and not self._has_ended:
                await self._changed.wait()
        if piece := self._text[:FLUSH_CHARACTERS]:
            await source.emit(piece, state=self._text[len(piece) :])
            self._text = self._text[len(piece) :]
            self._announce()
        return bool(piece)

    async def keep(self, source: SourceRun[Config]) -> None:
        """For the next run, when this one is ended from outside."""
        if self._text:
            with trio.CancelScope(shield=True), suppress(BuzzError):
                await source.save(self._text)

    def _announce(self) -> None:
        self._changed.set()
        self._changed = trio.Event()


async def _run(source: SourceRun[Config]) -> None:
    output, errors, config = _Output(source.state(str) or ""), bytearray(), source.config

    async def forward() -> None:
        while await output.send_next(source):
            pass
        forwarded.set()

    forwarded = trio.Event()
    try:
        async with background() as nursery:
            nursery.start_soon(forward)
            async with source.spawn(config.command, cwd=Path(config.cwd) if config.cwd else None) as child:
                status = await _follow(child, output, errors)
            await forwarded.wait()
    finally:
        await output.keep(source)
    if status:
        how = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
        said = errors.decode(errors="replace").strip()
        raise BuzzError(f"The command {how}." + f" The end of its stderr:\n{said}" * bool(said))


async def _follow(child: Child, output: _Output, errors: bytearray) -> int:
    assert child.stderr
    await child.stdin.aclose()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(output.fill, child.stdout)
        nursery.start_soon(keep_tail, child.stderr, errors, STDERR_BYTES)
        status = await child.wait()
        await child.end()  # what it left running would hold the pipes, and the agent's `buzz`
    return status


def _action(config: Config, workspace: Path) -> Action:
    command, cwd = shlex.join(config.command), Path(config.cwd or workspace)
    return Action(kind="execute", title="Run a command", command=command, cwd=cwd)


SOURCE = Source(
    name="command",
    description=(
        "Runs a program, given as a list of arguments, and wakes you with what it prints on stdout, gathered "
        "for a second. Have it print only what deserves a turn. Exit status 0 completes the watch; after any "
        "other you are told, and it is run again. It also runs again when the node restarts. The default "
        "`cwd` is your workspace, and `buzz` on its PATH calls your tools. Your owner may have to approve it."
    ),
    config=Config,
    example={"command": ["sh", "-c", "tail -F -n 0 server.log | grep --line-buffered ERROR"]},
    run=_run,
    action=_action,
)
