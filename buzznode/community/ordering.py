"""The order record that this node signs for a live command: what it follows, and its date."""

import time
from collections.abc import Iterator

from msgspec.structs import replace

from buzznode.community.fold import Fold
from buzznode.community.graph import MAX_UNSEEN, record_tags
from buzznode.community.judgement import Judgement
from buzznode.community.roles import ADMIN
from buzznode.community.state import State
from buzznode.custody.signer import Signer
from buzznode.nostr import kinds
from buzznode.nostr.event import Event
from buzznode.nostr.filter import Filter
from buzznode.store.log import EventLog

#: Clients date a message a little ahead to keep it in order. A removal must not hide one just accepted.
_MAX_LEAD_SECONDS = 10
#: Nor one that it has seen from a node whose clock has drifted. Any more would let dates outlast it.
_MAX_DRIFT_SECONDS = 86400
_CONVERSATION = kinds.MESSAGES | {kinds.EDIT, kinds.REACTION}


def order(command: Event, signer: Signer, fold: Fold, state: State, log: EventLog) -> tuple[Judgement, Event]:
    """What the command would do, and its record. Changes nothing. Raises `Refused`."""
    now = int(time.time())
    ahead = log.newest(Filter(kinds=kinds.MESSAGES, since=now + 1, until=now + _MAX_LEAD_SECONDS))
    tags = record_tags(fold.founding.id, command.id, fold.graph.latest(), _unseen(command, fold, state))

    def dated(date: int) -> tuple[Judgement, Event]:
        record = signer.sign(kinds.ORDER_RECORD, tags, created_at=date)
        return fold.judge(command, fold.graph.place(record)), record

    case, record = dated(ahead.event.created_at if ahead else now)
    seen = max(_dates_at_stake(case, state, log, now), default=0)
    return dated(seen) if seen > record.created_at else (case, record)


def _dates_at_stake(case: Judgement, state: State, log: EventLog, now: int) -> Iterator[int]:
    """Of what those who lose a right have written by a clock that is ahead of ours."""
    wanted = Filter(kinds=_CONVERSATION, since=now + 1, until=now + _MAX_DRIFT_SECONDS)
    for key in (write.key for write in case.writes if write.revokes):
        channel = state.channels.get(key.scope)
        for entry in log.find(replace(wanted, channels=[channel.id]) if channel else wanted):
            author = entry.event.pubkey
            if key.field == "role":
                is_hit = key.subject == author or (not channel and key.subject == state.owners.get(author))
            else:
                is_hit = channel is not None and author not in channel.members
            if is_hit:
                yield entry.event.created_at


def _unseen(command: Event, fold: Fold, state: State) -> list[str]:
    """The records of an admin who is being removed or demoted, whose commands have not come here."""
    target = command.tag("p") or ""
    if command.kind not in (kinds.ROSTER_REMOVE, kinds.ROSTER_ROLE) or state.roster.get(target) != ADMIN:
        return []
    records = fold.graph.records.values()
    return [r.id for r in records if r.signer == target and r.command not in fold.commands][-MAX_UNSEEN:]
