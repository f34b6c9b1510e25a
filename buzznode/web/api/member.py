"""The community's roster, and the owner's own profile."""

from typing import Any, Literal

from buzznode.chat import presence
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.nip19 import npub
from buzznode.web.api import Call, operation


@operation
async def list_(call: Call) -> list[dict[str, Any]]:
    directory, state = call.me.directory, call.community.state
    return [
        {
            "pubkey": pubkey,
            "npub": npub(pubkey),
            "name": directory.label(pubkey),
            "role": state.roster.get(pubkey, "agent"),
            "owner": state.owners.get(pubkey),
            "archived": pubkey in state.archived,
        }
        for pubkey in directory.everyone()
    ]


@operation
async def add(call: Call, member: str, role: Literal["member", "admin"] | None = None) -> str:
    """Given a role, this also changes that of someone already on the roster."""
    pubkey = call.me.directory.find(member)
    kind = kinds.ROSTER_ROLE if role and pubkey in call.community.state.roster else kinds.ROSTER_ADD
    await call.me.publish(kind, [["p", pubkey], ["role", role or "member"]])
    return pubkey


@operation
async def remove(call: Call, member: str) -> None:
    pubkey = call.me.directory.find(member)
    if pubkey not in call.community.state.roster:
        raise BuzzError(f"{member} is not on the roster")
    if pubkey == call.me.pubkey:
        await call.me.publish(kinds.ROSTER_LEAVE, [["-"]])
    else:
        await call.me.publish(kinds.ROSTER_REMOVE, [["p", pubkey]])


@operation
async def archive(call: Call, member: str, archived: bool = True) -> None:
    kind = kinds.ARCHIVE_IDENTITY if archived else kinds.UNARCHIVE_IDENTITY
    await call.me.publish(kind, [["-"], ["p", call.me.directory.find(member)]])


@operation
async def rename(call: Call, name: str) -> None:
    """Change the owner's own displayed name."""
    if not name.strip():
        raise BuzzError("the name is empty")
    await call.me.update_profile(display_name=name.strip(), name=name.strip())


@operation
async def about(call: Call, text: str) -> None:
    await call.me.update_profile(about=text.strip() or None)


@operation
async def status(call: Call, text: str, emoji: str = "") -> None:
    await presence.set_status(call.me, presence.Status(text.strip(), emoji))


@operation
async def announce(call: Call, state: presence.Presence) -> None:
    await presence.announce(call.me, state)
