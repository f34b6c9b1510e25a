"""What a step of a dialog sends: its fields, or a file. js/parts/step.js is the other end."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

import msgspec
import trio

from buzznode.agents.sharing.files import check_size, naming
from buzznode.errors import BuzzError
from buzznode.web.pages import Visit

_FIELDS_HEADER = "x-buzznode-fields"  # where they are when the body is a file


async def fields(visit: Visit) -> dict[str, Any]:
    beside_a_file = unquote_to_bytes(visit.request.headers.get(_FIELDS_HEADER, ""))
    try:
        return msgspec.json.decode(beside_a_file or await visit.request.body(), type=dict[str, Any])
    except ValueError as error:
        raise BuzzError(f"the form cannot be read: {error}") from None


async def uploaded(visit: Visit, limit: int) -> bytes:
    with naming("the file"):
        check_size(int(visit.request.headers.get("content-length", 0)), limit)
    return await visit.request.body()


@asynccontextmanager
async def spooled(visit: Visit) -> AsyncIterator[Path]:
    """An upload of any size, as a file that lasts for the block. It may hold a key."""
    with visit.node.communities.scratch() as folder:
        path = Path(folder, "upload")
        try:
            async with await trio.open_file(path, "wb") as file:
                async for chunk in visit.request.stream():
                    await file.write(chunk)
        except OSError as error:
            raise BuzzError(f"the file cannot be stored: {error.strerror}") from None
        try:
            yield path
        except BuzzError as error:
            raise BuzzError(error.plain.replace(str(path), "the file")) from None
