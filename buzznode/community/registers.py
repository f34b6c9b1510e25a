"""The values that commands set, each readable as of any point in the graph."""

from typing import Any, NamedTuple

import msgspec

from buzznode.community.graph import Record
from buzznode.nostr.event import Event

#: The scope of the roster's registers. Every other scope is a channel's id.
COMMUNITY = ""


class Key(NamedTuple):
    scope: str
    field: str
    subject: str = ""  # the member or the message, for a field that has one value for each


class Write(msgspec.Struct, eq=False, gc=False):
    key: Key
    value: Any
    record: Record
    command: Event
    revokes: bool  # takes a right away: beats concurrent writes, and voids what relied on the right
    weight: int  # among concurrent writes, the heavier wins

    @property
    def time(self) -> int:
        return max(self.command.created_at, self.record.created_at)


class Registers:
    def __init__(self) -> None:
        self.scopes: dict[str, dict[Key, list[Write]]] = {}
        self._latest: dict[Key, list[Write]] = {}  # the writes that no other follows

    def add(self, write: Write) -> None:
        """Writes must come in an order that respects causality."""
        key, record = write.key, write.record
        self.scopes.setdefault(key.scope, {}).setdefault(key, []).append(write)
        rivals = [other for other in self._latest.get(key, ()) if not other.record.precedes(record)]
        self._latest[key] = [*rivals, write]

    def history(self, key: Key) -> list[Write]:
        return self.scopes.get(key.scope, {}).get(key, [])

    def winner(self, key: Key, before: Record | None = None) -> Write | None:
        """The write in force just before a record, or now."""
        latest = self._latest.get(key)
        if not latest:
            return None
        if len(latest) == 1 and (before is None or latest[0].record.precedes(before)):
            return latest[0]
        seen = [write for write in self.history(key) if before is None or write.record.precedes(before)]
        latest = []
        for write in reversed(seen):
            if not any(write.record.precedes(later.record) for later in latest):
                latest.append(write)
        # A removal still beats a concurrent grant when something else has since overwritten the removal.
        revocations = [write.record for write in seen if write.revokes]
        unbeaten = [w for w in latest if w.revokes or not any(map(w.record.is_concurrent_with, revocations))]
        return max(unbeaten or latest, key=_strength, default=None)


def _strength(write: Write) -> tuple[bool, int, int, str]:
    return write.revokes, write.weight, write.command.created_at, write.command.id
