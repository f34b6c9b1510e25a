"""The registers' present values, gathered into a `State`."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from buzznode.community.deadlines import open_until, posted_until
from buzznode.community.fold import Fold
from buzznode.community.registers import COMMUNITY, Key, Registers
from buzznode.community.roles import OWNER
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
    for member, lost_at in posted_until(fold.registers, COMMUNITY, roles).items():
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
        posted_until=posted_until(registers, scope, roles),
        open_until=open_until(registers, scope),
        hidden=frozenset(hidden),
    )
