"""Follows a community's log, and turns what is addressed to an agent into a wake, exactly once."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from buzznode.agents.holds import mark_held
from buzznode.agents.mentions import CONTROL_WORDS, Mentions
from buzznode.agents.registry import Agent
from buzznode.agents.runtime import Runtime
from buzznode.agents.wakes import Wake
from buzznode.community.community import Community
from buzznode.nostr.threads import ANSWERS_TAG
from buzznode.store.damage import naming_nonsense
from buzznode.store.database import Damaged
from buzznode.store.entry import Entry, Origin
from buzznode.store.settings import put_position, read_position
from buzznode.tasks import contained

_FOLLOWER = "mentions"
_SAVE_EVERY = 2000  # events that woke nobody, which are harmless to read again

#: Picks the wakes to save, and may settle some first.
Sift = Callable[[list[Wake]], list[Wake]]


class Admission:
    def __init__(
        self, runtime: Runtime, community: Community, obey: Callable[[Wake], Awaitable[None]]
    ) -> None:
        self._runtime = runtime
        self._community = community
        self._mentions = Mentions(runtime, community)
        self._obey = obey
        self.position = self._saved = read_position(runtime.db, _FOLLOWER, community.id)
        self.fault: str | None = None  # why it cannot read on

    def is_caught_up(self) -> bool:
        return self.position >= self._community.log.head or not self._agents()

    async def follow(self) -> None:
        try:
            with naming_nonsense(self._community.log.db.path):
                await self._follow()
        except Damaged as damage:
            self.fault = str(damage)
            self._runtime.changes.notify("admitted", self._community.id)
            raise

    async def _follow(self) -> None:
        changes = self._runtime.changes
        while True:
            if not (agents := self._agents()):
                await changes.next().wait()
                continue
            earliest = min(agent.communities[self._community.id] for agent in agents)
            self.position = max(self.position, earliest)
            changes.notify("admitted", self._community.id)
            batch = await self._community.log.after(self.position)
            await self._admit(self._mentions.wakes_for(batch.entries, self._agents()), batch.upto)
            self._settle_answered_elsewhere(batch.entries)
            self.position, self.fault = batch.upto, None

    async def revisit(self, agent: Agent, after: int, sift: Sift) -> None:
        """Admit mentions from before the agent was here, as for one that has moved from another node."""
        upto = agent.communities[self._community.id]  # the follower takes the rest, so the two cannot race
        earlier = replace(agent, communities={self._community.id: after})
        while after < upto:
            entries, after = await self._community.log.after(after)
            wakes = self._mentions.wakes_for([entry for entry in entries if entry.seq <= upto], [earlier])
            await self._admit(sift(wakes), None)

    def _agents(self) -> list[Agent]:
        return [agent for agent in self._runtime.agents if self._community.id in agent.communities]

    async def _admit(self, wakes: list[Wake], upto: int | None) -> None:
        """`upto` is the follower's position, to be saved with the wakes."""
        runtime = self._runtime
        if upto is None:
            await runtime.wakes.add(wakes)
        elif wakes or upto - self._saved > _SAVE_EVERY:
            await runtime.wakes.add(wakes, lambda db: put_position(db, _FOLLOWER, self._community.id, upto))
            self._saved = upto
        for wake in wakes:
            if wake.label in CONTROL_WORDS and wake.state == "silent":
                with contained(wake.label):
                    await self._obey(wake)
            elif wake.state == "held":
                await mark_held(runtime, wake)

    def _settle_answered_elsewhere(self, entries: list[Entry]) -> None:
        wakes = self._runtime.wakes
        answers = {
            (entry.event.pubkey, cause)
            for entry in entries
            if entry.origin != Origin.LIVE
            for cause in entry.event.values(ANSWERS_TAG)
        }
        for wake in list(wakes.open.values()) if answers else ():
            if (wake.agent, wake.cause) in answers and wake.state != "running" and not wake.posted:
                wakes.move(wake, "answered")
