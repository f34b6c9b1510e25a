"""Background tasks that last as long as a block, and waiting by the wall clock."""

import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from math import inf

import trio

from buzznode.errors import BuzzError

_CLOCK_CHECK_SECONDS = 30
RESTART_SECONDS = 5

logger = logging.getLogger(__name__)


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
        while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]
        raise error from error.__cause__


@asynccontextmanager
async def underlying() -> AsyncIterator[trio.Nursery]:
    """`background` for what the block's own cleanup needs: a cancellation reaches these tasks after it."""
    scope = trio.CancelScope()

    async def hold(task_status: trio.TaskStatus[trio.Nursery]) -> None:
        with scope:
            async with trio.open_nursery() as nursery:
                task_status.started(nursery)
                await trio.sleep_forever()

    async with background() as outer:
        nursery = await outer.start(hold)
        scope.shield = True
        try:
            yield nursery
        finally:
            scope.cancel()


@asynccontextmanager
async def running(service: Callable[[], Awaitable[object]]) -> AsyncIterator[None]:
    async with background() as nursery:
        nursery.start_soon(service)
        yield


@contextmanager
def contained(what: str) -> Iterator[None]:
    """Log a failure of work that nobody waits for, which would otherwise take the whole node down."""
    try:
        yield
    except* (BuzzError, OSError) as errors:
        logger.error("%s failed: %s", what, errors.exceptions[0])
    except* Exception:
        logger.exception("%s failed", what)


async def keep_running(what: str, service: Callable[[], Awaitable[object]]) -> None:
    """Run `service` to its end, starting it again after each failure, such as a write on a full disk."""
    while True:
        with contained(what):
            await service()
            return
        await trio.sleep(RESTART_SECONDS)


def seconds_until(due: float) -> float:
    """How long to wait before looking at the wall clock again: trio's stops while a laptop sleeps."""
    return inf if due == inf else max(0, min(due - time.time(), _CLOCK_CHECK_SECONDS))
