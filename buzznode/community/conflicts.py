"""Which of two concurrent commands gives way.

Whoever signs a record chooses its place in the graph, so every rule here must hold when a command has been
placed to do the most harm. Conflicts are settled from the highest rank down, and a settled one stands. Only
a higher rank revokes an admin, so two never void each other.
"""

from bisect import bisect_left
from collections.abc import Iterator
from enum import IntEnum
from math import inf

from buzznode.community.graph import Graph, Record, reach
from buzznode.community.judgement import Judgement
from buzznode.community.registers import COMMUNITY, Key, Registers, Write
from buzznode.community.roles import CREATOR_RANK, RANKS, is_admin
from buzznode.nostr import kinds


class _Move(IntEnum):
    """At equal rank, the greater is settled first."""

    REVOCATION = 0
    PROMOTION = 1
    DEPARTURE = 2


_Priority = tuple[float, int]
_Conflict = tuple[_Priority, Judgement, list[Judgement]]  # the winner, and what it voids


def strongest_conflicts(
    cases: list[Judgement], graph: Graph, settled: set[Record]
) -> tuple[set[Record], set[Record]]:
    """The winners and the losers of the conflicts that are to be settled next."""
    found: dict[_Priority, tuple[set[Record], set[Record]]] = {}
    for priority, winner, losers in _Conflicts(cases, graph):
        if void := {loser.record for loser in losers} - settled:
            both = found.setdefault(priority, (set(), set()))
            both[1].update(void)
            if priority[0] != inf:  # winning over its own copy does not put a command beyond question
                both[0].add(winner.record)
    return found[max(found)] if found else (set(), set())


class _Index:
    """Cases by chain, so that finding the concurrent ones does not mean looking at all of them."""

    def __init__(self) -> None:
        self.chains: dict[int, list[Judgement]] = {}

    def add(self, case: Judgement) -> None:
        self.chains.setdefault(case.record.chain, []).append(case)

    def concurrent_with(self, record: Record) -> Iterator[Judgement]:
        for chain, cases in self.chains.items():
            if chain != record.chain:
                start = bisect_left(cases, True, key=lambda case: not case.record.precedes(record))
                stop = bisect_left(cases, True, key=lambda case: record.precedes(case.record))
                yield from cases[start:stop]


class _Conflicts:
    def __init__(self, cases: list[Judgement], graph: Graph) -> None:
        self._graph = graph
        self._cases = cases
        self._revoking: dict[Key, _Index] = {}
        for case in cases:
            for write in case.writes:
                if write.revokes:
                    self._revoking.setdefault(write.key, _Index()).add(case)
        self._relying = {key: _Index() for key in self._revoking}
        for case in cases:
            for key in case.grounds:
                if key in self._relying:
                    self._relying[key].add(case)

    def __iter__(self) -> Iterator[_Conflict]:
        yield from self._reordered()
        for case in self._cases:
            for write in case.writes:
                if write.key not in self._revoking:
                    continue
                # Channels rest on the roster, so it is settled first.
                rank = case.rank + (CREATOR_RANK if write.key.scope == COMMUNITY else 0)
                if write.revokes and case.departs:
                    yield (rank, _Move.DEPARTURE), case, self._after_departure(case, write)
                elif write.revokes:
                    yield (rank, _Move.REVOCATION), case, self._resting_on(case, write)
                elif write.key.field == "role" and is_admin(write.value):
                    yield (rank, _Move.PROMOTION), case, self._outranked(case, write)

    def _resting_on(self, case: Judgement, write: Write) -> list[Judgement]:
        """What used the right that this takes away, without its author having seen it."""
        relying = self._relying[write.key]
        found = list(relying.concurrent_with(case.record))
        if case.record.unseen and write.key.scope == COMMUNITY:
            # An admin could publish a record in good time, and keep its command for after their removal.
            found += [
                other
                for chain in relying.chains.values()
                for other in chain
                if other.record.id in case.record.unseen and other.command.kind in kinds.ROSTER_COMMANDS
            ]
        return [other for other in found if other.command.id != case.command.id]

    def _outranked(self, case: Judgement, write: Write) -> list[Judgement]:
        """Removals of a new admin by no higher rank, which anyone could place before the promotion."""
        rivals = self._revoking[write.key].concurrent_with(case.record)
        return [other for other in rivals if not other.departs and other.rank <= RANKS[write.value]]

    def _after_departure(self, case: Judgement, write: Write) -> list[Judgement]:
        """The graph cannot say whether the departure or the other command was backdated.

        So a command stands if one of the community's admins had it before they had the departure.
        """
        suspects = [
            other
            for other in self._relying[write.key].concurrent_with(case.record)
            if not (other.departs and other.writes[0].key == write.key)  # or leaving twice would be staying
        ]
        if not suspects:
            return []
        witnessed = reach(
            record
            for record in self._graph.records.values()
            if record.signer not in (case.author, write.key.subject)
            and not case.record.precedes(record)
            and _is_by_an_admin(record, case.founding.pubkey, case.registers)
        )
        return [other for other in suspects if witnessed.get(other.record.chain, 0) < other.record.depth]

    def _reordered(self) -> Iterator[_Conflict]:
        """An admin could order a higher rank's old removal again, beside whatever has happened since."""
        copies: dict[str, list[Judgement]] = {}
        for case in self._cases:
            if any(write.revokes for write in case.writes):
                copies.setdefault(case.command.id, []).append(case)
        for cases in copies.values():
            if len(cases) > 1:
                first = cases[0]
                trusted = (first.author, first.owner_of(first.author), first.founding.pubkey)
                if own := next((case for case in cases if case.record.signer in trusted), None):
                    yield (inf, 0), own, [case for case in cases if case.record.signer not in trusted]


def _is_by_an_admin(record: Record, founder: str, registers: Registers) -> bool:
    key = Key(COMMUNITY, "role", record.signer)
    role = registers.winner(key, record)
    return record.signer == founder or (
        role is not None
        and is_admin(role.value)
        and not any(w.revokes and w.record.is_concurrent_with(record) for w in registers.history(key))
    )
