"""The files that tools read. The node has the user's rights, so they stay in the workspace."""

import os
import stat
from contextlib import suppress
from io import BytesIO, TextIOWrapper
from pathlib import Path

import trio

from buzznode.errors import BuzzError
from buzznode.tools.table import ToolCall

MAX_TEXT_BYTES = 1 << 20  # more than any tool takes, so that each can name its own limit
# A link that was swapped in after the check is not followed, and a named pipe is not waited for.
_CAUTIOUSLY = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


async def read_bytes(call: ToolCall, path: str, limit: int) -> bytes:
    def read(file: Path) -> bytes:
        with open(file, "rb", opener=lambda name, flags: os.open(name, flags | _CAUTIOUSLY)) as opened:
            status = os.fstat(opened.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise BuzzError(f"{path} is not an ordinary file")
            if status.st_size > limit:
                raise BuzzError(f"{path} is too large: the limit is {limit:,} bytes")
            return opened.read(limit)

    try:
        return await trio.to_thread.run_sync(read, call.file(path))
    except OSError as error:
        raise BuzzError(f"cannot read {path}: {error.strerror}") from None


async def text_or_file(call: ToolCall, text: str | None, path: str | None) -> str | None:
    """`None` if neither is given."""
    if not path:
        return text
    if text:
        raise BuzzError("give the text or a `path`, not both")
    data = await read_bytes(call, path, MAX_TEXT_BYTES)
    with suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return TextIOWrapper(BytesIO(data), "utf-8-sig").read()
    raise BuzzError(f"{path} is not UTF-8 text")


async def required_text(call: ToolCall, text: str | None, path: str | None) -> str:
    """Leaving both out must not empty a document."""
    if (given := await text_or_file(call, text, path)) is None:
        raise BuzzError("give the text, or the `path` of a file that holds it")
    return given
