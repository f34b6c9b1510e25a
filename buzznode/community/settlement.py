"""Storing verified events from elsewhere: all that can be shown, with whatever was waiting for them."""

from collections.abc import Callable, Sequence
from functools import partial

from buzznode.community import waiting
from buzznode.community.community import Community
from buzznode.community.live_content import speaks_for
from buzznode.community.targets import PLACED_BY_TARGET, names_of, says_where_it_belongs, target_of, trace_of
from buzznode.nostr import kinds
from buzznode.store.entry import Entry
from buzznode.store.transaction import Transaction

_PAGE = 2048
_AIMED_KINDS = PLACED_BY_TARGET | {kinds.EDIT}
_CHANGE_STATE = kinds.CONTROL | {kinds.PROFILE}

Lacking = list[tuple[Entry, str]]


class Settlement:
    """Callers hold the control's lock for as long as they use one."""

    def __init__(self, community: Community, on_rival: Callable[[Entry], None] = lambda entry: None) -> None:
        self._community = community
        self._control = community.control
        self._log = community.log
        self._read = community.log.db.read_nowait
        self._on_rival = on_rival
        self._state = community.state  # as of the last look at what waits
        self._due: list[Sequence[int]] = []

    async def store(self, entries: list[Entry]) -> list[Entry]:
        """Returns those that had to wait. Some of them may have been released since."""
        lacking = await self._store(entries)
        await self._release()
        return [entry for entry, _ in lacking]

    async def release(self, row_ids: Sequence[int]) -> None:
        self._due.append(row_ids)
        await self._release()

    async def _release(self) -> None:
        while True:
            old, new = self._state, self._community.state
            if new is not old and not self._read(waiting.is_empty):
                self._due.append(await self._log.db.read(partial(waiting.permitted, state=new)))
                if new.owners != old.owners:
                    self._due.append(self._read(partial(waiting.needing, needs=[waiting.OWNERSHIP])))
            self._state = new
            if not self._due:
                return
            row_ids = self._due.pop()
            for start in range(0, len(row_ids), _PAGE):
                await self._store(self._read(partial(waiting.load, row_ids=row_ids[start : start + _PAGE])))

    async def _store(self, entries: list[Entry]) -> Lacking:
        lacking: Lacking = []
        content = [entry for entry in entries if entry.event.kind not in _CHANGE_STATE]
        # Each step can clear the way for the next: a command for a profile, a profile for its messages.
        if len(content) < len(entries):
            await self._merge(self._ready_control(entries, lacking))
            if profiles := self._ready_content(
                [e for e in entries if e.event.kind == kinds.PROFILE], lacking
            ):
                await self._control.add_profiles(profiles, partial(_stop_waiting, profiles))
        ready = self._ready_content(content, lacking)
        if ready or lacking:
            await self._log.change(partial(_write, ready, lacking))
        if not self._read(waiting.is_empty):
            stored = [name for entry in entries if entry.seq for name in names_of(entry.event)]
            self._due.append(self._read(partial(waiting.needing, needs=stored)))
        return lacking

    def _ready_control(self, entries: list[Entry], lacking: Lacking) -> list[Entry]:
        """Commands that a record orders, then records that connect, each after those that it names."""
        graph, any_wait = self._control.fold.graph, not self._read(waiting.is_empty)
        commands = {e.event.id: e for e in entries if e.event.kind in kinds.COMMANDS}
        queue = [entry for entry in reversed(entries) if entry.event.kind == kinds.ORDER_RECORD]
        records: dict[str, Entry] = {}
        blocked: dict[str, list[Entry]] = {}
        while queue:
            entry = queue.pop()
            event = entry.event
            if event.kind != kinds.ORDER_RECORD:
                if event.kind in kinds.COMMANDS:
                    commands.setdefault(event.id, entry)
            elif missing := [p for p in event.values("prev") if p not in graph.records and p not in records]:
                blocked.setdefault(missing[0], []).append(entry)
            elif event.id not in graph.records and event.id not in records:
                records[event.id] = entry
                queue += blocked.pop(event.id, [])
                if any_wait:  # taken up here, so that a long chain costs one commit and one fold
                    rows = self._read(partial(waiting.needing, needs=[event.id, event.tag("command") or ""]))
                    queue += self._read(partial(waiting.load, row_ids=rows))
        lacking += [(e, need) for need, found in blocked.items() for e in found if e.event.id not in records]
        named = {entry.event.tag("command") for entry in records.values()}
        ready = []
        for command, entry in commands.items():
            if command not in named and command not in graph.ordered:
                lacking.append((entry, command))
            elif command not in self._control.fold.commands:
                ready.append(entry)
        return [*ready, *records.values()]

    async def _merge(self, entries: list[Entry]) -> None:
        """Nothing says which of two creations of a client-chosen id is true, so the one that is here stays.

        Only the fold knows whether a creation counts, so rivals that arrive together go in one at a time.
        """
        while entries:
            state, creators = self._community.state, dict[str, str]()
            now, later, rivals = list[Entry](), list[Entry](), list[Entry]()
            for entry in entries:
                channel, author = entry.channel or "", entry.event.pubkey
                if entry.event.kind != kinds.CHANNEL_CREATE:
                    now.append(entry)
                elif here := state.channel_even_if_deleted(channel):
                    (now if here.creator == author else rivals).append(entry)
                else:
                    (now if creators.setdefault(channel, author) == author else later).append(entry)
            await self._control.merge(now, partial(_stop_waiting, now + rivals))
            for rival in rivals:
                self._on_rival(rival)
            entries = later

    def _ready_content(self, entries: list[Entry], lacking: Lacking) -> list[Entry]:
        shows = self._community.state.shows
        ready: dict[str, Entry] = {}
        for entry in entries:
            event = entry.event
            if event.kind in _AIMED_KINDS and (need := self._lacks_for_target(entry, ready)):
                lacking.append((entry, need))
            elif shows(event, entry.channel):
                ready[event.id] = entry
            else:
                lacking.append((entry, entry.channel or waiting.ADMISSION))
        return list(ready.values())

    def _lacks_for_target(self, entry: Entry, ready: dict[str, Entry]) -> str | None:
        """An entry with no channel of its own is given its target's."""
        event = entry.event
        if event.kind == kinds.REACTION and entry.channel:
            return None
        earlier = ready.get(target := target_of(event))
        trace = (earlier.event.pubkey, earlier.channel) if earlier else trace_of(self._log, target)
        if trace is None:
            # A deletion's target may be purged everywhere else, so it waits only to learn who may see it.
            if event.kind == kinds.DELETION and says_where_it_belongs(event):
                return None
            return target or waiting.OWNERSHIP
        author, channel = trace
        entry.channel = entry.channel or channel
        if event.kind == kinds.REACTION:
            return None
        is_beside_it = event.kind != kinds.EDIT or entry.channel == channel
        is_entitled = speaks_for(self._community.state, event.pubkey, author)
        return None if is_beside_it and is_entitled else waiting.OWNERSHIP


def _stop_waiting(entries: list[Entry], transaction: Transaction) -> None:
    waiting.drop(transaction.db, entries)


def _write(ready: list[Entry], lacking: Lacking, transaction: Transaction) -> None:
    db = transaction.db
    for entry, need in lacking:
        if entry.event.kind == kinds.DELETION and need == target_of(entry.event):
            transaction.honour(entry.event)  # or its target would show for a moment when it came
    transaction.append(ready)
    if lacking:
        waiting.keep(db, lacking)
    if not waiting.is_empty(db):
        waiting.drop(db, ready)
        waiting.drop_deleted(db, [target_of(e.event) for e in ready if e.event.kind == kinds.DELETION])
