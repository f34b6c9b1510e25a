"""Roles, in a channel or on the roster, and how they rank."""

OWNER, ADMIN, MEMBER, BOT, GUEST = "owner", "admin", "member", "bot", "guest"

RANKS: dict[str | None, int] = {None: 0, GUEST: 1, BOT: 2, MEMBER: 2, ADMIN: 3, OWNER: 4}
CREATOR_RANK = 5  # a channel's creator, for as long as they are an owner of it


def can_post(role: str | None) -> bool:
    return RANKS[role] >= RANKS[MEMBER]


def is_admin(role: str | None) -> bool:
    """Owners count as admins."""
    return RANKS[role] >= RANKS[ADMIN]
