"""What docs/communities.md says that a set of signed events amounts to, worked out by brute force.

It imports nothing of buzznode's, and reads events as plain JSON. It leaves out what tests/community covers:
guests, leaving the roster, commands given by agents, and a departure beside the leaver's own commands.
"""

from dataclasses import dataclass, field
from functools import cache
from math import inf

RANK = {None: 0, "member": 1, "admin": 2, "owner": 3}
CREATOR = 4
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
    is_by_outsider: bool = False  # so it rests on the channel being open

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
            return min(losses, key=RANK.get) if len(what) == 64 else "private"
        standing = [c for c in last if not any(o.takes_away and o.is_concurrent_with(c) for o in setters)]
        is_role = len(what) == 64

        def strength(c):
            weight = RANK[c.sets[key]] if is_role else c.sets[key] == "private"
            return weight, c.event["created_at"], c.event["id"]

        return max(standing or last, key=strength).sets[key] if last else None

    def judge(self, command):
        """Whether it was allowed by what it had seen. If so, it is left saying what it sets."""
        event, scope = command.event, command.scope
        kind, author, target = event["kind"], event["pubkey"], tag(event, "p")
        command.sets, command.takes_away, command.departs = {}, False, False

        def get(what):
            return self.value(scope, what, command)

        def rank(member):
            return CREATOR if get(member) == "owner" and get("creator") == member else RANK[get(member)]

        def give(role):
            command.sets[scope, target] = role
            command.takes_away = role is None or RANK[role] < RANK[get(target)]

        if not self.value(ROSTER, author, command):
            return False
        command.rank, role = rank(author), tag(event, "role")
        outranks = target and command.rank >= RANK["admin"] and command.rank > rank(target)
        may_write = get(author) or get("visibility") == "open"
        command.is_by_outsider = kind in (9000, 9005, 9021) and not get(author)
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
            command.sets = {} if get(author) else {(scope, author): "member"}
            return may_write
        if kind == 9022 or (kind == 9001 and not outranks):
            target = target or author
            command.departs, command.rank = True, rank(target)
            give(None)
            return get(author) and author in (target, self.owners.get(target))
        if kind == 9000:
            if get(target) == role:
                return may_write
            give(role)
            return may_write and (outranks or not get(target)) and RANK[role] <= max(RANK[get(author)], 1)
        if kind == 9001:
            give(None)
            return outranks
        if kind == 9002:
            [what] = [name for name in ("topic", "archived", "visibility") if tag(event, name)]
            command.sets[scope, what] = tag(event, what)
            command.takes_away = tag(event, what) == "private" != get(what)
            return command.rank >= RANK["member" if what == "topic" else "admin"]
        assert kind == 9005
        if command.rank >= RANK["admin"]:
            command.sets[scope, f"hides {tag(event, 'e')}"] = True
        return may_write

    def conflicts(self):
        """Each as its strength, its winner and its loser."""
        for winner in self.counted:
            target, scope = tag(winner.event, "p") or winner.event["pubkey"], winner.scope
            strength = (scope == ROSTER, winner.rank)
            for loser in filter(winner.is_concurrent_with, self.counted):
                is_targets = loser.event["pubkey"] == target and scope in (ROSTER, loser.scope)
                if winner.event["kind"] == 9002:
                    if winner.takes_away and loser.scope == scope and loser.is_by_outsider:
                        yield (*strength, 0), winner, loser
                elif (scope, target) not in winner.sets:
                    break
                elif winner.takes_away:
                    if is_targets:
                        yield (*strength, 0), winner, loser
                elif loser.takes_away and (scope, target) in loser.sets:
                    is_outranked = loser.rank <= RANK[winner.sets[scope, target]]
                    if is_outranked and not loser.departs:
                        yield (*strength, 1), winner, loser

    def roles(self, scope):
        named = {what for c in self.counted for at, what in c.sets if at == scope and len(what) == 64}
        roles = {member: self.value(scope, member) for member in {*named, self.founding["pubkey"]}}
        return {member: role for member, role in roles.items() if role}

    def deadline(self, scope, member):
        """The last date that their messages may bear."""
        if self.value(scope, member) or self.value(scope, "visibility") == "open":
            return inf
        setters = [c for c in self.counted if (scope, member) in c.sets]
        grants = [c for c in setters if c.sets[scope, member]]
        removals = [c for c in setters if c not in grants]
        standing = [c.time for c in removals if not any(grant.saw(c) for grant in grants)]
        lost = min(standing, default=max((c.time for c in removals), default=-1)) if grants else -1
        closings = (c.time for c in self.counted if c.takes_away and (scope, "visibility") in c.sets)
        return max([lost, *closings])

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
            if member in roster
            and (self.value(channel, member) or self.value(channel, "visibility") == "open")
        }
