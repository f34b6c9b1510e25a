"""Keeps this node in step with its peers."""

from collections import defaultdict
from importlib import import_module
from typing import TYPE_CHECKING

import msgspec
import trio

from buzznode.community.communities import Communities
from buzznode.community.community import Community
from buzznode.custody.signer import Signer
from buzznode.home import Home
from buzznode.nostr.event import Event
from buzznode.store.database import Database
from buzznode.store.keys import Keys
from buzznode.sync.direct.neighbours import Neighbours
from buzznode.sync.link import Kind, Link, Peer
from buzznode.sync.listening import Listening
from buzznode.sync.reconnection import attempt, keep_connected
from buzznode.tasks import running

if TYPE_CHECKING:
    from buzznode.relay.relay import Relay

#: Each is imported when a peer needs it.
_LINKS: dict[Kind, tuple[str, str]] = {
    "node": ("direct.link", "NodeLink"),
    "mailbox": ("mailbox.link", "MailboxLink"),
    "plain": ("plain", "PlainLink"),
    "hosted": ("hosted.link", "HostedLink"),
}
_COLUMNS = "id, community, kind, url, options, paused, synced_at, problem"


class Sync:
    def __init__(self, home: Home, db: Database, keys: Keys, owner: Signer, communities: Communities) -> None:
        self.home = home
        self.db = db
        self.keys = keys
        self.owner = owner
        self.communities = communities
        self.listening = Listening(db, keys)
        self._neighbours: dict[str, Neighbours] = {}
        self._links: dict[int, Link] = {}
        self._nursery: trio.Nursery | None = None  # while the node serves
        self._scopes: dict[int, trio.CancelScope] = {}
        self._turns: defaultdict[int, trio.Lock] = defaultdict(trio.Lock)  # a link runs once at a time

    @property
    def is_serving(self) -> bool:
        """If not, a link that runs is cancelled as soon as it has caught up."""
        return self._nursery is not None

    def links(self, community: Community | None = None) -> list[Link]:
        found = []
        for row in self.db.rows(f"SELECT {_COLUMNS} FROM peers ORDER BY id"):
            peer = Peer(*row)
            if (its := self.communities.get(peer.community)) and community in (None, its):
                found.append(self._link(peer, its))
        return found

    def warning_for(self, community: Community, message: Event) -> str:
        """What the writer of a message should know of how it will travel."""
        if not (message.has("imeta") and any(link.peer.kind == "mailbox" for link in self.links(community))):
            return ""
        from buzznode.sync.mailbox.large_files import warning_for

        return warning_for(message)

    def neighbours(self, community: Community) -> Neighbours:
        if community.id not in self._neighbours:
            self._neighbours[community.id] = Neighbours(community)
        return self._neighbours[community.id]

    async def run(self, relay: "Relay", task_status: trio.TaskStatus[None]) -> None:
        """For as long as the node serves."""
        from buzznode.sync.direct.host import Host

        Host(self.neighbours).attach(relay)
        async with trio.open_nursery() as self._nursery:
            try:
                self.start_links()
                task_status.started()
                await trio.sleep_forever()
            finally:
                self._nursery = None

    def start_links(self, community: Community | None = None) -> None:
        for link in self.links(community):
            self._start(link)

    async def add(self, community: Community, kind: Kind, url: str, options: object) -> Link:
        """Adding a peer again replaces its options. If the node serves, it connects at once."""
        for link in self.links(community):
            if (link.peer.kind, link.peer.url) == (kind, url):
                await self._stop(link)
                link.peer.problem = ""
                await link.save_options(options)
                break
        else:
            sql = (
                f"INSERT INTO peers (community, kind, url, options) VALUES (?, ?, ?, ?) RETURNING {_COLUMNS}"
            )
            (row,) = await self.db.execute(sql, community.id, kind, url, msgspec.json.encode(options))
            link = self._link(Peer(*row), community)
        self._start(link)
        return link

    async def remove(self, link: Link) -> None:
        link.peer.paused = True
        await self._stop(link)
        await self.db.execute("DELETE FROM peers WHERE id = ?", link.peer.id)
        self._links.pop(link.peer.id, None)

    async def pause(self, link: Link, paused: bool) -> None:
        link.peer.paused = paused
        await self._stop(link)
        await self.save(link.peer)
        self._start(link)

    async def save(self, peer: Peer) -> None:
        sql = "UPDATE peers SET options = ?, paused = ?, synced_at = ?, problem = ? WHERE id = ?"
        await self.db.execute(sql, peer.options, peer.paused, peer.synced_at, peer.problem, peer.id)

    async def once(self, link: Link) -> bool:
        """Connect afresh, and wait until the peer is in step or the try has failed."""
        if self._nursery and not link.peer.paused:
            await self._stop(link)
            self._start(link)
            return await _outcome(link)
        async with self._turns[link.peer.id]:
            link.enter("connecting")
            try:
                async with running(lambda: attempt(link)):
                    in_step = await _outcome(link)
            finally:
                link.enter("paused" if link.peer.paused else "stopped")
        return in_step

    def _link(self, peer: Peer, community: Community) -> Link:
        if peer.id not in self._links:
            module, name = _LINKS[peer.kind]
            link: Link = getattr(import_module(f"buzznode.sync.{module}"), name)(self, peer, community)
            link.enter("paused" if peer.paused else "stopped")
            self._links[peer.id] = link
        return self._links[peer.id]

    def _start(self, link: Link) -> None:
        async def keep(scope: trio.CancelScope) -> None:
            with scope:
                async with self._turns[link.peer.id]:
                    await keep_connected(link)

        if link.peer.paused:
            link.enter("paused")
        elif not self._nursery:
            link.enter("stopped")
        elif link.peer.id not in self._scopes:
            scope = self._scopes[link.peer.id] = trio.CancelScope()
            link.enter("connecting")
            self._nursery.start_soon(keep, scope)

    async def _stop(self, link: Link) -> None:
        if scope := self._scopes.pop(link.peer.id, None):
            scope.cancel()
            with trio.CancelScope(shield=True):
                async with self._turns[link.peer.id]:
                    pass


async def _outcome(link: Link) -> bool:
    while link.state in ("connecting", "syncing"):
        await link.changed.wait()
    return link.state == "live"
