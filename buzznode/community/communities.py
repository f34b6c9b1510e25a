"""The communities that this node has, each open for as long as the node runs."""

import shutil
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from itertools import count
from tempfile import TemporaryDirectory

import trio

from buzznode.community.community import Community, open_community
from buzznode.community.replication import release_waiting
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.home import Home
from buzznode.nostr.event import Event
from buzznode.store.database import Database
from buzznode.store.settings import put_setting, read_setting
from buzznode.tasks import background, keep_running

Service = Callable[[Community], Awaitable[None]]
MAX_NAME_CHARACTERS = 64
_SCRATCH = "scratch-"


class Communities:
    def __init__(self, home: Home, db: Database, owner: Signer, relay: Signer, nursery: trio.Nursery) -> None:
        self._home = home
        self._db = db
        self._owner = owner
        self._relay = relay
        self._nursery = nursery
        self._open: dict[str, Community] = {}
        self._joining = trio.Lock()
        self._followers: list[tuple[Service, trio.Nursery]] = []
        self._default = read_setting(db, "default_community", str) or ""

    def __iter__(self) -> Iterator[Community]:
        return iter(self._open.values())

    def get(self, community_id: str) -> Community | None:
        return self._open.get(community_id)

    def find(self, name: str | None = None) -> Community:
        """By name or id. With neither, the default: at first, the one that the node began with."""
        name = name or self._default
        for community in self:
            if not name or name == community.id or name.casefold() == community.name.casefold():
                return community
        raise BuzzError(f"no community is called {name!r}; this node has {', '.join(c.name for c in self)}")

    def scratch(self) -> TemporaryDirectory[str]:
        """A private folder for passing copies of their files."""
        return TemporaryDirectory(prefix=_SCRATCH, dir=self._home.communities)

    async def open_all(self) -> None:
        for left in self._home.communities.glob(f"{_SCRATCH}*"):  # by a node that was killed
            shutil.rmtree(left, ignore_errors=True)
        for community_id, name in self._db.rows("SELECT id, name FROM communities ORDER BY rowid"):
            await self._nursery.start(self._hold, community_id, name, None)

    async def add(self, founding: Event) -> Community:
        """The community of a verified founding event, created here if the node lacks it."""
        async with self._joining:
            if founding.id not in self._open:
                await self._nursery.start(self._hold, founding.id, self.free_name(founding), founding)
            return self._open[founding.id]

    def free_name(self, founding: Event) -> str:
        """What a community would be called if it were added now."""
        wanted = _tidy(founding.tag("name") or "") or "community"
        taken = {key for community in self for key in (community.name.casefold(), community.id)}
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
        if any(other is not of and name.casefold() in (other.name.casefold(), other.id) for other in self):
            raise BuzzError(f"this node already has a community called {name!r}")

    async def run_for_each(self, service: Service) -> None:
        """Until cancelled, run `service` for every community, those that are added later included."""
        async with trio.open_nursery() as nursery:
            for community in self:
                nursery.start_soon(service, community)
            self._followers.append((service, nursery))
            try:
                await trio.sleep_forever()
            finally:
                self._followers.remove((service, nursery))

    async def _hold(
        self, community_id: str, name: str, founding: Event | None, task_status: trio.TaskStatus[None]
    ) -> None:
        self._home.communities.mkdir(exist_ok=True)
        path = self._home.communities / f"{community_id}.db"
        async with (
            open_community(path, self._owner, self._relay, founding) as community,
            background() as tasks,
        ):
            community.name = name
            await self._db.execute("INSERT OR IGNORE INTO communities VALUES (?, ?)", community_id, name)
            self._open[community_id] = community
            tasks.start_soon(keep_running, "showing events that waited", partial(release_waiting, community))
            for service, nursery in self._followers:
                nursery.start_soon(service, community)
            task_status.started()
            await trio.sleep_forever()


def _tidy(name: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in name[:1024])
    return " ".join(printable.split())[:MAX_NAME_CHARACTERS].strip()
