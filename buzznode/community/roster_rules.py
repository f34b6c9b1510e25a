"""Who may change the roster and the community's other settings."""

from buzznode.community.judgement import Judgement
from buzznode.community.registers import COMMUNITY, Key
from buzznode.community.roles import ADMIN, MEMBER, OWNER, RANKS
from buzznode.nostr import kinds
from buzznode.nostr.event import is_hex32


def _may_be_lifted(case: Judgement) -> bool:
    """Buzz's commands do not name their community, so a record's signer may have taken one from another."""
    return not case.command.tag("community") and case.record.signer != case.author


def _require_rank(case: Judgement, role: str) -> None:
    rank = RANKS[case.rely_on(Key(COMMUNITY, "role", case.author))]
    if _may_be_lifted(case):  # it then does no more than the record's signer could do
        rank = min(rank, RANKS[case.rely_on(Key(COMMUNITY, "role", case.record.signer))])
    case.require(rank >= RANKS[role])
    case.rank = rank


def _role_of(case: Judgement, member: str) -> str | None:
    role: str | None = case.get(Key(COMMUNITY, "role", member))
    return role


def _requested_role(case: Judgement, default: str | None) -> str | None:
    role = case.command.tag("role") or default
    case.require(role in (MEMBER, ADMIN), "invalid: role must be member or admin")
    return role


def add(case: Judgement) -> None:
    target, role = case.target(), _requested_role(case, MEMBER)
    _require_rank(case, OWNER if role == ADMIN else ADMIN)
    if RANKS[role] > RANKS[_role_of(case, target)]:
        case.set_role(COMMUNITY, target, role)


def remove(case: Judgement) -> None:
    target = case.target()
    case.require(_role_of(case, target) != OWNER, "invalid: cannot remove the relay owner")
    _require_rank(case, OWNER if _role_of(case, target) == ADMIN else ADMIN)
    case.set_role(COMMUNITY, target, None)


def change_role(case: Judgement) -> None:
    target, role = case.target(), _requested_role(case, None)
    _require_rank(case, OWNER)
    case.require(_role_of(case, target), "invalid: member not found")
    case.require(_role_of(case, target) != OWNER, "invalid: cannot change the relay owner's role")
    case.set_role(COMMUNITY, target, role)


def leave(case: Judgement) -> None:
    _require_rank(case, MEMBER)
    role = _role_of(case, case.author)
    case.require(role != OWNER, "invalid: the relay owner cannot leave")
    case.require(not _may_be_lifted(case) or RANKS[_role_of(case, case.record.signer)] > RANKS[role])
    case.departs = True
    case.set_role(COMMUNITY, case.author, None)


def set_icon(case: Judgement) -> None:
    _require_rank(case, ADMIN)
    case.set(Key(COMMUNITY, "icon"), case.command.tag("icon"))


def archive_identity(case: Judgement) -> None:
    """NIP-IA, both ways. Anyone can attest to any key, so ownership counts only from the agent's profile."""
    target = case.target()
    case.require(case.command.has("-"), "invalid: the request must carry the protected tag")
    heir = case.command.tag("replaced-by")
    case.require(
        heir is None or (is_hex32(heir) and heir != target), "invalid: replaced-by must be another key"
    )
    if case.author not in (target, case.owner_of(target)):
        _require_rank(case, ADMIN)
    case.set(Key(COMMUNITY, "archived", target), case.command.kind == kinds.ARCHIVE_IDENTITY)


def vouch(case: Judgement) -> None:
    """An admin lets what these authors wrote up to now be shown, without enrolling them."""
    _require_rank(case, ADMIN)
    for author in filter(is_hex32, case.command.values("p")):
        case.set(Key(COMMUNITY, "vouched", author), case.command.created_at)


RULES = {
    kinds.ROSTER_ADD: add,
    kinds.ROSTER_REMOVE: remove,
    kinds.ROSTER_ROLE: change_role,
    kinds.ROSTER_LEAVE: leave,
    kinds.COMMUNITY_ICON: set_icon,
    kinds.ARCHIVE_IDENTITY: archive_identity,
    kinds.UNARCHIVE_IDENTITY: archive_identity,
    kinds.VOUCH: vouch,
}
