"""Reading the files that agents and packs come in, with errors that name the cause."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from buzznode.errors import BuzzError

MIB = 2**20


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise BuzzError(f"it is too large: {size:,} bytes, where the limit is {limit // MIB} MiB")


def read_bounded(file: Path, limit: int) -> bytes:
    try:
        check_size(file.stat().st_size, limit)
        if not file.is_file():  # a pipe would never end
            raise BuzzError("it is not a regular file")
        return file.read_bytes()
    except OSError as error:
        raise BuzzError(f"it cannot be read: {error.strerror}") from None


@contextmanager
def naming(what: object) -> Iterator[None]:
    """Say which file an error in the block is about."""
    try:
        yield
    except BuzzError as error:
        raise BuzzError(f"{what}: {error}") from None


@contextmanager
def given_file(path: str | Path | None, data: bytes | None, limit: int, name: str = "") -> Iterator[bytes]:
    """The bytes of a file on this machine, or of an upload. An error in the block is about that file."""
    if (path is None) == (data is None):
        raise BuzzError("give either the path of a file or its data")
    with naming(name or path or "the file"):
        check_size(len(data or b""), limit)
        yield read_bounded(Path(path or ""), limit) if data is None else data


def as_text(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeError:
        raise BuzzError("it is not UTF-8 text; save it as UTF-8") from None


def as_json(data: bytes) -> Any:
    if not data:
        raise BuzzError("it is empty")
    try:
        body = json.loads(as_text(data))
        json.dumps(body, ensure_ascii=False).encode()  # an escape can spell half of a character
        return body
    except UnicodeEncodeError as error:
        half = ord(error.object[error.start])
        raise BuzzError(f"it is damaged: U+{half:04X} is half of a character") from None
    except (ValueError, RecursionError) as error:
        raise BuzzError(f"it is damaged, or not JSON: {error}") from None
