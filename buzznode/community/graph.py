"""Order records, and the causal graph that they form.

Authors choose their timestamps, so timestamps cannot say whether a command came before its author's
removal. The node that first accepts a command signs a record naming the command and the latest records it
knew. One record precedes another if it can be reached from it; otherwise the two are concurrent.
"""

from collections.abc import Iterable
from heapq import nlargest
from operator import attrgetter

import msgspec

from buzznode.nostr.event import Event, Tag, is_hex32

#: These keep a record within the limits on an event, however many branches others have made.
MAX_PREVIOUS = 1000
MAX_UNSEEN = 3000


class Record(msgspec.Struct, eq=False, gc=False):
    id: str
    signer: str
    command: str
    created_at: int
    depth: int  # greater than that of every record before it, so sorting by it respects causality
    # The graph is cut into chains, about one for each node. A record's clock holds how far up each
    # other chain its past reaches, which answers `precedes` without a search.
    chain: int
    clock: dict[int, int]
    unseen: frozenset[str] = frozenset()  # earlier records whose commands its signer had not been shown

    def precedes(self, other: "Record") -> bool:
        if self.chain == other.chain:
            return self.depth < other.depth
        return other.clock.get(self.chain, 0) >= self.depth

    def is_concurrent_with(self, other: "Record") -> bool:
        return self is not other and not self.precedes(other) and not other.precedes(self)


def record_tags(
    community: str, command: str, previous: Iterable[str], unseen: Iterable[str] = ()
) -> list[Tag]:
    # Not `e` tags: a thread's query should not find them, nor the tag index pay for them.
    return [
        ["community", community],
        ["command", command],
        *(["prev", record] for record in sorted(previous)),
        *(["unseen", record] for record in sorted(unseen)),
    ]


def is_record_of(event: Event, community: str) -> bool:
    """Whether an event of the record kind belongs to this community and holds nothing but ids."""
    command, previous, unseen = event.tag("command") or "", event.values("prev"), event.values("unseen")
    return (
        not event.content
        and event.tags == record_tags(community, command, set(previous), set(unseen))
        and bool(previous)
        and all(map(is_hex32, [command, *previous, *unseen]))
    )


def reach(records: Iterable[Record]) -> dict[int, int]:
    """How far up each chain these records and their pasts go."""
    clock: dict[int, int] = {}
    for record in records:
        for chain, depth in (*record.clock.items(), (record.chain, record.depth)):
            if depth > clock.get(chain, 0):
                clock[chain] = depth
    return clock


class Graph:
    """The founding event is the root."""

    def __init__(self, founding: Event) -> None:
        root = Record(founding.id, founding.pubkey, founding.id, founding.created_at, 1, 0, {})
        self.records = {root.id: root}
        self.heads = {root.id}
        self.ordered: set[str] = set()  # the commands that records name
        self._tips = [root]

    def latest(self) -> list[str]:
        """What a new record should follow. Any heads that do not fit are left for the next one."""
        return nlargest(MAX_PREVIOUS, self.heads, key=lambda head: self.records[head].depth)

    def place(self, event: Event) -> Record:
        """Where a record that connects would go. The graph is unchanged until `add`."""
        previous = [self.records[record_id] for record_id in event.values("prev")]
        last = previous[0]
        if len(previous) == 1 and last is self._tips[last.chain]:
            chain, depth, clock = last.chain, last.depth + 1, last.clock
        else:
            clock = reach(previous)
            chain = min((c for c in clock if clock[c] == self._tips[c].depth), default=len(self._tips))
            depth = max(record.depth for record in previous) + 1
        record = Record(
            event.id, event.pubkey, event.tag("command") or "", event.created_at, depth, chain, clock
        )
        if event.tags[-1][0] == "unseen":
            record.unseen = frozenset(event.values("unseen"))
        return record

    def add(self, event: Event) -> Record:
        record = self.records[event.id] = self.place(event)
        self._tips[record.chain : record.chain + 1] = [record]
        self.heads.difference_update(event.values("prev"))
        self.heads.add(record.id)
        self.ordered.add(record.command)
        return record

    def in_order(self) -> list[Record]:
        """The same order on every node that has the same records."""
        return sorted(self.records.values(), key=attrgetter("depth", "id"))
