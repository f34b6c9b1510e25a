"""What docs/communities.md says that a set of signed events amounts to, worked out by brute force.

It imports nothing of buzznode's, and reads events as plain JSON. Each person has one node, which orders their
commands and their agent's, so a departure is never concurrent with the leaver's own commands.
"""

from dataclasses import dataclass, field
from functools import cache
from math import inf

RANK = {None: 0, "guest": 1, "member": 2, "admin": 3, "owner": 4}
CREATOR = 5
CLOSED = {"visibility": "private", "join_role": "guest"}
ROSTER = "roster"


def tag(event, name):
    return next((each[1] for each in event["tags"] if each[0] == name), None)


@dataclass(eq=False)
class Command:
    event: dict
    record: str
    past: frozenset  # of records
    time: int
    rank: int = 0
    sets: dict = field(default_factory=dict)  # (scope, what) -> value
    takes_away: bool = False
    departs: bool = False  # gives up its author's own place, or their agent's
    rests_on: set = field(default_factory=set)  # of (scope, what)

    @property
    def scope(self):
        return tag(self.event, "h") or ROSTER

    def saw(self, other):
        return other.record in self.past

    def is_concurrent_with(self, other):
        return self is not other and not self.saw(other) and not other.saw(self)


class Model:
    def __init__(self, events):
        self.events = {event["id"]: event for event in events}
        [self.founding] = self.of_kind(47000)
        proofs = ((e["pubkey"], tag(e, "auth")) for e in self.of_kind(0))
        self.owners = {agent: owner for agent, owner in proofs if owner}
        commands, void, settled = self.ordered_commands(), set(), set()
        while True:
            self.counted = []
            for command in commands:
                if command not in void and self.judge(command):
                    self.counted.append(command)
            conflicts = [each for each in self.conflicts() if each[2] not in settled]
            if not conflicts:
                break
            strongest = max(strength for strength, _, _ in conflicts)
            settled |= {winner for strength, winner, _ in conflicts if strength == strongest}
            void |= {loser for strength, _, loser in conflicts if strength == strongest}
        self.voided = len(commands) - len(self.counted)

    def of_kind(self, kind):
        return [event for event in self.events.values() if event["kind"] == kind]

    def ordered_commands(self):
        @cache
        def past(record):
            before = [each[1] for each in self.events[record]["tags"] if each[0] == "prev"]
            return frozenset(before).union(*map(past, before))

        commands = [
            Command(event, record["id"], past(record["id"]), max(event["created_at"], record["created_at"]))
            for record in self.of_kind(47001)
            if (event := self.events.get(tag(record, "command")))
        ]
        return sorted(commands, key=lambda command: len(command.past))

    def value(self, scope, what, seen_by=None):
        if (scope, what) == (ROSTER, self.founding["pubkey"]):
            return "owner"
        key = scope, what
        setters = [c for c in self.counted if key in c.sets and (seen_by is None or seen_by.saw(c))]
        last = [c for c in setters if not any(other.saw(c) for other in setters)]
        if losses := [c.sets[key] for c in last if c.takes_away]:
            return min(losses, key=RANK.get) if len(what) == 64 else CLOSED[what]
        standing = [c for c in last if not any(o.takes_away and o.is_concurrent_with(c) for o in setters)]
        is_role = len(what) == 64

        def strength(c):
            weight = RANK[c.sets[key]] if is_role else c.sets[key] in CLOSED.values()
            return weight, c.event["created_at"], c.event["id"]

        return max(standing or last, key=strength).sets[key] if last else None

    def judge(self, command):
        """Whether it was allowed by what it had seen. If so, it is left saying what it sets."""
        event, scope = command.event, command.scope
        kind, author, target = event["kind"], event["pubkey"], tag(event, "p")
        person = self.owners.get(author, author)
        command.sets, command.takes_away, command.departs = {}, False, False
        command.rests_on = {(ROSTER, person), (scope, author)}

        def get(what):
            return self.value(scope, what, command)

        def rank(member):
            return CREATOR if get(member) == "owner" and get("creator") == member else RANK[get(member)]

        def give(role):
            command.sets[scope, target] = role
            command.takes_away = role is None or RANK[role] < RANK[get(target)]

        if not self.value(ROSTER, person, command):
            return False
        command.rank, role = rank(author), tag(event, "role")
        is_admin = command.rank >= RANK["admin"]
        outranks = target and is_admin and command.rank > rank(target)
        outsiders_role = (get("join_role") or "member") if get("visibility") == "open" else None
        may_write = RANK[get(author) or outsiders_role] >= RANK["member"]
        if kind in (9000, 9005, 9021) and not get(author):
            command.rests_on |= {(scope, what) for what in CLOSED}
        if kind == 9030:
            if RANK[role] > rank(target):
                give(role)
            return command.rank > RANK[role]
        if kind == 9031:
            give(None)
            return outranks
        if kind == 9032:
            give(role)
            return command.rank == RANK["owner"] and get(target) in ("member", "admin")
        if kind == 28936:
            target, command.departs = author, True
            give(None)
            return get(author) in ("member", "admin")
        if kind == 9007:
            values = {"creator": author, author: "owner", "visibility": tag(event, "visibility") or "open"}
            command.sets = {(scope, what): value for what, value in values.items()}
            return True
        if kind == 47002:
            members = {each[1]: "member" for each in event["tags"] if each[0] == "p"}
            values = {"creator": tag(event, "opener"), "visibility": "private", **members}
            command.sets = {(scope, what): value for what, value in values.items()}
            return not get("creator")
        if not get("creator"):
            return False
        if kind == 9021:
            command.sets = {} if get(author) else {(scope, author): outsiders_role}
            return get(author) or outsiders_role
        if kind == 9022 or (kind == 9001 and not outranks):
            target = target or author
            command.departs, command.rank = True, rank(target)
            give(None)
            return get(author) and author in (target, self.owners.get(target))
        if kind == 9000:
            if get(target) == role:
                return get(author) or outsiders_role
            give(role)
            if role == "guest" and not get(target):  # which takes away the voice of an outsider
                command.takes_away = is_admin
                return is_admin or (may_write and outsiders_role != "member")
            may_give = RANK[role] <= max(RANK[get(author)], RANK["member"])
            return may_write and may_give and (outranks or not get(target))
        if kind == 9001:
            give(None)
            return outranks
        if kind == 9002:
            [what] = [name for name in ("topic", "archived", *CLOSED) if tag(event, name)]
            command.sets[scope, what] = tag(event, what)
            command.takes_away = tag(event, what) == CLOSED.get(what) != get(what)
            if what == "topic" or is_admin:
                return command.rank >= RANK["member"]
            agents = [a for a, owner in self.owners.items() if owner == author and get(a) == "owner"]
            command.rank = RANK["owner"]
            command.rests_on |= {(scope, agent) for agent in agents}
            return bool(agents)
        assert kind == 9005
        if is_admin:
            command.sets[scope, f"hides {tag(event, 'e')}"] = True
        return may_write

    def conflicts(self):
        """Each as its strength, its winner and its loser."""
        for winner in self.counted:
            strength = (winner.scope == ROSTER, winner.rank)
            for loser in filter(winner.is_concurrent_with, self.counted):
                for key, value in winner.sets.items():
                    if winner.takes_away:
                        if key in loser.rests_on:
                            yield (*strength, 0), winner, loser
                    elif value in ("admin", "owner") and key in loser.sets:
                        is_removal = loser.takes_away and not loser.departs
                        if is_removal and loser.rank <= RANK[value]:
                            yield (*strength, 1), winner, loser

    def roles(self, scope):
        named = {what for c in self.counted for at, what in c.sets if at == scope and len(what) == 64}
        roles = {member: self.value(scope, member) for member in {*named, self.founding["pubkey"]}}
        return {member: role for member, role in roles.items() if role}

    def since(self, scope, member, holds, *, or_last=True):
        """When they were brought down to such a role for good, if they were."""
        setters = [c for c in self.counted if (scope, member) in c.sets]
        losses = [c for c in setters if c.takes_away and holds(c.sets[scope, member])]
        others = [c for c in setters if not holds(c.sets[scope, member])]
        standing = [c.time for c in losses if not any(other.saw(c) for other in others)]
        return min(standing, default=max((c.time for c in losses if or_last), default=None))

    def outsiders_deadline(self, scope):
        is_open = self.value(scope, "visibility") == "open" and self.value(scope, "join_role") != "guest"
        return inf if is_open else self.last_closing(scope)

    def last_closing(self, scope):
        """Of those that came while an outsider could post on some node."""

        def was_open(command, what):
            beside = (c.sets.get((scope, what)) for c in self.counted if c.is_concurrent_with(command))
            return {self.value(scope, what, command), *filter(None, beside)} != {CLOSED[what]}

        closings = (c for c in self.counted if c.takes_away and any((scope, w) in c.sets for w in CLOSED))
        return max((c.time for c in closings if all(was_open(c, what) for what in CLOSED)), default=-1)

    def deadline(self, scope, member):
        """The last date that their messages may bear."""
        role, as_outsider, as_member = self.value(scope, member), self.outsiders_deadline(scope), -1
        if RANK[role] >= RANK["member"]:
            return inf
        if role == "guest":
            silenced = self.since(scope, member, lambda role: role == "guest", or_last=False)
            as_outsider = min(as_outsider, silenced) if silenced else self.last_closing(scope)
        if any(RANK[c.sets.get((scope, member))] >= RANK["member"] for c in self.counted):
            as_member = self.since(scope, member, lambda role: role in (None, "guest"))
        return max(as_member, as_outsider)

    def history(self, channel):
        def shows(event):
            author = event["pubkey"]
            limit = min(
                self.deadline(ROSTER, self.owners.get(author, author)), self.deadline(channel, author)
            )
            return tag(event, "h") == channel and event["created_at"] <= limit

        deleted = {tag(event, "e") for event in self.of_kind(5)}
        texts = {
            event["id"]: event["content"]
            for event in filter(shows, self.of_kind(9))
            if event["id"] not in deleted and not self.value(channel, f"hides {event['id']}")
        }
        edits = [event for event in self.of_kind(40003) if tag(event, "e") in texts and shows(event)]
        for edit in sorted(edits, key=lambda event: event["created_at"]):
            texts[tag(edit, "e")] = edit["content"]
        return texts

    def view(self, member):
        """The roster, and each channel that they may read."""
        roster = self.roles(ROSTER)
        return roster, {
            channel: {
                "members": self.roles(channel),
                "archived": self.value(channel, "archived") == "true",
                "topic": self.value(channel, "topic") or "",
                "history": self.history(channel),
            }
            for channel in {c.scope for c in self.counted} - {ROSTER}
            if self.owners.get(member, member) in roster
            and (self.value(channel, member) or self.value(channel, "visibility") == "open")
        }
