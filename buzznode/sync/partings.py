"""What someone who has lost access must still be sent, so that their node learns of it.

A removal takes effect only on a node that can judge it, so it goes with the commands before it in the order
graph. Its target could read all of those. Nothing later or concurrent goes: whoever signs a record chooses
what it is concurrent with.

What is fit for anyone holds less, since its reader may never have seen the channel while it was open.
"""

from collections.abc import Collection, Iterator

from buzznode.community.closing import has_words
from buzznode.community.fold import Fold, channel_of_command
from buzznode.community.graph import Record, reach
from buzznode.community.registers import COMMUNITY, Key, Write
from buzznode.nostr import kinds
from buzznode.nostr.event import Event

_GRANTS = (kinds.ROSTER_ADD, kinds.CHANNEL_ADD, kinds.DM_ADD)


def partings(fold: Fold, readers: Collection[str], scopes: Collection[str]) -> set[str]:
    """The ids of the events that tell `readers` how they lost these channels, or the community itself."""
    void_grants: dict[str, list[Event]] = {}
    for command in fold.commands.values() if scopes else ():
        if command.kind in _GRANTS and command.id not in fold.applied:
            void_grants.setdefault(_scope_of(command), []).append(command)
    pasts = {
        scope: reach(losses)
        for scope in scopes
        if (losses := list(_losses(fold, scope, readers, void_grants.get(scope, []))))
    }
    ids = set()
    for record in fold.graph.records.values() if pasts else ():
        if COMMUNITY in pasts and _is_within(record, pasts[COMMUNITY]):
            ids.add(record.id)
        if (body := fold.commands.get(record.command)) and _is_within(record, pasts.get(_scope_of(body), {})):
            ids.add(body.id)
    return ids


def closings(fold: Fold, channels: Collection[str]) -> set[str]:
    """The ids of the commands that made these channels private, and of those that gave their authors rank.

    None of them holds a name or a topic. They mean something only to a node that has the channel already.
    """
    writes, ids = [write for channel in channels for write in _closings(fold, channel)], set[str]()
    while writes:
        command = writes.pop().command
        if command.id not in ids and command.kind != kinds.CHANNEL_CREATE:
            ids.add(command.id)
            for case in fold.applied[command.id]:
                roles = (key for key in case.grounds if key.scope != COMMUNITY and key.field == "role")
                writes += filter(None, (fold.registers.winner(key, case.record) for key in roles))
    return ids


def _scope_of(command: Event) -> str:
    return channel_of_command(command) or COMMUNITY


def _is_within(record: Record, past: dict[int, int]) -> bool:
    return past.get(record.chain, 0) >= record.depth


def _losses(fold: Fold, scope: str, readers: Collection[str], void_grants: list[Event]) -> Iterator[Record]:
    yield from (write.record for write in _closings(fold, scope))
    for reader in readers:
        yield from (w.record for w in _revocations(fold, Key(scope, "role", reader)) if w.value is None)
    # Someone whose addition was voided loses access through whatever befell those who let them in.
    invited = set(readers)
    while sponsors := {g.pubkey for g in void_grants if not invited.isdisjoint(g.values("p"))} - invited:
        invited |= sponsors
        for sponsor in sponsors:
            yield from (write.record for write in _revocations(fold, Key(scope, "role", sponsor)))


def _closings(fold: Fold, channel: str) -> Iterator[Write]:
    """One with words in it comes only in another relay's history, whose channels no node had before."""
    return (write for write in _revocations(fold, Key(channel, "visibility")) if not has_words(write.command))


def _revocations(fold: Fold, key: Key) -> Iterator[Write]:
    """Those that took something away: an admin may also remove someone who was never there."""
    for write in fold.registers.history(key):
        if write.revokes and (before := fold.registers.winner(key, write.record)) and before.value:
            yield write
