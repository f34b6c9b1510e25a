"""Order records, and the causal graph that they form.

Authors choose their timestamps, so timestamps cannot say whether a command came before its author's
removal. The node that first accepts a command signs a record naming the command and the latest records it
knew. One record precedes another if it can be reached from it; otherwise the two are concurrent.
"""

from collections.abc import Iterable

import msgspec

from buzznode.nostr.event import Event, Tag, is_hex32


class Record(msgspec.Struct, eq=False):
    id: str
    signer: str
    command: str
    created_at: int
    depth: int  # greater than that of every record before it, so sorting by it respects causality
    # The graph is cut into chains, about one for each node. A record's clock holds how far up each
    # chain its past reaches, which answers `precedes` without a search.
    chain: int
    clock: dict[int, int]

    def precedes(self, other: "Record") -> bool:
        return self is not other and other.clock.get(self.chain, 0) >= self.depth

    def is_concurrent_with(self, other: "Record") -> bool:
        return self is not other and not self.precedes(other) and not other.precedes(self)


def record_tags(community: str, command: str, previous: Iterable[str]) -> list[Tag]:
    # Not `e` tags: a thread's query should not find them, nor the tag index pay for them.
    return [["community", community], ["command", command], *(["prev", head] for head in sorted(previous))]


def is_record_of(event: Event, community: str) -> bool:
    """Whether an event of the record kind belongs to this community and holds nothing but ids."""
    command, previous = event.tag("command") or "", event.values("prev")
    return (
        not event.content
        and event.tags == record_tags(community, command, set(previous))
        and bool(previous)
        and all(map(is_hex32, [command, *previous]))
    )


class Graph:
    """The founding event is the root."""

    def __init__(self, founding: Event) -> None:
        root = Record(founding.id, founding.pubkey, founding.id, founding.created_at, 1, 0, {0: 1})
        self.records = {root.id: root}
        self.heads = {root.id}
        self._tips = [root]

    def connects(self, event: Event) -> bool:
        return all(previous in self.records for previous in event.values("prev"))

    def place(self, event: Event) -> Record:
        """Where a record that connects would go. The graph is unchanged until `add`."""
        previous = [self.records[record_id] for record_id in event.values("prev")]
        clock: dict[int, int] = {}
        for record in previous:
            for chain, depth in record.clock.items():
                clock[chain] = max(depth, clock.get(chain, 0))
        chain = min((c for c in clock if clock[c] == self._tips[c].depth), default=len(self._tips))
        clock[chain] = depth = max(record.depth for record in previous) + 1
        return Record(
            event.id, event.pubkey, event.tag("command") or "", event.created_at, depth, chain, clock
        )

    def add(self, event: Event) -> Record:
        record = self.records[event.id] = self.place(event)
        self._tips[record.chain : record.chain + 1] = [record]
        self.heads.difference_update(event.values("prev"))
        self.heads.add(record.id)
        return record

    def in_order(self) -> list[Record]:
        """The same order on every node that has the same records."""
        return sorted(self.records.values(), key=lambda record: (record.depth, record.id))
