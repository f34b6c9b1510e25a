"""Buzz's rate limits, for clients that are not on this machine.

They are counted by key, so that more sockets buy nothing. A member can make agents' keys at will, so those
are also counted together, under their owner. Only admitted keys get this far.
"""

from collections import deque
from math import ceil

import trio

from buzznode.community.community import Community
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.nostr.attestation import attested_owner
from buzznode.nostr.event import Event, Tag
from buzznode.relay.limits import MAX_SUBSCRIBED_BYTES, MAX_SUBSCRIBED_FILTERS

TOO_MANY_SUBSCRIPTIONS = "error: too many subscriptions"
AGENTS_SHARE = 4  # all of a member's agents together may do as much as this many


class RateLimited(Refused):
    pass


def account_of(community: Community, pubkey: str) -> str:
    """Whom a key's use counts against: its owner, if that is a member other than this node's."""
    owner = community.state.owners.get(pubkey, pubkey)
    return pubkey if owner == community.owner.pubkey else owner


class Quota:
    """So many uses by each key in any span of so many seconds."""

    def __init__(self, uses: int, seconds: int) -> None:
        self._uses = uses
        self._seconds = seconds
        self._times: dict[str, deque[float]] = {}
        self._swept_at = 0.0

    def spend(self, community: Community, pubkey: str) -> None:
        now, allowed = trio.current_time(), {pubkey: self._uses}
        if (account := account_of(community, pubkey)) != pubkey:
            allowed[f"agents of {account}"] = self._uses * AGENTS_SHARE
        if now - self._swept_at > self._seconds:
            self._times = {key: ts for key, ts in self._times.items() if now - ts[-1] < self._seconds}
            self._swept_at = now
        for key, uses in allowed.items():
            times = self._times.get(key) or deque()
            if len(times) == uses and (wait := times[0] + self._seconds - now) > 0:
                raise RateLimited(f"rate-limited: quota exceeded; retry in {ceil(wait)}s")
        for key, uses in allowed.items():
            self._times.setdefault(key, deque(maxlen=uses)).append(now)


class Rates:
    def __init__(self) -> None:
        self.frames = Quota(50, 5)
        self.http_calls = Quota(300, 60)
        self.new_agents = Quota(60, 60)  # each is a write, and a row that stays
        self._events = Quota(60, 60)
        self._agent_events = Quota(120, 60)
        self._observer_frames = Quota(100, 1)
        self._subscribed: dict[str, tuple[int, int]] = {}  # filters and bytes, by account

    def hold(self, account: str, filters: int, size: int) -> None:
        """Count a subscription as open, or with negative numbers, as closed."""
        held_filters, held_size = self._subscribed.get(account, (0, 0))
        if held_filters + filters > MAX_SUBSCRIBED_FILTERS or held_size + size > MAX_SUBSCRIBED_BYTES:
            raise Refused(TOO_MANY_SUBSCRIPTIONS)
        self._subscribed[account] = (held_filters + filters, held_size + size)
        if not held_filters + filters:
            del self._subscribed[account]

    def spend_sign_in(self, community: Community, proof: Event, attestation: Tag | None) -> None:
        """Call before admitting a key. Only a remote member's new agent costs anything."""
        if attestation and proof.pubkey not in community.state.owners:
            owner = attested_owner(attestation, proof.pubkey, proof.created_at)
            if owner and owner in community.state.roster and owner != community.owner.pubkey:
                self.new_agents.spend(community, owner)

    def spend_event(self, community: Community, pubkey: str, kind: int) -> None:
        (self._observer_frames if kind == kinds.OBSERVER_FRAME else self.frames).spend(community, pubkey)
        if not kinds.is_ephemeral(kind):
            (self._agent_events if pubkey in community.state.owners else self._events).spend(
                community, pubkey
            )
