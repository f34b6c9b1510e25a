"""Not sending a peer the events that it has just sent."""

from collections.abc import Iterable

from buzznode.nostr.event import Event
from buzznode.store.entry import Entry

_MAX_IDS = 200_000  # forgetting costs only traffic


class Echoes:
    def __init__(self) -> None:
        self._ids: set[str] = set()

    def note(self, events: Iterable[Event]) -> None:
        if len(self._ids) > _MAX_IDS:
            self._ids.clear()
        self._ids.update(event.id for event in events)

    def without(self, entries: list[Entry]) -> list[Entry]:
        """An id is forgotten once it has come past."""
        others = [entry for entry in entries if entry.event.id not in self._ids]
        self._ids.difference_update(entry.event.id for entry in entries)
        return others
