"""When those who cannot post lost the right. What they wrote up to then still shows."""

from collections.abc import Callable, Mapping
from itertools import permutations

from buzznode.community.channel_settings import CLOSING
from buzznode.community.graph import Record
from buzznode.community.registers import Key, Registers, Write
from buzznode.community.roles import GUEST, can_post
from buzznode.community.state import NEVER


def posted_until(registers: Registers, scope: str, roles: Mapping[str, str | None]) -> dict[str, int]:
    """For guests, and for former members. In a channel, the latter have `open_until` as well."""
    deadlines = {}
    for member, role in roles.items():
        if not can_post(role):
            history, times = registers.history(Key(scope, "role", member)), []
            if any(can_post(write.value) for write in history):
                times.append(_revoked_at(history))
            if role == GUEST:
                times.append(_spoke_as_outsider_until(registers, scope, history))
            if times:
                deadlines[member] = max(times)
    return deadlines


def open_until(registers: Registers, scope: str) -> int:
    """When non-members last lost the right."""
    closings = (
        write.time
        for name, other in permutations(CLOSING)
        for write in registers.history(Key(scope, name))
        if write.revokes and not _was_closed_by(registers, Key(scope, other), write.record)
    )
    return max(closings, default=NEVER)


def _closes(write: Write | None) -> bool:
    return write is not None and write.value == CLOSING[write.key.field]


def _was_closed_by(registers: Registers, setting: Key, at: Record) -> bool:
    """Whether it had shut outsiders out before this record, and nobody was undoing that meanwhile."""
    beside = (write for write in registers.history(setting) if write.record.is_concurrent_with(at))
    return _closes(registers.winner(setting, at)) and all(map(_closes, beside))


def _spoke_as_outsider_until(registers: Registers, scope: str, guests_roles: list[Write]) -> int:
    """Until they were made a guest or the channel was closed, whichever came first."""
    silenced = min(_standing(guests_roles, lambda role: role == GUEST), default=NEVER)
    closed = open_until(registers, scope)
    if silenced == NEVER:
        return closed
    is_closed = any(_closes(registers.winner(Key(scope, name))) for name in CLOSING)
    return min(silenced, closed) if is_closed else silenced


def _revoked_at(roles: list[Write]) -> int:
    """The earliest that nothing has undone, or leaving with a future date would outlast a removal."""
    every = (write.time for write in roles if write.revokes and not can_post(write.value))
    return min(_standing(roles, lambda role: not can_post(role)), default=max(every, default=NEVER))


def _standing(roles: list[Write], is_left_with: Callable[[str | None], bool]) -> list[int]:
    """The dates of the revocations that left such a role, and that no other role has followed."""
    revocations = [write for write in roles if write.revokes and is_left_with(write.value)]
    others = [write.record for write in roles if not is_left_with(write.value)]
    return [write.time for write in revocations if not any(map(write.record.precedes, others))]
