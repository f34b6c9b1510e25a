"""Archiving each channel as its TTL runs out."""

import time
from collections.abc import Callable
from math import inf

import trio

from buzznode.community.control import Control
from buzznode.store.database import StorageError
from buzznode.tasks import seconds_until

_RETRY_SECONDS = 60


async def archive_idle_channels(control: Control, next_change: Callable[[], trio.Event]) -> None:
    """Until cancelled."""
    while True:
        changed = next_change()
        deadlines = {
            channel.id: channel.ttl_deadline
            for channel in control.state.channels.values()
            if channel.ttl_deadline and not channel.archived
        }
        if due := [channel for channel, deadline in deadlines.items() if deadline <= time.time()]:
            try:
                async with control.lock:
                    await control.refresh(due)
            except StorageError:  # already logged; a full disk must not stop the node
                await trio.sleep(_RETRY_SECONDS)
        else:
            with trio.move_on_after(seconds_until(min(deadlines.values(), default=inf))):
                await changed.wait()
