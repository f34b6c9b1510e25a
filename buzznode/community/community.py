"""One community, and the pipeline by which every live event enters it: verify, authorise, commit, publish."""

import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path

import trio

from buzznode.community.closing import close_ahead_of, closes_with_words
from buzznode.community.control import Control
from buzznode.community.dms import DirectMessages
from buzznode.community.gates import names_its_channels, scope_of
from buzznode.community.idle_channels import archive_idle_channels
from buzznode.community.judgement import NOT_ADMITTED
from buzznode.community.live_commands import check_command
from buzznode.community.live_content import check_clock, check_content, is_unknown_frame, reaction_key
from buzznode.community.media_rules import check_imeta, may_read_blob
from buzznode.community.registers import COMMUNITY
from buzznode.community.replica.control import ReplicaControl, is_replica
from buzznode.community.shape import checked_entry
from buzznode.community.state import State
from buzznode.custody.signer import Signer
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.nostr.attestation import owner_of_event
from buzznode.nostr.event import Event, verify
from buzznode.nostr.filter import Filter
from buzznode.store.database import Damaged, Outcome
from buzznode.store.entry import Entry, Origin, entry_for
from buzznode.store.log import Done, EventLog, open_log
from buzznode.store.media import Media, MediaStore
from buzznode.store.query import Scope
from buzznode.tasks import running

#: These change the state or are checked against the latest of their kind, so they go one at a time.
SERIAL_KINDS = kinds.COMMANDS | {kinds.DM_OPEN, kinds.DM_HIDE, kinds.PROFILE, kinds.CANVAS}
_DM_REQUESTS = (kinds.DM_OPEN, kinds.DM_ADD, kinds.DM_HIDE)


def founding_event(founder: Signer, name: str) -> Event:
    return founder.sign(kinds.FOUNDING, [["name", name], ["nonce", os.urandom(16).hex()]])


def ok_message(entry: Entry) -> str:
    """What an OK says of an entry that `submit` has finished with."""
    return "" if entry.seq or kinds.is_ephemeral(entry.event.kind) else "duplicate:"


def _admits(state: State, event: Event) -> bool:
    """A gift wrap is signed by a key made for the occasion, and an agent's first profile names its owner."""
    return (
        state.admits(event.pubkey)
        or event.kind == kinds.GIFT_WRAP
        or (event.kind == kinds.PROFILE and owner_of_event(event) in state.roster)
    )


class Community:
    def __init__(self, log: EventLog, founding: Event, owner: Signer, relay: Signer) -> None:
        self.id = founding.id
        self.name = founding.tag("name") or ""
        self.founding = founding
        self.log = log
        self.owner = owner  # of this node; signs its order records
        self.relay = relay  # signs its views and notices
        self.media = MediaStore(log)
        self.origins: set[str] = set()  # besides loopback, where this relay has told clients its media is
        #: Set if a hosted relay is the authority, in place of the fold.
        self.replica = ReplicaControl(log, founding, owner, relay) if is_replica(founding, owner) else None
        self.control: Control = self.replica or Control(log, founding, owner, relay)
        self._dms = DirectMessages(self.control, owner, relay)
        self._scopes: dict[tuple[str, bool], Scope] = {}
        self._reactions_in_flight: dict[tuple[str, str, str], str] = {}
        self._watchers: list[Callable[[State, State], None]] = []
        self._changed = trio.Event()
        self.control.on_state = lambda state: self._scopes.clear()
        self.control.on_committed = self._state_committed

    @property
    def state(self) -> State:
        return self.control.state

    def scope(self, reader: str, wanted: Filter | None = None) -> Scope:
        """What `reader` may see right now, through this filter if one is given."""
        named = wanted is None or names_its_channels(wanted)
        if (reader, named) not in self._scopes:
            self._scopes[reader, named] = scope_of(self.state, self.log.names, reader, named=named)
        return self._scopes[reader, named]

    def readable_media(self, reader: str, blob: str) -> Media | None:
        media = self.media.get(blob)
        allowed = media and self.state.admits(reader) and may_read_blob(self.media, self.scope, reader, blob)
        return media if allowed else None

    @contextmanager
    def watching(self, watcher: Callable[[State, State], None]) -> Iterator[None]:
        """Be told the old and new state after each committed change. Watchers must not block."""
        self._watchers.append(watcher)
        try:
            yield
        finally:
            self._watchers.remove(watcher)

    def next_change(self) -> trio.Event:
        """Set when the state next changes."""
        return self._changed

    async def introduce(self, agent: str, owner: str) -> None:
        """Note the owner that an agent proved as it authenticated, if that owner is a member."""
        if agent not in self.control.stored_state.owners and owner in self.state.roster:
            async with self.control.lock:
                await self.control.introduce(agent, owner)

    def submit(self, event: Event, done: Done, *, dated_here: bool = False) -> None:
        """Start on a live event that is not of `SERIAL_KINDS`: raise `Refused` now, or call `done` later."""
        entry = self._admit(event, dated_here)
        self._check_content(entry)
        if kinds.is_ephemeral(event.kind):
            if not is_unknown_frame(event):
                self.log.broadcast([entry])
            done(entry, None)
        elif event.kind == kinds.REACTION:
            self._submit_reaction(entry, done)
        else:
            self.log.append_nowait(entry, done)

    async def publish(self, event: Event, *, dated_here: bool = False) -> str:
        """Take a live event of any kind, and return the OK's message once it is on disk. Raises `Refused`.

        One that this node has dated may be far ahead, to follow a version from before the clock went back.
        """
        await trio.lowlevel.checkpoint_if_cancelled()
        if event.kind not in SERIAL_KINDS:
            outcome = Outcome[Entry]()
            self.submit(event, outcome.settle, dated_here=dated_here)
            return ok_message(await outcome.wait())
        async with self.control.lock:
            return await self._publish_serial(self._admit(event, dated_here))

    def _admit(self, event: Event, dated_here: bool) -> Entry:
        verify(event)
        entry = checked_entry(event, Origin.LIVE)
        if not dated_here:
            check_clock(event)
        if not _admits(self.state, event):
            raise Refused(NOT_ADMITTED)
        return entry

    def _check_content(self, entry: Entry) -> None:
        control = self.control
        if entry.event.kind in kinds.SANCTIONS and not self.replica:  # whose own relay enforces them
            raise Refused("restricted: this relay has no bans or timeouts; remove the member instead")
        check_content(entry, control.state, self.log)
        if control.stored_state is not control.state:  # a right that is still being written may yet be lost
            if not _admits(control.stored_state, entry.event):
                raise Refused(NOT_ADMITTED)
            check_content(entry, control.stored_state, self.log)
        if b'["imeta"' in entry.json:
            check_imeta(entry.event, partial(self.readable_media, entry.event.pubkey), self.origins)

    def _submit_reaction(self, entry: Entry, done: Done) -> None:
        key = reaction_key(entry.event)
        if self._reactions_in_flight.setdefault(key, entry.event.id) != entry.event.id:
            raise Refused("duplicate: reaction already exists")

        def landed(entry: Entry, error: Exception | None) -> None:
            self._reactions_in_flight.pop(key, None)
            done(entry, error)

        self.log.append_nowait(entry, landed)

    async def _publish_serial(self, entry: Entry) -> str:
        event = entry.event
        if self.log.trace(event.id):
            return "duplicate: already processed" if event.kind in _DM_REQUESTS else "duplicate:"
        if event.kind == kinds.PROFILE:
            await self.control.add_profiles([entry])
            return ok_message(entry)
        if event.kind == kinds.CANVAS:
            self._check_content(entry)
            await self.log.change(lambda transaction: transaction.append([entry]))
            return ""
        if event.kind == kinds.DM_OPEN:
            return await self._dms.open(event)
        if event.kind == kinds.DM_HIDE:
            return await self._dms.hide(event)
        case, record = self.control.judge(event)
        check_command(case, self.state, self.log)
        if event.kind == kinds.DM_ADD:
            return await self._dms.add(case, record)
        if closes_with_words(case) and not self.replica:
            await close_ahead_of(event, self.control, self.owner)
            case, record = self.control.judge(event)
        await self.control.apply(case, record)
        return case.reply

    def _state_committed(self, old: State, new: State) -> None:
        self._scopes.clear()  # a new channel has its number only now
        self._changed.set()
        self._changed = trio.Event()
        for watcher in tuple(self._watchers):
            watcher(old, new)


@asynccontextmanager
async def open_community(
    path: Path, owner: Signer, relay: Signer, founding: Event | None = None
) -> AsyncIterator[Community]:
    """`founding`, already verified, is needed only for a file that does not exist yet."""
    if founding is None and not (path.exists() and path.stat().st_size):  # or SQLite would make a new one
        raise Damaged(path, "it is empty" if path.exists() else "it is gone")
    async with open_log(path) as log:
        if not log.head:
            if founding is None:
                raise Damaged(path, "it is empty")
            first = entry_for(founding, None)
            await log.change(lambda transaction: transaction.append([first]))
        community = Community(log, log.where("seq = 1")[0].event, owner, relay)
        if community.replica:
            community.origins.add(community.replica.url)
            await community.replica.outbox.open()
        timed = [channel.id for channel in community.state.channels.values() if channel.ttl]
        await community.control.refresh([COMMUNITY, *timed])
        with log.listening(lambda entries: None, community.media.forget_unlinked):
            async with running(partial(archive_idle_channels, community.control, community.next_change)):
                yield community
