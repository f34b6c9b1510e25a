"""Commands and order records in, registers out: the same for any order of arrival.

Each command is judged against the state that its record had seen. Conflicts between concurrent commands
then void some of them, and everything is judged again without those, so whatever rested on them falls too.
"""

from collections.abc import Iterable, Mapping

from buzznode.community import channel_rules, roster_rules
from buzznode.community.conflicts import strongest_conflicts
from buzznode.community.graph import Graph, Record
from buzznode.community.judgement import Judgement
from buzznode.community.registers import Registers
from buzznode.errors import Refused
from buzznode.nostr import kinds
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

    def add(self, events: Iterable[Event]) -> list[Judgement] | None:
        """Take commands, and records in an order in which each connects.

        If they only continue the graph, nothing is concurrent and nothing is voided: they are applied and
        returned. Otherwise the caller must `refold`.
        """
        records, continues = [], True
        for event in events:
            if event.kind == kinds.ORDER_RECORD:
                records.append(event)
            else:
                continues &= event.id not in self.graph.ordered
                self.commands[event.id] = event
        placed = []
        for event in records:
            continues &= event.tag("command") not in self.graph.ordered
            placed.append(self.graph.add(event))
            continues &= len(self.graph.heads) == 1 and not placed[-1].unseen
        return self._replay((r for r in placed if r.command in self.commands), {}) if continues else None

    def refold(self) -> None:
        """Work the registers out afresh from the graph and the commands."""
        order = [record for record in self.graph.in_order() if record.command in self.commands]
        void: set[Record] = set()
        settled: set[Record] = set()
        unaffected: dict[Record, Judgement] = {}
        while True:
            self.registers, self.applied = Registers(), {}
            cases = self._replay((record for record in order if record not in void), unaffected)
            winners, losers = strongest_conflicts(cases, self.graph, settled)
            if not losers:
                return
            void |= losers
            settled |= winners
            # Everything rests on the roster, but no channel rests on another.
            shaken = {channel_of_command(self.commands[record.command]) for record in losers}
            sound = (case for case in cases if channel_of_command(case.command) not in shaken)
            unaffected = {} if None in shaken else {case.record: case for case in sound}

    def _replay(self, records: Iterable[Record], judged: Mapping[Record, Judgement]) -> list[Judgement]:
        cases = []
        for record in records:
            earlier = self.applied.get(record.command)
            if earlier and any(case.record.precedes(record) for case in earlier):
                continue  # an old command, ordered again to make it take effect twice
            try:
                case = judged.get(record) or self.judge(self.commands[record.command], record)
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


def channel_of_command(command: Event) -> str | None:
    return command.tag("h") if command.kind in kinds.CHANNEL_COMMANDS else None
