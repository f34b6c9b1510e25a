"""Keeping one link connected, through failures and a laptop's sleep."""

import logging
import random
import time
from collections.abc import Iterator
from contextlib import suppress

import trio

from buzznode.errors import BuzzError
from buzznode.store.database import StorageError
from buzznode.sync.link import Link
from buzznode.tasks import running

FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 60
STEADY_SECONDS = 30  # a connection that lasted this long starts the pauses afresh
CLOCK_CHECK_SECONDS = 10
_MAX_PROBLEM_CHARACTERS = 300

logger = logging.getLogger(__name__)


async def keep_connected(link: Link) -> None:
    """Until cancelled."""
    while True:
        with trio.CancelScope() as awake:
            async with running(lambda: _cancel_on_waking(awake)):
                await _retry(link)


async def attempt(link: Link) -> None:
    """Run one connection until it fails, and note why."""
    link.enter("connecting")
    problem = "the connection closed"
    try:
        await link.run()
    except* Exception as errors:  # one may come together with a cancellation
        causes = list(_causes(errors))
        if all(isinstance(cause, BuzzError) for cause in causes):
            problem = str(causes[0]).replace(f"/c/{link.community.id}", "")[:_MAX_PROBLEM_CHARACTERS]
        else:  # one peer must not stop the node
            logger.exception("the link to %s failed", link.peer.url)
            problem = "an internal error, which is in the node's log"
    if problem != link.peer.problem:
        link.peer.problem = problem
        with suppress(StorageError):
            await link.sync.save(link.peer)
    link.enter("offline")


async def _retry(link: Link) -> None:
    pause = FIRST_PAUSE_SECONDS
    while True:
        began = trio.current_time()
        await attempt(link)
        if trio.current_time() - began > STEADY_SECONDS:
            pause = FIRST_PAUSE_SECONDS
        await trio.sleep(pause * random.uniform(0.5, 1))
        pause = min(2 * pause, LONGEST_PAUSE_SECONDS)


async def _cancel_on_waking(scope: trio.CancelScope) -> None:
    """After a sleep the socket looks open and is dead. trio's clock stops then; the wall's does not."""
    while True:
        before = time.time()
        await trio.sleep(CLOCK_CHECK_SECONDS)
        if time.time() - before > 3 * CLOCK_CHECK_SECONDS:
            scope.cancel()


def _causes(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from _causes(inner)
    else:
        yield error
