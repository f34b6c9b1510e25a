"""Hiding and showing stored content when rights change."""

from collections.abc import Iterator

from buzznode.community.state import Channel, State
from buzznode.nostr import kinds
from buzznode.nostr.event import is_hex32
from buzznode.nostr.filter import Filter
from buzznode.store import rows
from buzznode.store.entry import HIDDEN, SHOWN, Entry
from buzznode.store.names import Names
from buzznode.store.transaction import Transaction

_NOT_CONTENT = kinds.CONTROL | kinds.LOCAL_ONLY


def reconcile(transaction: Transaction, old: State, new: State, changed: list[Channel]) -> None:
    """Make the log agree with `new.shows`, looking only where `old` and `new` could disagree."""
    suspects: list[Entry] = []
    for wanted in _newly_forbidden(old, new, changed, transaction.names):
        suspects += transaction.matching(wanted)
    db, names = transaction.db, transaction.names
    if _standing_changed(old, new):
        suspects += rows.where(db, names, "state = 1")
    else:
        for channel in changed:
            suspects += rows.where(db, names, "state = 1 AND channel = ?", names.number(channel.id))
    for entry in {entry.seq: entry for entry in suspects}.values():
        if entry.event.kind not in _NOT_CONTENT and entry.channel not in new.deleted_channels:
            state = SHOWN if new.shows(entry.event, entry.channel) else HIDDEN
            if state != entry.state:
                transaction.set_state(entry, state)
    honour_new_owners(transaction, old, new)


def honour_new_owners(transaction: Transaction, old: State, new: State) -> None:
    """They may have deleted their agent's events before it was known to be theirs."""
    for owner in {owner for agent, owner in new.owners.items() if old.owners.get(agent) != owner}:
        transaction.honour_deletions_by(owner)


def _standing_changed(old: State, new: State) -> bool:
    return (old.roster, old.admitted_until, old.owners) != (new.roster, new.admitted_until, new.owners)


def _newly_forbidden(old: State, new: State, changed: list[Channel], names: Names) -> Iterator[Filter]:
    if _standing_changed(old, new):
        known = {*old.roster, *old.admitted_until, *old.owners}
        lost = {a: d for a in known if (d := new.admission_deadline(a)) < old.admission_deadline(a)}
        if lost:
            # An agent with no profile is admitted by a tag on each event, which may name any of those.
            untraced = {name for name in names.values.values() if is_hex32(name)} - new.roster.keys()
            lost = dict.fromkeys(untraced, min(lost.values())) | lost
        for author, deadline in lost.items():
            yield Filter(authors=[author], since=int(deadline) + 1)
    for gone in old.channels.keys() - new.channels.keys() - new.deleted_channels.keys():
        yield Filter(channels=[gone])  # its creation was voided
    for channel in changed:
        before = old.channels.get(channel.id)
        if before is None:
            yield Filter(channels=[channel.id])  # its deletion may have been voided
            continue
        if hidden := channel.hidden - before.hidden:
            yield Filter(ids=hidden)
            yield Filter(kinds=[kinds.EDIT], tags={"e": hidden})
        # The empty key stands for everyone who was never a member.
        for author in {"", *before.members, *before.posted_until, *channel.members}:
            if (deadline := channel.post_deadline(author)) < before.post_deadline(author):
                yield Filter(
                    channels=[channel.id], authors=[author] if author else None, since=int(deadline) + 1
                )
