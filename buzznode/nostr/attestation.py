"""Owner attestation (NIP-OA): the `auth` tag by which an owner vouches for an agent."""

import re
from functools import lru_cache
from hashlib import sha256

from buzznode.nostr.event import Event, Tag, signature_holds

_CLAUSE = re.compile(r"(kind=|created_at<|created_at>)(0|[1-9][0-9]{0,9})")


def attestation_digest(agent: str, conditions: str) -> bytes:
    """What the owner signs."""
    return sha256(f"nostr:agent-auth:{agent}:{conditions}".encode()).digest()


@lru_cache(maxsize=1024)
def _signed_clauses(agent: str, owner: str, conditions: str, sig: str) -> list[tuple[str, int]] | None:
    clauses = []
    for text in conditions.split("&") if conditions else ():
        clause = _CLAUSE.fullmatch(text)
        if not clause or int(clause[2]) > (65535 if clause[1] == "kind=" else 2**32 - 1):
            return None
        clauses.append((clause[1], int(clause[2])))
    signed = owner != agent and signature_holds(owner, attestation_digest(agent, conditions), sig)
    return clauses if signed else None


def attested_owner(tag: Tag, agent: str, created_at: int, kind: int | None = None) -> str | None:
    """The owner that this tag proves for `agent` at that time. Without `kind`, kind clauses are ignored."""
    if len(tag) != 4 or tag[0] != "auth":
        return None
    clauses = _signed_clauses(agent, *tag[1:])
    if clauses is None:
        return None
    for test, value in clauses:
        if (
            (test == "kind=" and kind not in (None, value))
            or (test == "created_at<" and created_at >= value)
            or (test == "created_at>" and created_at <= value)
        ):
            return None
    return tag[1]


def auth_tag(event: Event) -> Tag | None:
    """The event's `auth` tag. Two of them count as none."""
    tags = [tag for tag in event.tags if tag[0] == "auth"]
    return tags[0] if len(tags) == 1 else None


def owner_of_event(event: Event) -> str | None:
    """The owner that an event proves for its author."""
    tag = auth_tag(event)
    return attested_owner(tag, event.pubkey, event.created_at, event.kind) if tag else None
