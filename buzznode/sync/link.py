"""What each kind of peer implements. The service connects it, reconnects it and reports on it."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeVar

import msgspec
import trio

from buzznode.community.community import Community

if TYPE_CHECKING:
    from buzznode.sync.service import Sync

T = TypeVar("T")
Kind = Literal["node", "mailbox", "plain", "hosted"]
State = Literal["stopped", "paused", "connecting", "syncing", "live", "offline"]


@dataclass
class Peer:
    """A row of the table `peers`."""

    id: int
    community: str
    kind: Kind
    url: str
    options: bytes
    paused: bool
    synced_at: int | None
    problem: str  # why its last connection ended


class Link(ABC):
    """One peer. It lasts as long as the node is open, across any number of connections."""

    def __init__(self, sync: "Sync", peer: Peer, community: Community) -> None:
        self.sync = sync
        self.peer = peer
        self.community = community
        self.state: State = "stopped"
        self.detail = ""  # anything else that the owner should know, such as refusals
        self.sent = self.received = 0  # events, since the node was opened
        self.changed = trio.Event()

    @abstractmethod
    async def run(self) -> None:
        """One connection: call `connected`, exchange what is outstanding, call `caught_up`, then stay live.

        Raise `BuzzError` to be run again after a pause. It may be cancelled at any point.
        """

    @abstractmethod
    async def backlog(self) -> int:
        """How many events the peer is not known to have. Asked while offline too."""

    async def remarks(self) -> str:
        """What `status` shows beside the backlog."""
        return self.detail

    def connected(self) -> None:
        self.enter("syncing")

    async def caught_up(self) -> None:
        """Nothing is outstanding in either direction. `sync --once` ends here."""
        peer = self.peer
        peer.synced_at, peer.problem = int(time.time()), ""
        await self.sync.save(peer)
        self.enter("live")

    def count(self, sent: int, received: int) -> None:
        self.sent += sent
        self.received += received

    def options(self, shape: type[T]) -> T:
        return msgspec.json.decode(self.peer.options, type=shape)

    async def save_options(self, options: object) -> None:
        self.peer.options = msgspec.json.encode(options)
        await self.sync.save(self.peer)

    def enter(self, state: State) -> None:
        self.state = state
        self.changed.set()
        self.changed = trio.Event()


def refusals(where: str, reasons: Counter[str]) -> str:
    """For `Link.detail`."""
    return f"{reasons.total()} refused {where} ({reasons.most_common(1)[0][0][:120]})" if reasons else ""
