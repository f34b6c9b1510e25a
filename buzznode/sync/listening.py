"""Whether, and where, other machines may reach this node's relay. `web/public.py` does the serving."""

import ssl
from pathlib import Path

import msgspec
import trio

from buzznode.errors import BuzzError
from buzznode.store.database import Connection, Database
from buzznode.store.keys import Keys
from buzznode.store.settings import put_setting, read_setting
from buzznode.sync import tls

PUBLIC_PORT = 2900
_SETTING, _SECRET = "listening", "tls certificate"


class Door(msgspec.Struct, frozen=True):
    host: str  # the name or address that others dial
    port: int
    bind: str | None = None  # one local address, or all of them
    certificate: str | None = None  # the owner's own files
    key: str | None = None

    @property
    def url(self) -> str:
        return f"wss://[{self.host}]:{self.port}" if ":" in self.host else f"wss://{self.host}:{self.port}"


class Listening:
    def __init__(self, db: Database, keys: Keys) -> None:
        self.door = read_setting(db, _SETTING, Door)
        self.changed = trio.Event()
        #: While the node serves: set once the door has been opened or shut, or `problem` says why not.
        self.applied: trio.Event | None = None
        self.problem = ""
        self._db = db
        self._keys = keys

    async def change(self, door: Door | None) -> None:
        """If the new door cannot be opened, the old one stays."""
        if door and not door.certificate and not self._keys.secret(_SECRET):
            pem = tls.new_certificate()
            await self._db.write(lambda db: self._keys.put_secret(db, _SECRET, pem))
        if door:
            self.context(door)
        old = self.door
        if problem := await self._apply(door):
            await self._apply(old)
            raise BuzzError(problem)

        def save(db: Connection) -> None:
            if door:
                put_setting(db, _SETTING, door)
            else:
                db.execute("DELETE FROM settings WHERE name = ?", (_SETTING,))

        await self._db.write(save)

    def context(self, door: Door) -> ssl.SSLContext:
        if door.certificate:
            return tls.own_server_context(door.certificate, door.key or door.certificate)
        return tls.sealed_server_context(self._keys.secret(_SECRET) or "")

    def pin(self, door: Door) -> str:
        if not door.certificate:
            return tls.pin_of((self._keys.secret(_SECRET) or "").encode())
        self.context(door)  # for its errors
        return tls.pin_of(Path(door.certificate).read_bytes())

    async def _apply(self, door: Door | None) -> str:
        self.door = door
        if self.applied is None:
            return ""
        applied = self.applied = trio.Event()
        self.changed.set()
        await applied.wait()
        return self.problem
