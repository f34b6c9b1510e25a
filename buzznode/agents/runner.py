"""The agent runner, which follows each community, runs the lanes, and takes wakes that have no message."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress

import trio

from buzznode.agents import outcomes
from buzznode.agents.admission import Admission, Sift
from buzznode.agents.controls import Controls
from buzznode.agents.lanes import Lanes
from buzznode.agents.notes import check_text
from buzznode.agents.places import place_of
from buzznode.agents.registry import Agent
from buzznode.agents.runtime import Runtime
from buzznode.agents.wakes import MENTION_LANE, Wake
from buzznode.community.communities import Communities
from buzznode.community.community import Community
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.home import Home
from buzznode.nostr.threads import root_of
from buzznode.store.database import Database
from buzznode.store.keys import Keys
from buzznode.tasks import contained, keep_running, running

MAX_WAITING_WAKES = 32  # without a message, for each agent in its mention lane


class LaneFull(BuzzError):
    pass


class Runner(Runtime):
    def __init__(self, home: Home, db: Database, keys: Keys, owner: Signer, communities: Communities) -> None:
        super().__init__(home, db, keys, owner, communities)
        self.lanes = Lanes(self)
        self.controls = Controls(self, self.lanes)
        self._admissions: dict[str, Admission] = {}
        self.posting = trio.Lock()  # while the owner posts what an agent did not

    async def recover(self) -> None:
        """Put right what a node that was killed left behind."""
        await self.launcher.supervisor.reap()
        with contained("announcing agents"):  # the next start tries again
            await self.agents.finish_announcing()
        for community in self.communities:
            self.settle_cut_short(community)

    def settle_cut_short(self, community: Community) -> None:
        """For a community that has just opened, and so has no turn running."""
        for wake in list(self.wakes.open.values()):
            was_running = wake.state == "running" or (
                wake.state == "queued" and wake.steered and not wake.unfinished
            )
            if was_running and wake.community == community.id:
                with contained("settling a turn that was cut short"):
                    outcomes.settle_cut_short(self, community, wake, "The node stopped")

    async def follow(self, community: Community) -> None:
        """Record a community's mentions for as long as the node is open, even if no agent runs."""
        admission = self._admissions[community.id] = Admission(self, community, self.controls.obey)
        self.changes.notify("admitted", community.id)
        with community.log.listening(self.controls.on_entries):
            await keep_running("recording mentions", admission.follow)

    async def run(self, mcp_url: str, task_status: trio.TaskStatus[None]) -> None:
        """Run agents until cancelled."""
        self.mcp_url = mcp_url
        async with running(self.wakes.save_after_faults):
            await self.lanes.run(task_status)

    def is_caught_up(self, community: Community) -> bool:
        """Whether every mention in the log has its wake."""
        return community.id in self._admissions and self._admissions[community.id].is_caught_up()

    async def catch_up(self, community: Community) -> None:
        """This does not wait for a fault to be put right."""
        while not (self.is_caught_up(community) or self.fault_in(community)):
            await self.changes.next().wait()

    def fault_in(self, community: Community) -> str | None:
        """Why its mentions cannot be recorded: a disk that takes no writes, or a log that cannot be read."""
        admission = self._admissions.get(community.id)
        return self.wakes.fault or (admission.fault if admission else None)

    async def revisit(self, agent: Agent, community: Community, after: int, sift: Sift) -> None:
        """Give an agent that has just come to this node its mentions since that `seq`."""
        await self.catch_up(community)
        await self._admissions[community.id].revisit(agent, after, sift)

    def obstacle(self, wake: Wake) -> str | None:
        """What keeps a queued wake waiting until the owner acts."""
        agent, community = self.agents.get(wake.agent), self.communities.get(wake.community)
        if aside := self.communities.set_aside.get(wake.community):
            return f"It waits: {aside.error()}." if wake.state in ("queued", "running") else None
        if not (wake.state == "queued" and agent and community):
            return None
        fault = self.wakes.fault and f"It waits, because {self.wakes.fault}."
        return self.lanes.obstacle(agent, community) or fault

    def is_under_way(self, wake: Wake) -> bool:
        """Whether it runs, or will without the owner starting anything."""
        return wake.state in ("queued", "running") and not self.obstacle(wake)

    def explain(self, wake: Wake) -> str:
        """Why it is in its state, as of now."""
        if wake.state == "queued":
            return self.obstacle(wake) or wake.reason or self._what_is_ahead(wake)
        for approval in self.approvals.waiting():
            if approval.wake == wake.id and approval.state == "pending":
                return f"It waits for your approval of request {approval.id}: {approval.summary}"
        return wake.reason

    async def wake(
        self,
        agent: Agent,
        community: Community,
        *,
        source: str,
        text: str,
        channel: str | None = None,
        root: str | None = None,
        label: str = "",
        hops: int = 0,
    ) -> Wake:
        """Queue a turn that no message asks for."""
        check_text(text)
        waiting = sum(
            wake.agent == agent.pubkey
            and wake.lane == MENTION_LANE
            and not wake.has_message
            and wake.state != "running"
            for wake in self.wakes.open.values()
        )
        if waiting >= MAX_WAITING_WAKES:
            raise LaneFull(f"{agent.config.name} already has {MAX_WAITING_WAKES} wakes waiting")
        wake = Wake(
            agent=agent.pubkey,
            community=community.id,
            cause=os.urandom(32).hex(),
            source=source,
            channel=channel,
            root=self._thread(agent, community, channel, root),
            text=text,
            label=label,
            seq=community.log.head,
            at_ms=time.time_ns() // 1_000_000,
            hops=hops,
        )
        await self.wakes.add([wake])
        return wake

    async def note(
        self,
        agent: Agent,
        community: Community,
        *,
        source: str,
        text: str,
        channel: str,
        root: str | None = None,
    ) -> None:
        """Leave context for the agent's next turn in that conversation."""
        place = place_of(agent, community, channel, self._thread(agent, community, channel, root), "")
        await self.notes.leave(place.conversation, source, text)

    def withdraw(self, wakes: Sequence[Wake], reason: str) -> None:
        """End open wakes whose source no longer wants them, running or not."""
        for wake in wakes:
            if wake.state == "running":
                for turn in list(self.lanes.turns.values()):
                    if wake is turn.wakes[0]:
                        turn.interrupt(reason)
            elif wake.is_open:
                self.wakes.move(wake, "refused", reason)

    def _what_is_ahead(self, wake: Wake) -> str:
        with suppress(BuzzError):
            turn = self.lanes.turns.get(self.locate(wake)[2].conversation)
            if wake.lane == MENTION_LANE and turn and turn.is_for_a_watch and turn.has_acted:
                return "It goes next, after a watch's turn that has begun to act here. Interrupt ends that."
        return "It waits for an earlier turn to end."

    def _thread(
        self, agent: Agent, community: Community, channel: str | None, message: str | None
    ) -> str | None:
        """The root of a message's thread, once the agent is known to be able to see it there."""
        if community.id not in agent.communities:
            raise BuzzError(f"{agent.config.name} is not in {community.name}")
        member = self.agents.member(agent, community)
        if channel and member.channel(channel).id != channel:
            raise BuzzError("a channel must be given by its id")
        if not message:
            return None
        entry = member.event(message)
        if entry.channel != channel:
            raise BuzzError("that thread is not in that channel")
        return root_of(entry.event)
