"""What one community's connections to other nodes have in common, whichever end dialled."""

from collections import defaultdict
from typing import TYPE_CHECKING

import trio

from buzznode.community.community import Community
from buzznode.sync.direct.shared_ids import SharedIds

if TYPE_CHECKING:
    from buzznode.sync.direct.exchange import Exchange

_KEPT_ID_SETS = 8


class Neighbours:
    def __init__(self, community: Community) -> None:
        self.community = community
        self.exchanges: set[Exchange] = set()
        self.downloading: defaultdict[str, trio.Lock] = defaultdict(trio.Lock)  # by the member who sends
        self._ids: dict[str, SharedIds] = {}  # the least recently used first

    def ids_for(self, member: str) -> SharedIds:
        ids = self._ids.pop(member) if member in self._ids else SharedIds(self.community, member)
        self._ids[member] = ids
        if len(self._ids) > _KEPT_ID_SETS:
            self._ids.pop(next(iter(self._ids))).close()
        return ids

    def file_arrived(self, blob: str) -> None:
        for exchange in self.exchanges:
            exchange.files.announce(blob)
