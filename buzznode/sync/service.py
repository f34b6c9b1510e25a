"""Keeps this node in step with its peers."""

from typing import TYPE_CHECKING

from buzznode.community.communities import Communities
from buzznode.custody.signer import Signer
from buzznode.home import Home
from buzznode.store.database import Database
from buzznode.store.keys import Keys

if TYPE_CHECKING:
    from buzznode.relay.relay import Relay


class Sync:
    def __init__(self, home: Home, db: Database, keys: Keys, owner: Signer, communities: Communities) -> None:
        self.communities = communities

    async def run(self, relay: "Relay") -> None:
        """For as long as the node serves."""
