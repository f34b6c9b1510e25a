"""What a plugin keeps in the node's database: its data, and the settings that the owner edits."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

import msgspec

from buzznode.agents.registry import Agent
from buzznode.errors import BuzzError
from buzznode.store.database import Connection, Database, fetch

T = TypeVar("T")
S = TypeVar("S", bound=msgspec.Struct)


class Store:
    """Typed values by key. A write is on disk when it returns."""

    def __init__(self, db: Database, plugin: str) -> None:
        self._db = db
        self._plugin = plugin

    def get(self, key: str, shape: type[T]) -> T | None:
        json = self._db.value("SELECT json FROM plugin_data WHERE plugin = ? AND key = ?", self._plugin, key)
        return None if json is None else msgspec.json.decode(json, type=shape)

    async def scan(self, prefix: str, shape: type[T], *, start: str = "") -> dict[str, T]:
        """All whose keys begin with `prefix`, in the order of their keys, from `prefix + start` on."""
        sql = "SELECT key, json FROM plugin_data WHERE plugin = ? AND key >= ? AND key < ? ORDER BY key"
        bounds, decode = (prefix + start, prefix + "\U0010ffff"), msgspec.json.Decoder(shape).decode
        return await self._db.read_in_thread(
            lambda db: {key: decode(json) for key, json in fetch(db, sql, self._plugin, *bounds)}
        )

    async def put(self, values: Mapping[str, object]) -> None:
        """Save all of these or none. A value of `None` deletes its key."""
        gone = [(self._plugin, key) for key, value in values.items() if value is None]
        rows = [(self._plugin, k, msgspec.json.encode(v)) for k, v in values.items() if v is not None]

        def write(db: Connection) -> None:
            db.executemany("DELETE FROM plugin_data WHERE plugin = ? AND key = ?", gone)
            db.executemany("INSERT OR REPLACE INTO plugin_data VALUES (?, ?, ?)", rows)

        await self._db.write(write)


class Settings(Generic[S]):
    """A record that the owner edits: one for the device, or one for each agent."""

    def __init__(self, store: Store, shape: type[S], check: Callable[[S], object]) -> None:
        self.shape = shape
        self._store = store
        self._check = check

    def get(self, agent: Agent | None = None) -> S:
        return self._store.get(self._key(agent), self.shape) or self.shape()

    async def change(self, values: Mapping[str, Any], agent: Agent | None = None) -> S:
        """Set these fields and keep the rest. Raises `BuzzError` for values that do not pass."""
        if unknown := values.keys() - set(self.shape.__struct_encode_fields__):
            known = ", ".join(self.shape.__struct_encode_fields__)
            raise BuzzError(f"there is no setting {min(unknown)!r}; the settings are: {known}")
        saved = self._store.get(self._key(agent), dict) or {}
        try:
            # Not strict, since a form and a command line give numbers and booleans as text.
            changed = msgspec.convert(saved | dict(values), self.shape, strict=False)
        except msgspec.ValidationError as error:
            raise BuzzError(f"invalid settings: {error}") from None
        self._check(changed)
        await self._store.put({self._key(agent): changed})
        return changed

    def _key(self, agent: Agent | None) -> str:
        return f"{self.shape.__name__}/{agent.pubkey if agent else ''}"
