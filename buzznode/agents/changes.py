"""News of the runner's own state, which is not in any log, for the scheduler, the UI and `--wait`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import trio

#: Gets a topic and the thing that changed: `agent` (its key), `wake`, `approval`, `activity` (a turn's
#: record), `conversation` (its key), `admitted` (a community's id), `disk` (its fault, or `None`),
#: `draft` (its id), `team` (a community's id) or `pack`.
Listener = Callable[[str, object], None]


class Changes:
    def __init__(self) -> None:
        self._listeners: list[Listener] = []
        self._next = trio.Event()

    def notify(self, topic: str, subject: object) -> None:
        for listener in tuple(self._listeners):
            listener(topic, subject)
        self._next.set()
        self._next = trio.Event()

    def next(self) -> trio.Event:
        """Set by the next change. Take it before looking at the state, and none is missed."""
        return self._next

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        """Listeners must neither block nor raise."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)
