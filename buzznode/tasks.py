"""Background tasks that last as long as a block, and waiting by the wall clock."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from math import inf

import trio

_CLOCK_CHECK_SECONDS = 30


@asynccontextmanager
async def background() -> AsyncIterator[trio.Nursery]:
    """A nursery whose tasks are cancelled when the block ends. A lone error comes out as itself."""
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        error = group.exceptions[0]
        raise error from error.__cause__


@asynccontextmanager
async def running(service: Callable[[], Awaitable[object]]) -> AsyncIterator[None]:
    async with background() as nursery:
        nursery.start_soon(service)
        yield


def seconds_until(due: float) -> float:
    """How long to wait before looking at the wall clock again: trio's stops while a laptop sleeps."""
    return inf if due == inf else max(0, min(due - time.time(), _CLOCK_CHECK_SECONDS))
