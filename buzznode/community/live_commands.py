"""Checks on a command that depend on the order of arrival, and so apply only to one made here and now."""

import msgspec

from buzznode.community.judgement import Judgement
from buzznode.community.limits import MAX_DM_MEMBERS
from buzznode.community.live_content import NOT_DELETABLE, speaks_for
from buzznode.community.roles import OWNER, is_admin
from buzznode.community.state import Channel, State
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.store.log import EventLog


class _AgentProfile(msgspec.Struct):
    channel_add_policy: str = "anyone"


def check_command(case: Judgement, state: State, log: EventLog) -> None:
    """Raise `Refused` if a command that the fold would pass breaks one of Buzz's other rules."""
    command = case.command
    if command.kind not in kinds.CHANNEL_COMMANDS:
        return
    channel = state.channels.get(command.tag("h") or "")
    settings = {write.key.field: write.value for write in case.writes if not write.key.subject}
    roles = {write.key.subject: write.value for write in case.writes if write.key.field == "role"}
    members = channel.members if channel else {}
    unarchives = settings.get("archived") is False
    if channel and channel.archived and not unarchives and command.kind != kinds.CHANNEL_LEAVE:
        raise Refused("invalid: channel is archived")
    if OWNER in members.values() and OWNER not in (members | roles).values():
        raise Refused("invalid: cannot remove the last owner")
    if command.kind == kinds.DM_ADD and len(members.keys() | command.values("p")) > MAX_DM_MEMBERS:
        raise Refused(f"invalid: a DM has at most {MAX_DM_MEMBERS} participants")
    if command.kind == kinds.MODERATE and channel:
        _check_moderation(case, channel, state, log)
    if command.kind in (kinds.CHANNEL_CREATE, kinds.CHANNEL_ADD, kinds.DM_ADD):
        for member, role in roles.items():
            if role and member not in members and member != command.pubkey:
                _check_add_policy(command.pubkey, member, state, log)
    if creation := settings.pop("creation", None):
        channel = Channel(id="", **creation._asdict(), visibility="open")
    if channel and settings.keys() & {"name", "visibility", "unlisted"}:
        _check_name_is_free(msgspec.structs.replace(channel, **settings), state)


def _check_moderation(case: Judgement, channel: Channel, state: State, log: EventLog) -> None:
    target = log.get(case.command.tag("e") or "")
    if target is None or target.channel != channel.id or target.event.kind in kinds.UNDELETABLE:
        raise Refused(NOT_DELETABLE)
    as_author = speaks_for(state, case.author, target.event.pubkey) and not case.command.has("public_reason")
    if not as_author and not is_admin(channel.members.get(case.author)):
        raise Refused(NOT_DELETABLE)


def _check_add_policy(actor: str, member: str, state: State, log: EventLog) -> None:
    stored = log.current(member, kinds.ADD_POLICY)
    try:
        profile = msgspec.json.decode(stored.event.content if stored else "{}", type=_AgentProfile)
    except (msgspec.DecodeError, RecursionError):
        return
    policy = profile.channel_add_policy
    if policy == "nobody" or (policy == "owner_only" and state.owners.get(member) != actor):
        raise Refused(f"restricted: this agent's channel_add_policy is {policy}")


def _check_name_is_free(channel: Channel, state: State) -> None:
    def is_listed(candidate: Channel) -> bool:
        return candidate.is_open and not candidate.unlisted and candidate.type in ("stream", "forum")

    if is_listed(channel):
        for other in state.channels.values():
            if (
                other.id != channel.id
                and is_listed(other)
                and other.name.casefold() == channel.name.casefold()
            ):
                raise Refused(f'invalid: an open channel named "{channel.name}" already exists')
