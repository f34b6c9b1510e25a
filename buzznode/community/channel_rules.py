"""Who may create, change, join and leave a channel."""

from typing import Any, NamedTuple

from buzznode.community.channel_ids import dm_id, is_channel_id, may_create
from buzznode.community.channel_settings import CLOSING, MEMBER_SETTINGS, TYPES, settings_in
from buzznode.community.judgement import NOT_AUTHORIZED, Judgement
from buzznode.community.limits import MAX_ADDED_AT_ONCE, MAX_DM_MEMBERS
from buzznode.community.registers import Key
from buzznode.community.roles import (
    ADMIN,
    CREATOR_RANK,
    GUEST,
    MEMBER,
    OWNER,
    RANKS,
    can_post,
    is_admin,
)
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.nostr.event import encode, is_hex32

NOT_A_MEMBER = "restricted: not a channel member"


class Creation(NamedTuple):
    creator: str
    type: str
    created_at: int


class _InChannel:
    """A command's channel and its author's place there."""

    def __init__(self, case: Judgement) -> None:
        self.case = case
        self.id = _channel_id(case)
        self.creation: Creation = self.setting("creation")
        case.require(self.creation and not self.setting("deleted"), "invalid: channel not found")
        self.role: str | None = case.rely_on(Key(self.id, "role", case.author))
        self.rank = case.rank = self.rank_of(case.author)

    def setting(self, name: str) -> Any:
        return self.case.get(Key(self.id, name))

    def role_of(self, member: str) -> str | None:
        role: str | None = self.case.get(Key(self.id, "role", member))
        return role

    def rank_of(self, member: str) -> int:
        role = self.role_of(member)
        return CREATOR_RANK if role == OWNER and member == self.creation.creator else RANKS[role]

    def acting_role(self, refusal: str = NOT_A_MEMBER) -> str:
        """The author's role, or the one that an open channel lends a non-member."""
        if self.role:
            return self.role
        self.case.require(self.case.rely_on(Key(self.id, "visibility")) == "open", refusal)
        return self.case.rely_on(Key(self.id, "join_role")) or MEMBER

    def require_role(self, role: str) -> None:
        """The owner of an agent that owns the channel passes too."""
        if RANKS[self.role] >= RANKS[role]:
            return
        for key in self.case.registers.scopes[self.id]:
            is_owner = key.field == "role" and self.case.get(key) == OWNER
            if is_owner and self.case.owner_of(key.subject) == self.case.author:
                self.case.rely_on(key)
                self.case.rank = RANKS[OWNER]
                return
        raise Refused(NOT_AUTHORIZED)

    def outranks(self, member: str) -> bool:
        return is_admin(self.role) and self.rank > self.rank_of(member)

    def refuse_in_dm(self) -> None:
        self.case.require(
            self.creation.type != "dm", "invalid: the members of a DM cannot be changed this way"
        )


def _channel_id(case: Judgement) -> str:
    channel = case.command.tag("h")
    case.require(channel, "invalid: channel-scoped events must include an h tag")
    case.require(is_channel_id(channel or ""), "invalid: a channel id is a lowercase UUID")
    return channel or ""


def _named_members(case: Judgement) -> dict[str, str | None]:
    """Each `p` with the role asked for it, if any."""
    named = {
        tag[1]: (tag[2] if len(tag) > 2 and tag[2] in RANKS else case.command.tag("role"))
        for tag in case.command.tags
        if tag[0] == "p" and len(tag) > 1
    }
    case.require(all(map(is_hex32, named)), "invalid: a p tag must hold a public key")
    case.require(all(role in RANKS for role in named.values()), "invalid: unknown role")
    case.require(len(named) <= MAX_ADDED_AT_ONCE, f"invalid: at most {MAX_ADDED_AT_ONCE} members at once")
    return named


def create(case: Judgement) -> None:
    channel, settings = _channel_id(case), settings_in(case.command)
    channel_type = case.command.tag("channel_type") or "stream"
    case.require("name" in settings, "invalid: channel name is required")
    case.require(channel_type in TYPES and channel_type != "dm", "invalid: unknown channel type")
    case.require(not case.get(Key(channel, "creation")), "duplicate: channel already exists")
    case.require(
        may_create(channel, case.founding.id, case.author), "invalid: this channel id belongs to another key"
    )
    settings.setdefault("visibility", "private" if channel_type == "system" else "open")
    settings["creation"] = Creation(case.author, channel_type, case.command.created_at)
    case.rely_on(Key(channel, "role", case.author))  # or a creator who left could create it again
    for name, value in settings.items():
        case.set(Key(channel, name), value)
    for member, role in (_named_members(case) | {case.author: OWNER}).items():
        case.set_role(channel, member, role or MEMBER)


def edit(case: Judgement) -> None:
    channel, settings = _InChannel(case), settings_in(case.command)
    case.require(settings, "invalid: nothing to change")
    if MEMBER_SETTINGS.issuperset(settings):
        case.require(can_post(channel.role))
    else:
        channel.require_role(ADMIN)
    for name, value in settings.items():
        closes = name in CLOSING and CLOSING[name] == value
        revokes = closes and channel.setting(name) != value
        case.set(Key(channel.id, name), value, revokes=revokes, weight=closes)


def delete(case: Judgement) -> None:
    channel = _InChannel(case)
    channel.require_role(OWNER)
    case.set(Key(channel.id, "deleted"), True)


def add(case: Judgement) -> None:
    channel, named = _InChannel(case), _named_members(case)
    channel.refuse_in_dm()
    case.require(named, "invalid: a p tag is required")
    acting = channel.acting_role()
    results: dict[str, list[Any]] = {}
    rejected: dict[str, list[str]] = {}
    for member, role in named.items():
        try:
            results.setdefault(_add_one(channel, acting, member, role), []).append(member)
        except Refused as refusal:
            if len(named) == 1:
                raise
            rejected.setdefault(str(refusal), []).append(member)
    if rejected:
        results["rejected"] = [{"reason": reason, "pubkeys": keys} for reason, keys in rejected.items()]
    if len(named) > 1:
        case.reply = f"members: {encode(results).decode()}"


def _add_one(channel: _InChannel, acting: str, member: str, role: str | None) -> str:
    case, current = channel.case, channel.role_of(member)
    is_self = member == case.author
    # Agents join by naming themselves with the role `bot`, which must not cost them a higher one.
    if current and (role in (None, current) or (is_self and role == "bot" and can_post(current))):
        return "already_member"
    silences = False
    if not current:
        case.require(can_post(acting) or is_self)
        join_role = channel.setting("join_role") or MEMBER
        role = GUEST if not can_post(acting) else role or (MEMBER if is_admin(acting) else join_role)
        if role == GUEST:
            # An admin's word beats a concurrent addition. Nobody else may take away an outsider's voice.
            silences = is_admin(acting)
            case.require(silences or join_role == GUEST or channel.setting("visibility") != "open")
    elif is_self and RANKS[role] < RANKS[current]:
        case.require(
            len(case.command.values("p")) == 1, "invalid: lower your own role in a command by itself"
        )
        case.departs = True
    else:
        case.require(channel.outranks(member))
    case.require(not is_admin(role) or RANKS[channel.role] >= RANKS[role])
    case.set_role(channel.id, member, role, silences=silences)
    return "updated" if current else "added"


def remove(case: Judgement) -> None:
    channel, member = _InChannel(case), case.target()
    channel.refuse_in_dm()
    if not channel.outranks(member):
        case.require(channel.role and case.author in (member, case.owner_of(member)))
        case.departs, case.rank = True, channel.rank_of(member)
    case.set_role(channel.id, member, None)


def join(case: Judgement) -> None:
    channel = _InChannel(case)
    role = channel.acting_role("restricted: channel is private")
    if not channel.role:
        case.set_role(channel.id, case.author, role)


def leave(case: Judgement) -> None:
    channel = _InChannel(case)
    channel.refuse_in_dm()
    case.require(channel.role, NOT_A_MEMBER)
    case.departs = True
    case.set_role(channel.id, case.author, None)


def moderate(case: Judgement) -> None:
    """An admin's deletion hides a message. The log itself purges one that its author deletes."""
    channel, targets = _InChannel(case), case.command.values("e")
    case.require(len(targets) == 1, "invalid: exactly one e tag is required")
    case.require(can_post(channel.acting_role()))
    if is_admin(channel.role):
        case.set(Key(channel.id, "hidden", targets[0]), True)


def declare_dm(case: Judgement) -> None:
    """Anyone may declare a DM: its id fixes its participants, so declaring it gains them nothing."""
    channel, participants = _channel_id(case), _named_members(case)
    generation = case.command.tag("generation") or ""
    case.require(
        2 <= len(participants) <= MAX_DM_MEMBERS
        and generation.isascii()
        and generation.isdigit()
        and len(generation) < 6
        and channel == dm_id(case.founding.id, participants, int(generation)),
        "invalid: this id does not derive from these participants",
    )
    case.require(not case.get(Key(channel, "creation")), "duplicate: channel already exists")
    opener = case.command.tag("opener") or ""
    opener = opener if opener in participants else min(participants)
    case.set(Key(channel, "creation"), Creation(opener, "dm", case.command.created_at))
    case.set(Key(channel, "visibility"), "private")
    for member in participants:
        case.set_role(channel, member, MEMBER)


def grow_dm(case: Judgement) -> None:
    """Only a request to grow a DM in place is ordered. For any other, the node opens another DM."""
    channel, named = _InChannel(case), _named_members(case)
    case.require(channel.creation.type == "dm" and channel.role, NOT_A_MEMBER)
    case.require(named, "invalid: a p tag is required")
    for member in named:
        if not channel.role_of(member):
            case.set_role(channel.id, member, MEMBER)


RULES = {
    kinds.CHANNEL_CREATE: create,
    kinds.CHANNEL_EDIT: edit,
    kinds.CHANNEL_DELETE: delete,
    kinds.CHANNEL_ADD: add,
    kinds.CHANNEL_REMOVE: remove,
    kinds.CHANNEL_JOIN: join,
    kinds.CHANNEL_LEAVE: leave,
    kinds.MODERATE: moderate,
    kinds.DM_DECLARE: declare_dm,
    kinds.DM_ADD: grow_dm,
}
