"""What a mailbox remembers of each correspondent, besides what the ledger does."""

from collections import defaultdict

import msgspec
import trio

from buzznode.community.community import Community
from buzznode.nostr.event import encode
from buzznode.store.database import Database
from buzznode.sync.echoes import Echoes
from buzznode.sync.letters import Ledger, Recipient
from buzznode.sync.link import Peer


class Correspondence(msgspec.Struct):
    queued: int = 0  # the serial of our last letter that was queued whole and is not known to be lost
    letter: int = 0  # our last
    resent: int = 0  # our last letter that built only on what they had acknowledged
    asked_at: int = 0
    reminders: int = 0  # since they last wrote
    owes_reply: bool = False
    lost: int = 0  # their last letter that could not be built on


class Mailbox:
    """Changes are made under `lock`."""

    def __init__(self, db: Database, peer: Peer, community: Community) -> None:
        self.db = db
        self.peer = peer.id
        self.community = community
        self.ledger = Ledger(db, community, f"mailbox {peer.url}")
        self.lock = trio.Lock()
        self.echoes: defaultdict[Recipient, Echoes] = defaultdict(Echoes)

    def all(self) -> defaultdict[Recipient, Correspondence]:
        rows = self.db.rows(
            "SELECT member, node, state FROM mailbox_correspondence WHERE peer = ?", self.peer
        )
        found = {
            Recipient(member, node): msgspec.json.decode(state, type=Correspondence)
            for member, node, state in rows
        }
        return defaultdict(Correspondence, found)

    async def save(self, other: Recipient, correspondence: Correspondence) -> None:
        sql = "INSERT OR REPLACE INTO mailbox_correspondence VALUES (?, ?, ?, ?)"
        await self.db.execute(sql, self.peer, *other, encode(correspondence))
