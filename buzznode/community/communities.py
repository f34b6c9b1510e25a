"""The communities that this node has, each open for as long as the node runs."""

import shutil
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import AbstractAsyncContextManager
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import trio

from buzznode.community.community import Community, open_community
from buzznode.community.replication import release_waiting
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.home import Home
from buzznode.nostr.event import Event, encode
from buzznode.store.damage import naming_nonsense
from buzznode.store.database import Damaged, Database, StorageError
from buzznode.store.formats import OtherVersion
from buzznode.store.settings import put_setting, read_setting
from buzznode.tasks import background, keep_running, running

Service = Callable[[Community], Awaitable[None]]
MAX_NAME_CHARACTERS = 64
_SCRATCH = "scratch-"


class SetAside(NamedTuple):
    """A community whose file did not open. Its agents' wakes, its watches and its peers wait for it."""

    name: str
    reason: str  # with the way out
    is_damaged: bool  # else the file may be sound, as on a failing disk or from a newer release

    def error(self) -> BuzzError:
        return BuzzError(f"{self.name} is not open, because {self.reason}")


class _Held(NamedTuple):
    community: Community
    closing: trio.Event
    closed: trio.Event


class Communities:
    def __init__(self, home: Home, db: Database, owner: Signer, relay: Signer, nursery: trio.Nursery) -> None:
        self._home = home
        self._db = db
        self._owner = owner
        self.relay = relay  # signs this node's views and notices, and is the node's id
        self._nursery = nursery
        self._open: dict[str, _Held] = {}
        self.set_aside: dict[str, SetAside] = {}  # by id
        self._joining = trio.Lock()
        self.repairing = trio.Lock()
        self._followers: list[tuple[Service, trio.Nursery]] = []
        self._default = read_setting(db, "default_community", str) or ""

    def __iter__(self) -> Iterator[Community]:
        return (held.community for held in self._open.values())

    def get(self, community_id: str) -> Community | None:
        held = self._open.get(community_id)
        return held.community if held else None

    @property
    def default_id(self) -> str:
        """At first, that of the one that the node began with. Another never stands in for it."""
        return self._default

    def id_of(self, name: str | None) -> str:
        """By name or id, open or not. With neither, the default's."""
        name, names = name or self._default, self._names()
        for community_id, its_name in names.items():
            if name == community_id or name.casefold() == its_name.casefold():
                return community_id
        raise BuzzError(f"no community is called {name!r}; this node has {', '.join(names.values())}")

    def find(self, name: str | None = None) -> Community:
        self.require_open([community_id := self.id_of(name)])
        return self._open[community_id].community

    def require_open(self, ids: Iterable[str]) -> None:
        """For what would lose something if it passed over one of these."""
        for community_id in filter(self.set_aside.__contains__, ids):
            raise self.set_aside[community_id].error()

    def path_of(self, community_id: str) -> Path:
        return self._home.communities / f"{community_id}.db"

    def scratch(self) -> TemporaryDirectory[str]:
        """A private folder for passing copies of their files. What a kill leaves goes at the next start."""
        self._home.communities.mkdir(exist_ok=True)
        return TemporaryDirectory(prefix=_SCRATCH, dir=self._home.communities)

    def open_file(self, path: Path, founding: Event | None = None) -> AbstractAsyncContextManager[Community]:
        """Any file, with this node's keys. Nothing follows it."""
        return open_community(path, self._owner, self.relay, founding)

    async def open_all(self) -> None:
        for left in self._home.communities.glob(f"{_SCRATCH}*"):  # by a node that was killed
            shutil.rmtree(left, ignore_errors=True)
        for community_id, name in self._db.rows("SELECT id, name FROM communities ORDER BY rowid"):
            await self.open(community_id, name)
        if self._default not in self._names():
            self._default = self._db.value("SELECT id FROM communities ORDER BY rowid") or ""

    async def open(self, community_id: str, name: str) -> None:
        """One that cannot be opened is set aside, with its file as it was."""
        try:
            with naming_nonsense(self.path_of(community_id)):
                await self._nursery.start(self._hold, community_id, name, None)
        except BuzzError as error:
            is_damaged = isinstance(error, Damaged) or not isinstance(error, StorageError | OtherVersion)
            if is_damaged and not isinstance(error, Damaged):
                error = Damaged(self.path_of(community_id), "it is not a community's database")
            self.set_aside[community_id] = SetAside(name, str(error), is_damaged)

    async def put_aside(self, community: Community, damage: Damaged) -> None:
        """Close one that has turned out to be damaged. Only while nothing is served."""
        held = self._open.pop(community.id)
        self.set_aside[community.id] = SetAside(community.name, str(damage), True)
        held.closing.set()
        await held.closed.wait()

    async def add(self, founding: Event) -> Community:
        """The community of a verified founding event, created here if the node lacks it."""
        async with self._joining:
            self.require_open([founding.id])
            if founding.id not in self._open:
                await self._nursery.start(self._hold, founding.id, self.free_name(founding), founding)
                self._default = self._default or founding.id
            return self._open[founding.id].community

    def free_name(self, founding: Event) -> str:
        """What a community would be called if it were added now."""
        wanted = _tidy(founding.tag("name") or "") or "community"
        taken = self._taken()
        names = (f"{wanted}-{n}" if n > 1 else wanted for n in count(1))
        return next(name for name in names if name.casefold() not in taken)

    async def make_default(self, community: Community) -> None:
        await self._db.write(lambda db: put_setting(db, "default_community", community.id))
        self._default = community.id

    async def rename(self, community: Community, name: str) -> None:
        """On this node alone."""
        async with self._joining:
            self.check_name(name, community)
            await self._db.execute("UPDATE communities SET name = ? WHERE id = ?", name, community.id)
            community.name = name

    def check_name(self, name: str, of: Community | None = None) -> None:
        if not name or name != _tidy(name):
            raise BuzzError(
                f"a community's name is 1 to {MAX_NAME_CHARACTERS} printable characters, with single spaces"
            )
        if name.casefold() in self._taken(but=of):
            raise BuzzError(f"this node already has a community called {name!r}")

    async def run_for_each(self, service: Service) -> None:
        """Until cancelled, run `service` for every community, those that are added later included."""
        async with trio.open_nursery() as nursery:
            for held in self._open.values():
                nursery.start_soon(_until_closed, service, held)
            self._followers.append((service, nursery))
            try:
                await trio.sleep_forever()
            finally:
                self._followers.remove((service, nursery))

    def _names(self) -> dict[str, str]:
        closed = {community_id: each.name for community_id, each in self.set_aside.items()}
        return {community.id: community.name for community in self} | closed

    def _taken(self, but: Community | None = None) -> set[str]:
        others = (pair for pair in self._names().items() if not (but and but.id == pair[0]))
        return {key.casefold() for pair in others for key in pair}

    async def _hold(
        self, community_id: str, name: str, founding: Event | None, task_status: trio.TaskStatus[None]
    ) -> None:
        self._home.communities.mkdir(exist_ok=True)
        path = self.path_of(community_id)
        async with self.open_file(path, founding) as community, background() as tasks:
            community.name = name
            if founding:
                sql = "INSERT INTO communities VALUES (?, ?, ?)"
                await self._db.execute(sql, community_id, name, encode(founding))
            held = self._open[community_id] = _Held(community, trio.Event(), trio.Event())
            self.set_aside.pop(community_id, None)
            tasks.start_soon(keep_running, "showing events that waited", partial(release_waiting, community))
            for service, nursery in self._followers:
                nursery.start_soon(_until_closed, service, held)
            task_status.started()
            await held.closing.wait()
        held.closed.set()


async def _until_closed(service: Service, held: _Held) -> None:
    async with running(partial(service, held.community)):
        await held.closing.wait()


def _tidy(name: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in name[:1024])
    return " ".join(printable.split())[:MAX_NAME_CHARACTERS].strip()
