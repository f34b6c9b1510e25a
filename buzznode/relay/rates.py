"""Buzz's rate limits, for clients that are not on this machine."""

from collections import deque
from math import ceil

import trio

from buzznode.errors import Refused
from buzznode.nostr import kinds


class RateLimited(Refused):
    pass


class Quota:
    """So many uses by each key in any span of so many seconds."""

    def __init__(self, uses: int, seconds: int) -> None:
        self.uses = uses
        self.seconds = seconds
        self._times: dict[str, deque[float]] = {}

    def spend(self, pubkey: str) -> None:
        now = trio.current_time()
        times = self._times.setdefault(pubkey, deque(maxlen=self.uses))
        if len(times) == self.uses and (wait := times[0] + self.seconds - now) > 0:
            raise RateLimited(f"rate-limited: quota exceeded; retry in {ceil(wait)}s")
        times.append(now)


class Rates:
    """Counted by key, so that more sockets buy nothing. Only admitted keys get this far."""

    def __init__(self) -> None:
        self.frames = Quota(50, 5)
        self.events = Quota(60, 60)
        self.agent_events = Quota(120, 60)
        self.observer_frames = Quota(100, 1)
        self.http_calls = Quota(300, 60)

    def spend_event(self, pubkey: str, kind: int, *, is_agent: bool) -> None:
        (self.observer_frames if kind == kinds.OBSERVER_FRAME else self.frames).spend(pubkey)
        if not kinds.is_ephemeral(kind):
            (self.agent_events if is_agent else self.events).spend(pubkey)
