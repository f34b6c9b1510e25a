"""What was written in a hosted community and has not reached its relay."""

import re
from typing import Any

from buzznode.community.replica.outbox import REFUSED, WAITING, Parcel
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.nip19 import parse_event_id
from buzznode.store.entry import Entry
from buzznode.sync.hosted import undelivered
from buzznode.sync.hosted.replicas import replica_of
from buzznode.web.api import Call, operation

_WHAT = dict.fromkeys(kinds.MESSAGES, "message") | {
    kinds.PROFILE: "profile",
    kinds.DELETION: "deletion",
    kinds.MODERATE: "deletion",
    kinds.REACTION: "reaction",
    kinds.EDIT: "edit",
    kinds.CANVAS: "canvas",
    kinds.ENGRAM: "memory",
    kinds.AGENT_RECORD: "agent record",
    kinds.DM_DECLARE: "new DM",
    kinds.CHANNEL_CREATE: "new channel",
    kinds.CHANNEL_EDIT: "channel change",
    kinds.CHANNEL_DELETE: "channel deletion",
    kinds.CHANNEL_ADD: "addition",
    kinds.CHANNEL_REMOVE: "removal",
    kinds.CHANNEL_JOIN: "joining",
    kinds.CHANNEL_LEAVE: "leaving",
    **dict.fromkeys(kinds.ROSTER_COMMANDS, "roster change"),
}


@operation
async def list_(call: Call) -> list[dict[str, Any]]:
    """Waiting and refused events, oldest first. Each has its text, which a lost channel no longer shows."""
    outbox = replica_of(call.community).outbox
    entries = ((parcel, outbox.entry(parcel)) for parcel in outbox.in_state(WAITING, REFUSED))
    return [_describe(call, parcel, entry) for parcel, entry in entries if entry]


@operation
async def retry(call: Call, event: str | None = None) -> int:
    """One refused event, or all of them. Returns how many wait again."""
    replica = replica_of(call.community)
    parcels = _chosen(call, event)
    if event and parcels[0].state != REFUSED:
        raise BuzzError(f"{event} has not been refused: it is waiting for the relay")
    await undelivered.retry(replica, parcels)
    return len(parcels)


@operation
async def discard(call: Call, event: str | None = None) -> int:
    """One unsent event, or all that were refused. Returns how many."""
    parcels = _chosen(call, event)
    for parcel in parcels:
        await undelivered.discard(replica_of(call.community), parcel.id)
    return len(parcels)


def _chosen(call: Call, event: str | None) -> list[Parcel]:
    outbox = replica_of(call.community).outbox
    if event is None:
        return [parcel for parcel in outbox.in_state(REFUSED) if outbox.entry(parcel)]
    prefix = parse_event_id(event) or event.strip().lower()
    if not re.fullmatch("[0-9a-f]{6,64}", prefix):
        raise BuzzError(f"{event!r} is not an event's id, or at least 6 digits of one")
    found = [parcel for parcel in outbox.in_state(WAITING, REFUSED) if parcel.id.startswith(prefix)]
    if len(found) != 1:
        raise BuzzError(f"{'several events' if found else 'nothing'} in the outbox has the id {event!r}")
    return found


def _describe(call: Call, parcel: Parcel, entry: Entry) -> dict[str, Any]:
    event, channel = entry.event, call.community.state.channels.get(entry.channel or "")
    # An agent may be in a channel that its owner cannot read.
    is_readable = event.pubkey == call.me.pubkey or channel is None or channel.may_read(call.me.pubkey)
    is_text = event.kind in kinds.CHANNEL_CONTENT or event.kind == kinds.REACTION
    return {
        "id": parcel.id,
        "state": parcel.state,
        "reason": parcel.reason,
        "what": _WHAT.get(event.kind, f"kind {event.kind}"),
        "author": call.me.directory.label(event.pubkey),
        "channel": channel.name if channel and is_readable else entry.channel,
        "written": event.created_at,
        "text": event.content if is_text and is_readable else "",
    }
