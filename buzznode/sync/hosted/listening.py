"""Live events. A socket holds one identity and a subscription one channel, opened before its backfill."""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import islice

import trio

from buzznode.community.registers import COMMUNITY
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.nostr.event import Event
from buzznode.sync.client import JsonFilter, RelayClient, Subscription, connect
from buzznode.sync.hosted import bridge, ids
from buzznode.sync.hosted.bridge import Identity, RateLimited
from buzznode.sync.hosted.history import CHANNEL_KINDS, History, global_filters
from buzznode.sync.hosted.views import CHANNEL_VIEWS, COMMUNITY_VIEWS
from buzznode.tasks import background

MAX_LIVE_CHANNELS = 1000  # of a socket's 1024 subscriptions
_NOTICES = [kinds.MEMBER_ADDED, kinds.MEMBER_REMOVED]
#: The relay allows 50 frames in 5 seconds, and an older one refuses the next without saying which it was.
_BURST, _BURST_SECONDS = 45, 5.5
_REVOKED_PAUSE_SECONDS = 5


class Listener:
    """Everything that one identity hears."""

    def __init__(self, history: History, who: Identity) -> None:
        self._history = history
        self._session = history.session
        self._who = who
        self._requested: deque[float] = deque(maxlen=_BURST)
        self._requesting = trio.Lock()

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Started once every channel has been backfilled."""
        session, who = self._session, self._who
        url = "ws" + session.bridge.url.removeprefix("http")
        tags = [who.attestation] if who.attestation else []
        async with connect(url, who.signer, auth_tags=tags) as relay, background() as nursery:
            relay.clock = session.bridge.now
            try:
                await relay.authenticate()
            except Refused:
                if not who.attestation:
                    raise
                session.barred.add(who.signer.pubkey)
                return task_status.started()
            await nursery.start(self._hear_global, relay)
            following: dict[str, trio.CancelScope] = {}
            await self._follow_channels(relay, nursery, following)
            task_status.started()
            while who.signer.pubkey in session.readers():
                changed = session.community.next_change()
                await self._follow_channels(relay, nursery, following)
                await changed.wait()
        return None

    async def _follow_channels(
        self, relay: RelayClient, nursery: trio.Nursery, following: dict[str, trio.CancelScope]
    ) -> None:
        mine = (channel for channel, who in self._session.channel_readers().items() if who is self._who)
        wanted = list(islice(mine, MAX_LIVE_CHANNELS))
        for channel in following.keys() - set(wanted):
            following.pop(channel).cancel()
        for channel in wanted:
            if channel not in following:
                following[channel] = trio.CancelScope()
                await nursery.start(self._hear_channel, relay, channel, following[channel])

    async def _hear_global(self, relay: RelayClient, task_status: trio.TaskStatus[None]) -> None:
        history, pubkey = self._history, self._who.signer.pubkey
        is_owner = self._who is self._session.owner
        stored = list(global_filters(pubkey).values()) if is_owner else []
        stored_kinds = {kind for wanted in stored for kind in wanted["kinds"]}
        news: list[JsonFilter] = [{"kinds": _NOTICES, "#p": [pubkey]}]
        news += [{"kinds": COMMUNITY_VIEWS}] if is_owner else []
        async with self._subscribed(relay, *news, *stored) as subscription:
            await history.views.refresh()
            if is_owner:
                await history.pull_global()
            task_status.started()
            while True:
                events = await subscription.live()
                scopes = {event.tag("h") or "" for event in events if event.kind in _NOTICES}
                scopes |= {COMMUNITY for event in events if event.kind in COMMUNITY_VIEWS}
                if scopes:
                    local = ids.local_ids(self._session.log.db, scopes)
                    await history.views.refresh([local.get(scope, scope) for scope in scopes])
                await history.store([event for event in events if event.kind in stored_kinds], None)

    async def _hear_channel(
        self, relay: RelayClient, channel: str, scope: trio.CancelScope, task_status: trio.TaskStatus[None]
    ) -> None:
        history = self._history
        remote = ids.remote_channel(self._session.log.db, channel)
        with scope:
            while True:
                try:
                    wanted = {"kinds": CHANNEL_KINDS + CHANNEL_VIEWS, "#h": [remote]}
                    async with self._subscribed(relay, wanted) as subscription:
                        await history.pull_channel(channel, self._who)
                        task_status.started()
                        task_status = trio.TASK_STATUS_IGNORED
                        while True:
                            await self._take(await subscription.live(), channel)
                except Refused as refusal:
                    if not str(refusal).startswith("restricted:"):
                        raise
                task_status.started()
                task_status = trio.TASK_STATUS_IGNORED
                # If the channel is lost, this ends the task. If not, access has come back already.
                await history.views.refresh([channel])
                await trio.sleep(_REVOKED_PAUSE_SECONDS)

    async def _take(self, events: list[Event], channel: str) -> None:
        # What was said before a removal is stored first, while the channel is still here.
        await self._history.store([event for event in events if event.kind in CHANNEL_KINDS], channel)
        if any(event.kind in (*CHANNEL_VIEWS, kinds.SYSTEM_MESSAGE) for event in events):
            await self._history.views.refresh([channel])

    @asynccontextmanager
    async def _subscribed(self, relay: RelayClient, *filters: JsonFilter) -> AsyncIterator[Subscription]:
        """To live events only."""
        async with AsyncExitStack() as stack:
            while True:
                await self._pace()
                try:
                    live_only = ({**wanted, "limit": 0} for wanted in filters)
                    subscription = await stack.enter_async_context(relay.subscribe(*live_only))
                    break
                except Refused as refusal:
                    if not str(refusal).startswith("rate-limited:"):
                        raise
                    await RateLimited(str(refusal)).wait()
            yield subscription

    async def _pace(self) -> None:
        async with self._requesting:
            if len(self._requested) == _BURST:
                await bridge.pause(max(self._requested[0] + _BURST_SECONDS - trio.current_time(), 0))
            self._requested.append(trio.current_time())


async def listen(history: History, task_status: trio.TaskStatus[None]) -> None:
    """For the owner and each agent, those added later too. Started once all that is known is backfilled."""
    session, heard = history.session, set[str]()
    async with trio.open_nursery() as nursery:
        while True:
            changed = session.community.next_change()
            for key, who in session.readers().items():
                if key not in heard:
                    heard.add(key)
                    await nursery.start(Listener(history, who).run)
            task_status.started()
            task_status = trio.TASK_STATUS_IGNORED
            await changed.wait()
