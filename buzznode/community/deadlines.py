"""When those who cannot post lost the right. What they wrote up to then still shows."""

from collections.abc import Callable, Mapping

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
                times.append(_revoked_at(history, lambda role: not can_post(role)))
            if role == GUEST and _was_open_to_all(registers, scope):
                times.append(_spoke_as_outsider_until(registers, scope, history))
            if times:
                deadlines[member] = max(times)
    return deadlines


def open_until(registers: Registers, scope: str) -> int:
    """When non-members last lost the right."""
    if not _was_open_to_all(registers, scope):
        return NEVER
    history = registers.history(Key(scope, "visibility")) + registers.history(Key(scope, "join_role"))
    return max((write.time for write in history if write.revokes), default=NEVER)


def _spoke_as_outsider_until(registers: Registers, scope: str, guests_roles: list[Write]) -> int:
    """Until they were made a guest or the channel was closed, whichever came first."""
    silenced, closed = _revoked_at(guests_roles, lambda role: role == GUEST), open_until(registers, scope)
    visibility, join_role = (registers.winner(Key(scope, name)) for name in ("visibility", "join_role"))
    if silenced == NEVER:
        return closed
    if visibility and visibility.value == "open" and not (join_role and join_role.value == GUEST):
        return silenced
    return min(silenced, closed)


def _revoked_at(roles: list[Write], is_left_with: Callable[[str | None], bool]) -> int:
    """The earliest that nothing has undone, or leaving with a future date would outlast a removal."""
    revocations = [write for write in roles if write.revokes and is_left_with(write.value)]
    others = [write.record for write in roles if not is_left_with(write.value)]
    standing = (write.time for write in revocations if not any(map(write.record.precedes, others)))
    return min(standing, default=max((write.time for write in revocations), default=NEVER))


def _was_open_to_all(registers: Registers, scope: str) -> bool:
    """Whether non-members could ever post."""
    join_roles = registers.history(Key(scope, "join_role"))
    return any(write.value == "open" for write in registers.history(Key(scope, "visibility"))) and (
        not join_roles or join_roles[0].revokes or any(write.value != GUEST for write in join_roles)
    )
