"""The registers' present values, gathered into a `State`."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from buzznode.community.fold import Fold
from buzznode.community.registers import COMMUNITY, Key, Registers, Write
from buzznode.community.roles import GUEST, OWNER, can_post
from buzznode.community.state import NEVER, Channel, State


def updated_state(state: State, fold: Fold, scopes: Iterable[str]) -> State:
    """`state` with these scopes read afresh."""
    channels, deleted = dict(state.channels), dict(state.deleted_channels)
    for scope in scopes:
        if scope == COMMUNITY:
            state = _with_roster(state, fold)
            continue
        channel = _channel(fold.registers, scope)
        if channel and not channel.deleted:
            channels[scope] = channel
        else:
            channels.pop(scope, None)
        if channel and channel.deleted:
            deleted[scope] = channel
        else:
            deleted.pop(scope, None)
    return replace(state, channels=channels, deleted_channels=deleted)


def _fields(registers: Registers, scope: str) -> dict[str, dict[str, Any]]:
    """Field -> subject -> value."""
    fields: dict[str, dict[str, Any]] = {}
    for key, history in registers.scopes.get(scope, {}).items():
        write = history[0] if len(history) == 1 else registers.winner(key)
        fields.setdefault(key.field, {})[key.subject] = write and write.value
    return fields


def _with_roster(state: State, fold: Fold) -> State:
    fields = _fields(fold.registers, COMMUNITY)
    roles = fields.get("role", {})
    admitted_until = fields.get("vouched", {})
    for author in admitted_until.keys() & roles.keys():
        removal, vouch = (
            fold.registers.winner(Key(COMMUNITY, field, author)) for field in ("role", "vouched")
        )
        if removal and vouch and not removal.value and not removal.record.precedes(vouch.record):
            admitted_until[author] = min(admitted_until[author], removal.time)
    for member, lost_at in _losses(fold.registers, COMMUNITY, roles).items():
        admitted_until[member] = max(lost_at, admitted_until.get(member, NEVER))
    return replace(
        state,
        roster={fold.founding.pubkey: OWNER} | {member: role for member, role in roles.items() if role},
        admitted_until=admitted_until,
        archived=frozenset(pubkey for pubkey, archived in fields.get("archived", {}).items() if archived),
        icon=fields.get("icon", {}).get(""),
    )


def _channel(registers: Registers, scope: str) -> Channel | None:
    fields = _fields(registers, scope)
    if "creation" not in fields:
        return None
    roles, hidden = fields.pop("role"), fields.pop("hidden", {})
    settings = {field: values[""] for field, values in fields.items()}
    creation = settings.pop("creation")
    members = {member: role for member, role in roles.items() if role}
    if creation.type == "dm":
        settings["name"] = "DM" if len(members) == 2 else f"Group DM ({len(members)})"
    return Channel(
        id=scope,
        **creation._asdict(),
        **settings,
        members=members,
        posted_until=_losses(registers, scope, roles),
        open_until=_open_until(registers, scope),
        hidden=frozenset(hidden),
    )


def _losses(registers: Registers, scope: str, roles: dict[str, str | None]) -> dict[str, int]:
    """When those who once could post, and now cannot, lost the right."""
    losses = {}
    for member, role in roles.items():
        if not can_post(role):
            history = registers.history(Key(scope, "role", member))
            # In a channel that is open to all, it is being made a guest that takes the right away.
            if any(can_post(w.value) for w in history) or (role == GUEST and _open_to_all(registers, scope)):
                losses[member] = _lost_at(registers, Key(scope, "role", member))
    return losses


def _lost_at(registers: Registers, key: Key) -> int:
    """The earliest revocation since the last grant, or leaving with a future date would outlast a removal."""
    winner = registers.winner(key)
    # Until they were made a guest, they may have posted as an outsider.
    restarts = [winner.record] if winner and winner.revokes and winner.value == GUEST else []
    times = []
    for write in reversed(registers.history(key)):
        if can_post(write.value):
            restarts.append(write.record)
        elif write.revokes and not any(map(write.record.precedes, restarts)):
            times.append(write.time)
    return min(times) if times else _last_revocation(registers.history(key))


def _open_to_all(registers: Registers, scope: str) -> bool:
    """Whether non-members could ever post."""
    join_roles = registers.history(Key(scope, "join_role"))
    return any(write.value == "open" for write in registers.history(Key(scope, "visibility"))) and (
        not join_roles or join_roles[0].revokes or any(write.value != GUEST for write in join_roles)
    )


def _open_until(registers: Registers, scope: str) -> int:
    if not _open_to_all(registers, scope):
        return NEVER
    return _last_revocation(
        registers.history(Key(scope, "visibility")) + registers.history(Key(scope, "join_role"))
    )


def _last_revocation(history: list[Write]) -> int:
    return max((write.time for write in history if write.revokes), default=NEVER)
