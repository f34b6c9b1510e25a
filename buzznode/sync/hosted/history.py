"""Pulling history. Buzz has no cursor by arrival, so each pull goes back over what may be backdated."""

from collections.abc import Callable, Sequence

import msgspec
import trio

from buzznode.community.registers import COMMUNITY
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, encode
from buzznode.store.entry import linked_media
from buzznode.sync.client import JsonFilter
from buzznode.sync.hosted import ids
from buzznode.sync.hosted.bridge import PAGE, Identity, next_position
from buzznode.sync.hosted.intake import Intake
from buzznode.sync.hosted.media import Downloads
from buzznode.sync.hosted.session import Session
from buzznode.sync.hosted.views import CHANNEL_VIEWS, ViewReader, channel_views_filter

CHANNEL_KINDS = sorted(
    (kinds.CHANNEL_CONTENT - {kinds.TYPING})
    | {kinds.REACTION, kinds.DELETION, kinds.MODERATE, kinds.SYSTEM_MESSAGE}
)
_PUBLIC_KINDS = [
    *(kinds.PROFILE, kinds.DELETION, kinds.ADD_POLICY, kinds.NOTE, kinds.PERSONA),
    *(kinds.AGENT_RECORD, kinds.STATUS, 10030, 30030),  # the last two are custom emoji
]
_BACKDATING_SECONDS = 960 + 10  # the relay's floor, and some doubt about its clock
#: Pages come newest first. This many are gathered, so that followers of the log get them in order.
_GATHERED_EVENTS = 5000


class _Cursor(msgspec.Struct):
    since: int = 0  # everything older is here
    started: int | None = None  # of a pull that is not complete
    position: dict[str, int | str] = {}  # and how far back it has come


def global_filters(owner: str) -> dict[str, JsonFilter]:
    """By the names of their cursors."""
    return {
        "public": {"kinds": _PUBLIC_KINDS},
        "own": {"kinds": [kinds.APP_DATA], "authors": [owner]},
        "memory": {"kinds": [kinds.ENGRAM], "#p": [owner]},
    }


class History:
    def __init__(self, session: Session, on_new: Callable[[int], None]) -> None:
        self.session = session
        self.views = ViewReader(session)
        self.downloads = Downloads(session)
        self.pulled: set[str] = set()  # channels, on this connection
        self._intake = Intake(session)
        self._on_new = on_new
        self._pulling = trio.CapacityLimiter(2)

    async def pull_global(self) -> None:
        for name, wanted in global_filters(self.session.community.owner.pubkey).items():
            await self._pull(name, self.session.owner, wanted, None)

    async def pull_channel(self, channel: str, reader: Identity) -> None:
        remote = ids.remote_channel(self.session.log.db, channel)
        async with self._pulling:
            await self._pull(channel, reader, {"kinds": CHANNEL_KINDS, "#h": [remote]}, channel)
        self.pulled.add(channel)

    async def pull_remaining(self) -> None:
        for channel, reader in self.session.channel_readers().items():
            if channel not in self.pulled:
                await self.pull_channel(channel, reader)

    async def store(self, events: Sequence[Event], channel: str | None) -> None:
        if channel:
            await self._prepare_for_wakes(events, channel)
        self._on_new(await self._intake.store(events, channel))

    async def _pull(self, scope: str, reader: Identity, wanted: JsonFilter, channel: str | None) -> None:
        bridge = self.session.bridge
        saved = self.session.log.db.value("SELECT json FROM hosted_cursors WHERE scope = ?", scope)
        cursor = msgspec.json.decode(saved, type=_Cursor) if saved else _Cursor()
        started = cursor.started or int(bridge.now())
        # A channel that has just been closed to us answers like one with nothing more in it. Its views tell.
        probe = [channel_views_filter(wanted["#h"][0])] if channel else []
        position: JsonFilter = cursor.position
        gathered: list[Event] = []
        while True:
            found = await bridge.query(
                reader, {**wanted, **position, "since": cursor.since, "limit": PAGE}, *probe
            )
            if not (page := [event for event in found if event.kind in wanted["kinds"]]):
                break
            gathered += page
            position = next_position(page, position)
            if len(gathered) >= _GATHERED_EVENTS:
                await self.store(gathered, channel)
                await self._save(scope, _Cursor(cursor.since, started, dict(position)))
                gathered = []
        await self.store(gathered, channel)
        if channel and not any(event.kind in CHANNEL_VIEWS for event in found):
            await self.views.refresh([channel])
        else:
            await self._save(scope, _Cursor(max(started - _BACKDATING_SECONDS, 0)))
            if cursor.started:  # that finished an earlier pull, and more has been written since
                await self._pull(scope, reader, wanted, channel)

    async def _save(self, scope: str, cursor: _Cursor) -> None:
        sql = "INSERT OR REPLACE INTO hosted_cursors VALUES (?, ?)"
        await self.session.log.db.execute(sql, scope, encode(cursor))

    async def _prepare_for_wakes(self, events: Sequence[Event], channel_id: str) -> None:
        """A mention is judged as it is stored, so news of its author and its attachments must come first."""
        session, state = self.session, self.session.community.state
        channel = state.channels.get(channel_id)
        agents = session.readers().keys() - {session.community.owner.pubkey}
        if channel is None or not agents:
            return
        listening = agents & channel.members.keys() if channel.is_dm else set()
        mentions = [
            event
            for event in events
            if event.kind in kinds.CHANNEL_CONTENT
            and event.pubkey not in agents
            and (listening or not agents.isdisjoint(event.values("p")))
            and not session.log.trace(event.id)
        ]
        involved = {
            key for event in mentions for key in (event.pubkey, *agents.intersection(event.values("p")))
        }
        if strangers := [key for key in involved if not (state.admits(key) and channel.may_post(key))]:
            await self.views.refresh([COMMUNITY, channel_id])
            wanted = {"kinds": [kinds.PROFILE], "authors": strangers}
            await self.store(await session.bridge.query(session.owner, wanted), None)
        for event in mentions:
            for blob in linked_media(encode(event)):
                await self.downloads.fetch(blob, [event.pubkey])
