"""Commands and order records in, registers out: the same for any order of arrival.

Each command is judged against the state that its record had seen. A revocation then voids the concurrent
commands that relied on the right it took away, and everything is judged again without them, so whatever
rested on them falls too. Revocations are settled from the highest authority down, and a settled one stands.
Only a higher rank revokes an admin, so two never void each other.
"""

from collections.abc import Iterable, Mapping

from buzznode.community import channel_rules, roster_rules
from buzznode.community.graph import Graph, Record
from buzznode.community.judgement import Judgement
from buzznode.community.registers import Key, Registers
from buzznode.errors import Refused
from buzznode.nostr.event import Event

_RULES = roster_rules.RULES | channel_rules.RULES


class Fold:
    def __init__(self, founding: Event, owners: Mapping[str, str]) -> None:
        self.founding = founding
        self.owners = owners  # as agents' profiles prove them
        self.owners_consulted: set[str] = set()
        self.graph = Graph(founding)
        self.commands: dict[str, Event] = {}
        self.registers = Registers()
        self.applied: dict[str, list[Judgement]] = {}  # by command id: two nodes may both order one

    def judge(self, command: Event, record: Record) -> Judgement:
        """What a command would do at this place in the graph. Changes nothing."""
        case = Judgement(command, record, self.founding, self.registers, self._owner_of)
        case.check_standing()
        _RULES[command.kind](case)
        return case

    def extend(self, case: Judgement, record: Event) -> None:
        """Apply a command whose record follows every other. Nothing is concurrent, so nothing is voided."""
        self.graph.add(record)
        self.commands[case.command.id] = case.command
        self._apply(case)

    def refold(self) -> None:
        """Work the registers out afresh from the graph and the commands."""
        order = [record for record in self.graph.in_order() if record.command in self.commands]
        void: set[Record] = set()
        settled: set[Record] = set()
        while True:
            cases = self._replay(record for record in order if record not in void)
            conflicts = _conflicts(cases, settled)
            if not conflicts:
                return
            strongest = max(conflicts, key=lambda case: case.authority)
            void |= conflicts[strongest]
            settled.add(strongest.record)

    def _replay(self, records: Iterable[Record]) -> list[Judgement]:
        self.registers, self.applied = Registers(), {}
        cases = []
        for record in records:
            if any(case.record.precedes(record) for case in self.applied.get(record.command, ())):
                continue  # an old command, ordered again to make it take effect twice
            try:
                case = self.judge(self.commands[record.command], record)
            except Refused:
                continue
            self._apply(case)
            cases.append(case)
        return cases

    def _apply(self, case: Judgement) -> None:
        self.applied.setdefault(case.command.id, []).append(case)
        for write in case.writes:
            self.registers.add(write)

    def _owner_of(self, agent: str) -> str | None:
        self.owners_consulted.add(agent)
        return self.owners.get(agent)


def _conflicts(cases: list[Judgement], settled: set[Record]) -> dict[Judgement, set[Record]]:
    """Each revocation that still has commands to void, with their records."""
    relying: dict[Key, list[Judgement]] = {}
    for case in cases:
        for key in case.grounds:
            relying.setdefault(key, []).append(case)
    conflicts = {}
    for case in cases:
        victims = {
            other.record
            for write in case.writes
            if write.revokes
            for other in relying.get(write.key, ())
            if other.record.is_concurrent_with(case.record)
            and other.record not in settled
            and other.command is not case.command
            # Leaving must not be a way to take back one's removal of someone else.
            and (case.authority or not (other.authority and any(w.revokes for w in other.writes)))
        }
        if victims:
            conflicts[case] = victims
    return conflicts
