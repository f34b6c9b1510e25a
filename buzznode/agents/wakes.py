"""Wakes: each reason for an agent to take a turn, kept on disk with what became of it."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any, Literal

import msgspec
import trio

from buzznode import tasks
from buzznode.agents.changes import Changes
from buzznode.errors import BuzzError
from buzznode.nostr.event import encode
from buzznode.store.background import log_failure
from buzznode.store.database import Connection, Database, StorageError
from buzznode.store.settings import put_setting

State = Literal["queued", "running", "answered", "silent", "failed", "held", "refused", "interrupted"]
#: Why a wake waits for the owner. `resume` goes with the state `interrupted`, the others with `held`.
Hold = Literal["sender", "import", "late", "hops", "budget", "resume"]

MENTION_LANE = ""
NODE_FAULT = "The node met a fault of its own; see its log."


class Wake(msgspec.Struct, kw_only=True, eq=False, omit_defaults=True):
    id: int = 0
    agent: str
    community: str
    cause: str  # the message's id; or, with no message, a random anchor
    source: str  # `message`, or who made a wake without one
    channel: str | None = None  # `None` for a standalone turn
    root: str | None = None
    author: str | None = None  # of the message
    text: str = ""  # of a wake without a message
    label: str = ""  # the rule that matched, or whatever its source needs to know it again
    seq: int = 0  # the end of the history that goes with it
    at_ms: int = 0
    hops: int = 0  # agents' turns since a person spoke
    let_through_at: int | None = None  # the `seq` at which the owner released a stranger's message
    continued: bool = False  # the owner let its chain go on, so `hops` began again
    lane: str = MENTION_LANE  # wakes that share any other lane run one at a time

    state: State = "queued"
    reason: str = ""
    hold: Hold | None = None
    attempts: int = 0
    not_before: float = 0  # by the wall clock, which keeps going while a laptop sleeps
    acted: bool = False  # whether its turn has done anything that running it again would repeat
    posted: bool = False
    steered: bool = False  # it joined another wake's turn, whose posts may or may not answer it
    unfinished: bool = False  # its turn was cut short after a post, so the owner may still resume it
    resumed: bool = False
    unposted: str = ""  # what the agent said and did not post, for the owner to see
    turn: int | None = None
    updated_at: float = 0

    @property
    def has_message(self) -> bool:
        return self.source == "message"

    @property
    def is_from_agent(self) -> bool:
        return bool(self.hops) or self.continued

    @property
    def mark(self) -> str:
        """What its posts are known by, since an anchor is never published."""
        return sha256(self.cause.encode()).hexdigest()[:16]

    @property
    def may_go_on(self) -> bool:
        return self.state == "answered" and self.unfinished

    @property
    def is_open(self) -> bool:
        return self.state in ("queued", "running") or self.hold is not None


_decode = msgspec.json.Decoder(Wake).decode


class Wakes:
    def __init__(self, db: Database, changes: Changes) -> None:
        self._db = db
        self._changes = changes
        self._last_id: int = db.value("SELECT coalesce(max(id), 0) FROM wakes")
        stored = (_decode(json) for (json,) in db.rows("SELECT json FROM wakes WHERE is_open ORDER BY id"))
        self.open = {wake.id: wake for wake in stored}
        self._unsaved: dict[int, Wake] = {}  # newer than their rows
        self.fault: str | None = None  # why some could not be saved, until they have been

    def get(self, wake_id: int) -> Wake:
        for wake in self._select("id = ?", wake_id):
            return wake
        raise BuzzError(f"there is no wake {wake_id}", in_terminal="`buzznode wakes` lists them")

    def caused_by(self, causes: Sequence[str]) -> list[Wake]:
        return self._select("cause IN (SELECT value FROM json_each(?)) ORDER BY id", encode(causes).decode())

    def latest(self, limit: int, agent: str | None = None) -> list[Wake]:
        """Newest first."""
        if agent:
            return self._select("agent = ? ORDER BY id DESC LIMIT ?", agent, limit)
        return self._select("1 ORDER BY id DESC LIMIT ?", limit)

    def latest_date(self, agent: str, *, before: int) -> int:
        """The greatest `at_ms` among its wakes with a lower id, or 0."""
        sql = "SELECT max(CAST(json AS TEXT) ->> 'at_ms') FROM wakes WHERE agent = ? AND id < ?"
        return self._db.value(sql, agent, before) or 0

    async def add(self, wakes: Sequence[Wake], also: Callable[[Connection], None] | None = None) -> None:
        """Store new wakes. A follower saves its position through `also`, in the same transaction."""
        for wake in wakes:
            wake.id = self._last_id = self._last_id + 1
            wake.updated_at = time.time()
            self._unsaved[wake.id] = wake  # its row can be read before the write returns
        rows = list(map(_row, wakes))

        def store(db: Connection) -> None:
            db.executemany("INSERT INTO wakes VALUES (?, ?, ?, ?, ?, ?)", rows)
            if also:
                also(db)

        try:
            await self._db.write(store)
        except StorageError as error:
            self._note_fault(error)
            raise
        finally:
            for wake in wakes:
                self._unsaved.pop(wake.id, None)
        for wake in wakes:
            self._track(wake)

    def move(self, wake: Wake, state: State, reason: str = "", hold: Hold | None = None) -> None:
        """Change its state at once. The write follows, in order; recovery does not need it to have landed."""
        wake.state, wake.reason, wake.hold, wake.updated_at = state, reason, hold, time.time()
        row = _row(wake)

        def saved(_: object, error: Exception | None) -> None:
            log_failure(_, error)
            if isinstance(error, StorageError):
                self._note_fault(error)
            elif not error and row == _row(wake):
                self._unsaved.pop(wake.id, None)

        self._unsaved[wake.id] = wake
        self._db.submit(lambda db: _update(db, [row]), saved)
        self._track(wake)

    async def save(self, wakes: Sequence[Wake]) -> None:
        """Return once these, as they are now, are on disk."""
        rows = list(map(_row, wakes))
        await self._db.write(lambda db: _update(db, rows))

    async def save_after_faults(self) -> None:
        """Until cancelled, write again whatever the disk has refused."""
        while True:
            while not self.fault:
                await self._changes.next().wait()
            await trio.sleep(tasks.RESTART_SECONDS)
            with suppress(StorageError):
                await self._save_unsaved()

    async def _save_unsaved(self) -> None:
        rows = list(map(_row, self._unsaved.values()))

        def store(db: Connection) -> None:
            _update(db, rows)
            put_setting(db, "disk_worked_at", time.time())  # so that there is always something to write

        await self._db.write(store)
        self._unsaved = {key: wake for key, wake in self._unsaved.items() if _row(wake) not in rows}
        self.fault = None
        self._changes.notify("disk", None)

    def _note_fault(self, error: StorageError) -> None:
        self.fault = str(error)
        self._changes.notify("disk", self.fault)

    def _track(self, wake: Wake) -> None:
        if wake.is_open:
            self.open[wake.id] = wake
        else:
            self.open.pop(wake.id, None)
        self._changes.notify("wake", wake)

    def _select(self, condition: str, *values: Any) -> list[Wake]:
        rows = self._db.rows(f"SELECT id, json FROM wakes WHERE {condition}", *values)
        return [self.open.get(key) or self._unsaved.get(key) or _decode(json) for key, json in rows]


def _row(wake: Wake) -> tuple[Any, ...]:
    return wake.id, wake.agent, wake.community, wake.cause, wake.is_open, encode(wake)


def _update(db: Connection, rows: list[tuple[Any, ...]]) -> None:
    db.executemany("UPDATE wakes SET is_open = ?, json = ? WHERE id = ?", [(*r[-2:], r[0]) for r in rows])
