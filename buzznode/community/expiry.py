"""A channel's TTL. Each node archives an idle channel by its own clock, and tells no other."""

import time

from msgspec.structs import replace

from buzznode.community.state import Channel
from buzznode.nostr import kinds
from buzznode.store.log import EventLog

_NOT_ACTIVITY = ",".join(map(str, kinds.RELAY_SIGNED | {kinds.CHANNEL_LEAVE}))


def with_expiry(channel: Channel, log: EventLog, *, active_now: bool) -> Channel:
    if not channel.ttl:
        return channel
    now = int(time.time())
    last_active = log.db.value(
        "SELECT created_at FROM events INDEXED BY by_channel"
        f" WHERE channel = ? AND state = 0 AND kind NOT IN ({_NOT_ACTIVITY})"
        " ORDER BY created_at DESC LIMIT 1",
        log.names.number(channel.id),
    )
    # The bound keeps an event from the far future out of the date's range.
    deadline = (now if active_now or last_active is None else min(last_active, 2**32)) + channel.ttl
    return replace(channel, ttl_deadline=deadline, archived=channel.archived or now >= deadline)
