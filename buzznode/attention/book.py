"""The saved Interests, watches and switches, in memory and on disk."""

import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Any, TypeVar

import msgspec
import trio
from msgspec.structs import replace

from buzznode.attention.objects import SourceWatch, Spec, Timer
from buzznode.nostr.event import encode
from buzznode.store.database import Connection, Database

T = TypeVar("T")


class Progress(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What has happened to a watch. It is saved in the same transaction as the wake that changes it."""

    last_wake: str = ""  # its `cause`
    last_woke_at: int | None = None
    failures: int = 0  # in a row: of a timer's turns, or of a source's runs
    error: str = ""
    # An event watch
    through: int = 0  # the `seq` up to which it has delivered
    # A timer
    used: int = 0
    next_due: int | None = None
    scheduled_at: int | None = None  # what the clock said when `next_due` was set, or an earlier `armed_at`
    retry_at: int | None = None  # takes the place of `next_due` for an occurrence that was given back
    is_unsettled: bool = False  # the last occurrence may yet be given back
    is_given_back: bool = False  # it was, and counts after all if its wake does run
    # A source
    completed: bool = False
    output: str = ""  # the end of it, for the owner
    state: Any = None  # the provider's own
    approved: str = ""  # the action that the owner allowed
    hops: int = 0  # of its first wake

    def given_back(self, retry_at: int) -> "Progress":
        """A timer's, with its last occurrence unused."""
        return replace(self, used=self.used - 1, retry_at=retry_at, is_unsettled=False, is_given_back=True)

    def state_as(self, shape: type[T]) -> T | None:
        return None if self.state is None else msgspec.convert(self.state, shape)


@dataclass(eq=False)
class Watch:
    agent: str
    community: str
    id: str
    spec: Spec
    progress: Progress
    revision: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def key(self) -> tuple[str, str, str]:
        return self.agent, self.community, self.id

    @property
    def due(self) -> int | None:
        return self.progress.retry_at or self.progress.next_due

    @property
    def is_armed_timer(self) -> bool:
        return isinstance(self.spec, Timer) and self.spec.enabled and not self.is_spent

    @property
    def is_spent(self) -> bool:
        spec = self.spec
        return isinstance(spec, Timer) and (
            self.progress.used >= (spec.max_occurrences or inf)
            or (spec.expires_at is not None and time.time() >= spec.expires_at)
            or self.due is None
        )

    @property
    def status(self) -> str:
        if isinstance(self.spec, Timer):
            return "spent" if self.is_spent else "armed" if self.spec.enabled else "inactive"
        if isinstance(self.spec, SourceWatch) and self.progress.completed:
            return "completed"
        return "enabled" if self.spec.enabled else "disabled"


@dataclass
class Shelf:
    """One agent's, in one community."""

    interests: dict[str, str] = field(default_factory=dict)  # id -> instructions
    watches: dict[str, Watch] = field(default_factory=dict)
    damaged: dict[str, str] = field(default_factory=dict)  # id -> why the saved watch cannot be read


class Book:
    def __init__(self, db: Database, on_change: Callable[[str], None]) -> None:
        """`on_change` gets the key of an agent whose objects or switch have been saved."""
        self.editing = trio.Lock()  # held from reading what a change rests on until it is saved
        self.switched_on: set[str] = {agent for (agent,) in db.rows("SELECT agent FROM attentive_agents")}
        self.shelves: dict[tuple[str, str], Shelf] = defaultdict(Shelf)
        self._db = db
        self._on_change = on_change
        for agent, community, key, instructions in db.rows("SELECT * FROM interests"):
            self.shelves[agent, community].interests[key] = instructions
        read_spec, read_progress = msgspec.json.Decoder(Spec).decode, msgspec.json.Decoder(Progress).decode
        for agent, community, key, revision, spec, progress in db.rows("SELECT * FROM watches"):
            shelf = self.shelves[agent, community]
            try:
                watch = Watch(agent, community, key, read_spec(spec), read_progress(progress), revision)
                if watch.spec.interest_id not in shelf.interests:
                    raise ValueError("its Interest is gone")
                shelf.watches[key] = watch
            except (msgspec.DecodeError, ValueError) as error:
                shelf.damaged[key] = str(error)

    def watches(self) -> Iterator[Watch]:
        return (watch for shelf in self.shelves.values() for watch in shelf.watches.values())

    def find(self, agent: str, community: str, watch_id: str) -> Watch | None:
        return self.shelves[agent, community].watches.get(watch_id)

    async def put_interest(self, agent: str, community: str, key: str, instructions: str | None) -> None:
        """`None` removes it."""
        interests = self.shelves[agent, community].interests
        if instructions is None:
            sql = "DELETE FROM interests WHERE agent = ? AND community = ? AND id = ?"
            await self._db.execute(sql, agent, community, key)
            del interests[key]
        else:
            sql = "INSERT OR REPLACE INTO interests VALUES (?, ?, ?, ?)"
            await self._db.execute(sql, agent, community, key, instructions)
            interests[key] = instructions
        self._on_change(agent)

    async def put(self, watch: Watch) -> None:
        await self._put([watch])
        self._on_change(watch.agent)

    async def remove(self, agent: str, community: str, key: str) -> None:
        sql = "DELETE FROM watches WHERE agent = ? AND community = ? AND id = ?"
        await self._db.execute(sql, agent, community, key)
        self.shelves[agent, community].watches.pop(key, None)
        self.shelves[agent, community].damaged.pop(key, None)
        self._on_change(agent)

    async def switch(self, agent: str, revised: Sequence[Watch], *, on: bool) -> None:
        sql = (
            "REPLACE INTO attentive_agents VALUES (?)"
            if on
            else "DELETE FROM attentive_agents WHERE agent = ?"
        )
        await self._put(revised, lambda db: db.execute(sql, (agent,)))
        (self.switched_on.add if on else self.switched_on.discard)(agent)
        self._on_change(agent)

    async def revise(self, revised: Sequence[Watch], also: Callable[[Connection], object]) -> None:
        await self._put(revised, also)
        self._on_change("")

    async def erase(self, agent: str, community: str | None = None) -> None:
        """What an agent has in one community, or all that it has."""

        def erase(db: Connection) -> None:
            for table in ("interests", "watches", "attention_offers"):
                sql = f"DELETE FROM {table} WHERE agent = ? AND community = coalesce(?, community)"
                db.execute(sql, (agent, community))
            if community is None:
                db.execute("DELETE FROM attentive_agents WHERE agent = ?", (agent,))

        await self._db.write(erase)
        if community is None:
            self.switched_on.discard(agent)
        for key in [key for key in self.shelves if key[0] == agent and community in (None, key[1])]:
            del self.shelves[key]
        self._on_change(agent)

    async def _put(
        self, watches: Sequence[Watch], also: Callable[[Connection], object] = lambda db: None
    ) -> None:
        rows = [(*watch.key, watch.revision, encode(watch.spec), encode(watch.progress)) for watch in watches]

        def write(db: Connection) -> None:
            db.executemany("INSERT OR REPLACE INTO watches VALUES (?, ?, ?, ?, ?, ?)", rows)
            also(db)

        await self._db.write(write)
        for watch in watches:
            self.shelves[watch.agent, watch.community].watches[watch.id] = watch


def put_progress(db: Connection, watch: Watch, progress: Progress) -> None:
    """Does nothing if the watch has been edited since."""
    db.execute("UPDATE watches SET progress = ? WHERE revision = ?", (encode(progress), watch.revision))
