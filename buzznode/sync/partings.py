"""What someone who has lost access must still be sent, so that their node learns of it.

A removal takes effect only on a node that can judge it, so it goes with the commands before it in the order
graph. Its target could read all of those. Nothing later or concurrent goes: whoever signs a record chooses
what it is concurrent with.

That a channel is not open goes to people who may never have seen it, so it goes with far less.
"""

from collections.abc import Collection, Iterable, Iterator

from buzznode.community.closing import has_words
from buzznode.community.fold import Fold, channel_of_command
from buzznode.community.graph import Record, reach
from buzznode.community.registers import COMMUNITY, Key, Write
from buzznode.nostr import kinds
from buzznode.nostr.event import Event

_GRANTS = (kinds.ROSTER_ADD, kinds.CHANNEL_ADD, kinds.DM_ADD)


def partings(fold: Fold, readers: Collection[str], scopes: Collection[str]) -> set[str]:
    """The ids of the events that tell `readers` how they lost these channels, or the community itself."""
    pasts = {
        scope: reach(losses)
        for scope, void in _void_commands(fold, scopes).items()
        if (losses := [write.record for write in _losses(fold, scope, readers, void)])
    }
    ids = set()
    for record in fold.graph.records.values() if pasts else ():
        if COMMUNITY in pasts and _is_within(record, pasts[COMMUNITY]):
            ids.add(record.id)
        if (body := fold.commands.get(record.command)) and _is_within(record, pasts.get(_scope_of(body), {})):
            ids.add(body.id)
    return ids


def closings(fold: Fold, channels: Collection[str]) -> set[str]:
    """The ids of the commands that made or kept these channels private, and that gave their authors rank.

    None of them holds a name or a topic. They mean something only to a node that has the channel already.
    """
    writes, ids = list[Write](), set[str]()
    for channel, void in _void_commands(fold, channels).items():
        openers = {c.pubkey for c in void if c.kind == kinds.CHANNEL_EDIT and c.tag("visibility") == "open"}
        # An owner may act by their agent's rank.
        openers |= {agent for agent, owner in fold.owners.items() if owner in openers}
        writes += [*_closings(fold, channel), *_kept_private(fold, channel)]
        writes += _revocations_of(fold, channel, openers | _sponsors(openers, void))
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


def _void_commands(fold: Fold, scopes: Collection[str]) -> dict[str, list[Event]]:
    found: dict[str, list[Event]] = {scope: [] for scope in scopes}
    for command in fold.commands.values() if scopes else ():
        if command.id not in fold.applied and (scope := _scope_of(command)) in found:
            found[scope].append(command)
    return found


def _losses(fold: Fold, scope: str, readers: Collection[str], void: list[Event]) -> Iterator[Write]:
    yield from _closings(fold, scope)
    yield from (write for write in _revocations_of(fold, scope, readers) if write.value is None)
    yield from _revocations_of(fold, scope, _sponsors(readers, void))


def _sponsors(members: Collection[str], void: list[Event]) -> set[str]:
    """Someone whose addition was voided loses their place through whatever befell those who let them in."""
    grants, invited = [command for command in void if command.kind in _GRANTS], set(members)
    while sponsors := {g.pubkey for g in grants if not invited.isdisjoint(g.values("p"))} - invited:
        invited |= sponsors
    return invited.difference(members)


def _closings(fold: Fold, channel: str) -> Iterator[Write]:
    """One with words in it comes only in another relay's history, whose channels no node had before."""
    return (write for write in _revocations(fold, Key(channel, "visibility")) if not has_words(write.command))


def _kept_private(fold: Fold, channel: str) -> Iterator[Write]:
    """Making a private channel private takes nothing away, and still beats a concurrent opening."""
    history = fold.registers.history(Key(channel, "visibility"))
    openings = [write.record for write in history if write.value == "open"]
    for write in history:
        is_rival = write.value == "private" and any(map(write.record.is_concurrent_with, openings))
        if is_rival and not has_words(write.command):
            yield write


def _revocations_of(fold: Fold, scope: str, members: Iterable[str]) -> Iterator[Write]:
    for member in members:
        yield from _revocations(fold, Key(scope, "role", member))


def _revocations(fold: Fold, key: Key) -> Iterator[Write]:
    """Those that took something away: an admin may also remove someone who was never there."""
    for write in fold.registers.history(key):
        if write.revokes and (before := fold.registers.winner(key, write.record)) and before.value:
            yield write
