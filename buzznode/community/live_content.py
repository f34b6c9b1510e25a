"""Buzz's rules for content written here and now. They may depend on what has arrived so far."""

import time
from collections.abc import Callable

from buzznode.community.channel_rules import NOT_A_MEMBER
from buzznode.community.limits import CLOCK_WINDOW_SECONDS, MAX_THREAD_DEPTH
from buzznode.community.state import State
from buzznode.community.targets import says_where_it_belongs, target_of, trace_of
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, is_hex32
from buzznode.nostr.filter import Filter
from buzznode.nostr.threads import Thread, root_of, thread_of
from buzznode.store.entry import Entry
from buzznode.store.log import EventLog
from buzznode.store.transaction import parse_coordinate

NOT_DELETABLE = "invalid: deletion target not found or not deletable by you"
#: How many seconds behind this node's clock, and ahead of it, an event may be dated.
_USUAL_WINDOW = (CLOCK_WINDOW_SECONDS, CLOCK_WINDOW_SECONDS)
_WINDOWS = dict.fromkeys(kinds.ROSTER_COMMANDS, (120, 120)) | {
    kinds.OBSERVER_FRAME: (300, 300),
    kinds.CANVAS: (CLOCK_WINDOW_SECONDS, 300),
    kinds.GIFT_WRAP: (2 * 86400 + CLOCK_WINDOW_SECONDS, CLOCK_WINDOW_SECONDS),  # NIP-17 backdates at random
}


def check_clock(event: Event) -> None:
    lead = event.created_at - time.time()
    behind, ahead = _WINDOWS.get(event.kind, _USUAL_WINDOW)
    if not -behind <= lead <= ahead:
        raise Refused("invalid: event timestamp too far from server time")


def speaks_for(state: State, pubkey: str, author: str) -> bool:
    """Whether `pubkey` may edit and delete what `author` wrote."""
    return pubkey in (author, state.owners.get(author))


def check_content(entry: Entry, state: State, log: EventLog) -> None:
    """Raise `Refused`, or leave the entry in the channel where it belongs."""
    event = entry.event
    # The channel comes first, so that a refusal tells an outsider nothing about what is in it.
    if entry.channel:
        _check_may_post(event, entry.channel, state)
    if check := _CHECKS.get(event.kind):
        check(entry, state, log)
    elif entry.channel and (thread := thread_of(event)):
        _check_thread(thread, entry.channel, log)


def _check_may_post(event: Event, channel_id: str, state: State) -> None:
    channel = state.channels.get(channel_id)
    if channel is None or not channel.may_read(event.pubkey):
        raise Refused(NOT_A_MEMBER)
    if not channel.may_post(event.pubkey):
        raise Refused("restricted: only members can post in this channel")
    if channel.archived:
        raise Refused("invalid: channel is archived")


def _check_thread(thread: Thread, channel: str, log: EventLog) -> None:
    parent = log.get(thread.parent)
    if parent is None or parent.channel != channel:
        # A thread outlives its first message.
        trace = log.trace(thread.root) if thread.parent == thread.root and is_hex32(thread.root) else None
        if trace is None or trace.channel != channel:
            raise Refused("invalid: reply parent not found")
        return
    if root_of(parent.event) != thread.root:
        raise Refused("invalid: root tag does not match thread ancestry")
    for _ in range(MAX_THREAD_DEPTH):
        above = parent and thread_of(parent.event)
        if not above:
            return
        parent = log.get(above.parent)
    raise Refused("invalid: thread depth limit exceeded")


def _target(entry: Entry, state: State, log: EventLog, missing: str) -> Event:
    named = target_of(entry.event)
    target = log.get(named)
    if target is None and entry.event.kind == kinds.DELETION and is_hex32(named):
        # An author may still purge what an admin has hidden.
        target = next(iter(log.where("id = ?", bytes.fromhex(named))), None)
    if target is None or entry.channel not in (None, target.channel):
        raise Refused(missing)
    _place(entry, target.channel, state, missing)
    return target.event


def _place(entry: Entry, channel_id: str | None, state: State, missing: str) -> None:
    """An entry with no channel of its own joins its target in this one."""
    if channel_id and not entry.channel:
        channel = state.channels.get(channel_id)
        if channel is None or not channel.may_read(entry.event.pubkey):
            raise Refused(missing)
        _check_may_post(entry.event, channel_id, state)
        entry.channel = channel_id


def _reaction(entry: Entry, state: State, log: EventLog) -> None:
    event = entry.event
    target = _target(entry, state, log, "invalid: reaction target event not found")
    for other in log.find(Filter(kinds=[kinds.REACTION], authors=[event.pubkey], tags={"e": [target.id]})):
        if other.event.id != event.id and reaction_key(other.event) == reaction_key(event):
            raise Refused("duplicate: reaction already exists")


def reaction_key(reaction: Event) -> tuple[str, str, str]:
    """An author has one live reaction for each target and emoji."""
    return reaction.pubkey, target_of(reaction), reaction.content or "+"


def _edit(entry: Entry, state: State, log: EventLog) -> None:
    refusal = "invalid: edit target not found or not editable by you"
    target = _target(entry, state, log, refusal)
    if target.kind not in kinds.MESSAGES or not speaks_for(state, entry.event.pubkey, target.pubkey):
        raise Refused(refusal)


def _deletion(entry: Entry, state: State, log: EventLog) -> None:
    if log.trace(entry.event.id):
        return  # a repeat, whose target is gone by now
    if address := entry.event.tag("a"):
        kind, author, _ = parse_coordinate(address) or (kinds.DELETION, "", "")
        if trace := trace_of(log, address):
            _place(entry, trace.channel, state, NOT_DELETABLE)
        elif not says_where_it_belongs(entry.event):
            raise Refused(NOT_DELETABLE)
    else:
        target = _target(entry, state, log, NOT_DELETABLE)
        kind, author = target.kind, target.pubkey
    if kind in kinds.UNDELETABLE or not speaks_for(state, entry.event.pubkey, author):
        raise Refused(NOT_DELETABLE)


def _vote(entry: Entry, state: State, log: EventLog) -> None:
    refusal = "invalid: vote target must be a forum post or comment"
    if _target(entry, state, log, refusal).kind not in (kinds.FORUM_POST, kinds.FORUM_COMMENT):
        raise Refused(refusal)


def _canvas(entry: Entry, state: State, log: EventLog) -> None:
    expected = entry.event.tag("expected-revision")
    if expected and not log.trace(entry.event.id):
        current = log.newest(Filter(kinds=[kinds.CANVAS], channels=[entry.channel or ""]))
        if expected != (current.event.id if current else "none"):
            raise Refused("conflict: canvas changed since it was loaded")


def is_unknown_frame(event: Event) -> bool:
    """Such a frame gets an OK and is dropped."""
    return event.kind == kinds.OBSERVER_FRAME and event.tag("frame") not in ("telemetry", "control")


def _agent_telemetry(entry: Entry, state: State, log: EventLog) -> None:
    event = entry.event
    if is_unknown_frame(event):
        return
    agent = event.tag("agent") or ""
    owner = state.owners.get(agent)
    between = (owner, agent) if event.tag("frame") == "control" else (agent, owner)
    if (event.pubkey, event.tag("p")) != between:
        raise Refused("restricted: this event must pass between an agent and its recorded owner")


def _own_control(entry: Entry, state: State, log: EventLog) -> None:
    raise Refused("restricted: founding events and order records arrive by sync or import")


_CHECKS: dict[int, Callable[[Entry, State, EventLog], None]] = {
    kinds.REACTION: _reaction,
    kinds.EDIT: _edit,
    kinds.DELETION: _deletion,
    kinds.FORUM_VOTE: _vote,
    kinds.CANVAS: _canvas,
    kinds.OBSERVER_FRAME: _agent_telemetry,
    kinds.TURN_METRIC: _agent_telemetry,
    kinds.FOUNDING: _own_control,
    kinds.ORDER_RECORD: _own_control,
}
