"""What a reaction, an edit or a deletion is aimed at. One with no `h` tag belongs in its target's channel."""

from buzznode.community.shape import is_always_global
from buzznode.nostr import kinds
from buzznode.nostr.event import Event
from buzznode.store.entry import AUTHOR_ONLY, address_of
from buzznode.store.log import EventLog, Trace
from buzznode.store.transaction import parse_coordinate

#: The kinds that need not name their channel.
PLACED_BY_TARGET = frozenset({kinds.REACTION, kinds.DELETION})


def target_of(event: Event) -> str:
    """An id, or the `kind:pubkey:d` that a deletion may give instead."""
    ids = event.values("e")
    return ids[-1] if ids else event.tag("a") or ""


def names_of(event: Event) -> list[str]:
    """Each way in which it can be a target."""
    address = address_of(event)
    return [event.id] if address is None else [event.id, f"{event.kind}:{event.pubkey}:{address}"]


def trace_of(log: EventLog, target: str) -> Trace | None:
    """For an address, that of the newest version that was ever stored."""
    if coordinate := parse_coordinate(target):
        kind, author, address = coordinate
        sql = "SELECT lower(hex(id)) FROM events WHERE author = ? AND kind = ? AND address = ?"
        target = log.db.value(sql, log.names.number(author), kind, address) or ""
    return log.trace(target)


def says_where_it_belongs(deletion: Event) -> bool:
    """By naming its channel, or a kind that is never in one, or that no other member is ever sent."""
    kind = deletion.tag("k") or ""
    coordinate = parse_coordinate(deletion.tag("a") or f"{kind}::")
    is_global = coordinate is not None and (is_always_global(coordinate[0]) or coordinate[0] in AUTHOR_ONLY)
    return deletion.has("h") or is_global
