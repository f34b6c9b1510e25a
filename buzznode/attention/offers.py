"""Calls that were refused because Attention was off, which the owner is offered to enable and retry."""

import time

import msgspec

from buzznode.agents.places import Place
from buzznode.agents.runner import Runner
from buzznode.errors import BuzzError


class Offer(msgspec.Struct):
    id: int
    agent: str
    community: str
    channel: str | None
    root: str | None
    at: float


class Offers:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def all(self) -> list[Offer]:
        rows = self._runner.db.rows("SELECT * FROM attention_offers ORDER BY id")
        return [Offer(*row[:-1]) for row in rows if self._runner.agents.get(row[1])]

    def get(self, offer_id: int) -> Offer:
        for offer in self.all():
            if offer.id == offer_id:
                return offer
        raise BuzzError(f"there is no offer {offer_id}", in_terminal="`buzznode attention list` shows them")

    async def add(self, agent: str, community: str, place: Place) -> None:
        """A conversation has one at most."""
        sql = "INSERT OR IGNORE INTO attention_offers VALUES (NULL, ?, ?, ?, ?, ?, ?)"
        await self._runner.db.execute(
            sql, agent, community, place.channel, place.root, time.time(), place.conversation
        )
        self._runner.changes.notify("attention", agent)

    async def remove(self, offer: Offer) -> bool:
        """False if it had gone already."""
        gone = await self._runner.db.execute(
            "DELETE FROM attention_offers WHERE id = ? RETURNING id", offer.id
        )
        self._runner.changes.notify("attention", offer.agent)
        return bool(gone)
