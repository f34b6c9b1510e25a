"""One command, weighed against the state that its order record had seen."""

from collections.abc import Callable
from typing import Any

from buzznode.community.graph import Record
from buzznode.community.registers import COMMUNITY, Key, Registers, Write
from buzznode.community.roles import OWNER, RANKS, is_admin
from buzznode.errors import Refused
from buzznode.nostr.attestation import owner_of_event
from buzznode.nostr.event import Event, is_hex32

NOT_ADMITTED = "restricted: not a relay member"
NOT_AUTHORIZED = "invalid: actor not authorized"


class Judgement:
    """Rules read the past through this and leave their effect in it. They refuse by raising `Refused`."""

    def __init__(
        self,
        command: Event,
        record: Record,
        founding: Event,
        registers: Registers,
        owner_of: Callable[[str], str | None],
    ) -> None:
        self.command = command
        self.author = command.pubkey
        self.record = record
        self.founding = founding
        self.registers = registers
        self.owner_of = owner_of
        self.writes: list[Write] = []
        self.grounds: set[Key] = set()  # the rights that it relied on
        self.rank = 0  # with which its author acts
        self.departs = False  # gives up a place of its author's own, or of their agent's
        self.reply = ""  # for the OK

    def get(self, key: Key) -> Any:
        if key == (COMMUNITY, "role", self.founding.pubkey):
            return OWNER
        write = self.registers.winner(key, self.record)
        return write.value if write else None

    def rely_on(self, key: Key) -> Any:
        self.grounds.add(key)
        return self.get(key)

    def set(self, key: Key, value: Any, *, revokes: bool = False, weight: int = 0) -> None:
        self.writes.append(Write(key, value, self.record, self.command, revokes, weight))

    def set_role(self, scope: str, member: str, role: str | None, *, silences: bool = False) -> None:
        key = Key(scope, "role", member)
        revokes = silences or role is None or RANKS[role] < RANKS[self.get(key)]
        # The higher of two grants wins, or anyone could demote an admin with a backdated addition.
        self.set(key, role, revokes=revokes, weight=-RANKS[role] if revokes else RANKS[role])

    def target(self) -> str:
        targets = self.command.values("p")
        if len(targets) != 1 or not is_hex32(targets[0]):
            raise Refused("invalid: exactly one p tag with a public key is required")
        return targets[0]

    def require(self, allowed: object, reason: str = NOT_AUTHORIZED) -> None:
        if not allowed:
            raise Refused(reason)

    def check_standing(self) -> None:
        """The record must be signed by someone who may speak for the author, who must belong here."""
        self.require(
            self.command.tag("community") in (None, self.founding.id),
            "invalid: this command belongs to another community",
        )
        signer = self.record.signer
        sponsor = self.author
        if not self.get(Key(COMMUNITY, "role", sponsor)) or signer != sponsor:
            owner = self.owner_of(self.author) or owner_of_event(self.command)
            if owner and not self.get(Key(COMMUNITY, "role", sponsor)):
                sponsor = owner
            self.require(
                signer in (self.author, owner) or is_admin(self.rely_on(Key(COMMUNITY, "role", signer))),
                "restricted: this node cannot order your commands; send them to your own node or an admin's",
            )
        standing = Key(COMMUNITY, "role", sponsor)
        if not self.rely_on(standing):
            # An admin may vouch for a stranger, as in imported history, but not for someone removed.
            self.require(
                not self.registers.winner(standing, self.record)
                and is_admin(self.rely_on(Key(COMMUNITY, "role", signer))),
                NOT_ADMITTED,
            )
