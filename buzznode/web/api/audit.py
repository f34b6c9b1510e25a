"""The audit log: checking it, and asking it what a member did."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from buzznode.chat.directory import Directory
from buzznode.chat.member import Member
from buzznode.community.check import Checked, check_community
from buzznode.nostr import kinds
from buzznode.nostr.event import MAX_TIMESTAMP, Event, is_hex32
from buzznode.store.audit import Place, acts_of
from buzznode.store.check import check_pages
from buzznode.store.query import Scope
from buzznode.web.api import Call, operation

_DETAIL_CHARACTERS = 80
_DETAIL_TAGS = ("name", "role", "visibility", "topic", "purpose", "archived", "ttl", "public_reason")
_LONG_ID = re.compile(r"([0-9a-f]{8})[0-9a-f-]{24,}")
_KIND_NAMES = {
    number: name.lower().replace("_", " ")
    for name, number in vars(kinds).items()
    if name.isupper() and isinstance(number, int)
}


@operation
async def check(call: Call) -> Checked:
    await call.node.db.read_in_thread(check_pages)  # it holds the keys
    return await check_community(call.community)


@operation
async def member(call: Call, member: str, since: int = 0, until: int = MAX_TIMESTAMP) -> None:
    """Streams what they did, oldest first, as far as the owner may read it."""
    author = call.me.directory.find(member)
    if since <= until:
        async with aclosing(described_acts(call.me, author, (since, 0), until)) as acts:
            async for act in acts:
                await call.emit(act)


async def described_acts(
    me: Member, author: str, start: Place, end: int
) -> AsyncGenerator[dict[str, Any], None]:
    log, state, directory = me.community.log, me.community.state, me.directory
    # Deleting a channel must not take what was done there out of the audit.
    channels = state.channels | state.deleted_channels
    readable = [c.id for c in channels.values() if state.admits(me.pubkey) and c.may_read(me.pubkey)]
    scope = Scope(me.pubkey, frozenset(readable), log.names)
    own = me.pubkey in (author, state.owners.get(author))
    async with aclosing(acts_of(log, author, scope, start, end, own=own)) as pages:
        async for acts in pages:
            for act in acts:
                if act.channel in state.deleted_channels and act.kind not in kinds.COMMANDS:
                    act = act._replace(event=None, state="hidden" if act.state == "shown" else act.state)
                yield act._asdict() | {
                    "channel_name": channels[act.channel].name if act.channel else None,
                    "action": _KIND_NAMES.get(act.kind, f"kind {act.kind}"),
                    "detail": _detail(act.event, directory) if act.event else "",
                }


def _detail(event: Event, directory: Directory) -> str:
    if event.kind in kinds.COMMANDS:
        parts = [directory.label(key) for key in filter(is_hex32, event.values("p"))]
        parts += [f"{name}={value}" for name in _DETAIL_TAGS if (value := event.tag(name))]
    elif event.kind in kinds.CHANNEL_CONTENT or event.kind == kinds.REACTION:
        parts = [event.content[: _DETAIL_CHARACTERS * 2]]
    elif kinds.is_addressable(event.kind):
        subject = event.tag("d") or ""
        is_agent = event.kind == kinds.AGENT_RECORD and is_hex32(subject)
        parts = [directory.label(subject) if is_agent else _LONG_ID.sub(r"\1", subject)]
    else:
        parts = []
    if event.kind in (kinds.DELETION, kinds.MODERATE):
        parts.insert(0, (event.tag("e") or "")[:12])
    text = " ".join(" ".join(parts).split())
    return text if len(text) <= _DETAIL_CHARACTERS else text[: _DETAIL_CHARACTERS - 1] + "…"
