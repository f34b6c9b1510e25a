"""Giving freed memory back to the system. glibc keeps what lies between blocks in use, and that creeps up."""

import ctypes
import gc
import sys
import time
from typing import Any

_SPACING_SECONDS = 60


def trim_after_collections() -> None:
    """The collector runs only when the node has been at work, so an idle one is not woken for this."""
    malloc_trim: Any = sys.platform == "linux" and getattr(ctypes.CDLL(None), "malloc_trim", None)
    due = time.monotonic() + _SPACING_SECONDS

    def trim(phase: str, info: object) -> None:
        nonlocal due
        if phase == "stop" and time.monotonic() >= due:
            due = time.monotonic() + _SPACING_SECONDS
            malloc_trim(0)

    if malloc_trim:
        gc.callbacks.append(trim)
