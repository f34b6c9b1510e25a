"""The scheduler: which queued wake runs when. Limits delay a wake and never drop it."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf

import trio

from buzznode.agents import prompts
from buzznode.agents.briefing import owners_choices
from buzznode.agents.budgets import next_midnight
from buzznode.agents.conversation import Conversation
from buzznode.agents.eligibility import is_answered, refusal, unanswered_sender
from buzznode.agents.holds import mark_held
from buzznode.agents.places import Place, place_of, reachable
from buzznode.agents.registry import PARALLEL_TURNS, Agent
from buzznode.agents.runtime import Runtime
from buzznode.agents.turn import Turn
from buzznode.agents.wakes import MENTION_LANE, NODE_FAULT, Wake
from buzznode.community.community import Community
from buzznode.errors import BuzzError
from buzznode.tasks import contained, seconds_until
from buzznode.wording import plural

PARALLEL_LANES = 8  # for each agent, beside its mention lane
MAX_IDLE_PROCESSES = 12  # a coding agent's process takes a few hundred MB
_LONGEST_RETRY_SECONDS = 600

logger = logging.getLogger(__name__)


class Lanes:
    def __init__(self, runtime: Runtime) -> None:
        self.turns: dict[str, Turn] = {}  # by conversation
        self.conversations: dict[str, Conversation] = {}
        self.reserved: set[str] = set()  # conversations that the owner is compacting or renewing
        self._runtime = runtime
        self._nursery: trio.Nursery | None = None
        self._due = trio.Event()
        self._steering: set[int] = set()  # wakes on their way into a running turn
        self._superseded: set[str] = set()
        self._telling = trio.Lock()

    @property
    def is_running(self) -> bool:
        return self._nursery is not None

    async def run(self, task_status: trio.TaskStatus[None]) -> None:
        try:
            async with trio.open_nursery() as self._nursery:
                with self._runtime.changes.listening(self._on_change):
                    task_status.started()
                    while True:
                        self._due = trio.Event()
                        with trio.move_on_after(seconds_until(self._dispatch())):
                            await self._due.wait()
        finally:
            self._nursery = None

    def obstacle(self, agent: Agent, community: Community) -> str | None:
        """What keeps all of an agent's wakes waiting until the owner acts."""
        if community.id in agent.leaving:
            return f"{agent.config.name} is leaving this community."
        if agent.config.stopped:
            return f"{agent.config.name} is stopped. It answers once it is started."
        if not self._runtime.agents.runs_here(agent, community):
            return f"{agent.config.name} has its home on another node, or is being moved."
        return None if self.is_running else "The node is not running."

    def conversation(self, agent: Agent, community: Community, place: Place) -> Conversation:
        if self._nursery is None:
            raise BuzzError("the node is not running; start it with `buzznode up`")
        key = place.conversation
        if key not in self.conversations:
            self.conversations[key] = Conversation(self._runtime, agent.pubkey, community, key, self._nursery)
        return self.conversations[key]

    @contextmanager
    def reserving(self, conversation: Conversation) -> Iterator[None]:
        """Keep turns out of an idle conversation. Its wakes wait."""
        if self._is_busy(conversation.key):
            raise BuzzError("the agent is working in this conversation; interrupt it, or wait")
        self.reserved.add(conversation.key)
        self._runtime.changes.notify("conversation", conversation.key)
        try:
            yield
        finally:
            self.reserved.remove(conversation.key)
            conversation.rest()
            self._runtime.changes.notify("conversation", conversation.key)

    def _on_change(self, topic: str, subject: object) -> None:
        if topic == "agent":
            self._agent_changed(str(subject))
        is_queued = isinstance(subject, Wake) and subject.state == "queued"
        if topic in ("agent", "conversation", "disk") or is_queued:
            self._due.set()

    def _agent_changed(self, pubkey: str) -> None:
        wakes, agent = self._runtime.wakes, self._runtime.agents.get(pubkey)
        for wake in list(wakes.open.values()):
            if wake.hold == "budget" and wake.agent == pubkey:
                wake.not_before = 0  # its limits may have been raised
        for conversation in self.conversations.values():
            if conversation.agent == pubkey:
                turn = self.turns.get(conversation.key)
                community = conversation.community
                if agent is None or community.id not in agent.communities or self.obstacle(agent, community):
                    conversation.close()
                    if turn:
                        turn.cut_short("The agent was stopped")
                elif turn and turn.agent.config.permissions == "trusted" != agent.config.permissions:
                    turn.cut_short("The agent's trust was withdrawn")  # its process would not ask

    def _dispatch(self) -> float:
        """Start all that can start, and return when to look again."""
        runtime, now, next_due = self._runtime, time.time(), inf
        if runtime.wakes.fault:  # a turn that cannot be recorded would run again after a crash
            return inf
        obstacles: dict[tuple[str, str], str | None] = {}
        passed_over: set[str] = set()  # a conversation or a lane keeps its order
        for wake in sorted(
            runtime.wakes.open.values(), key=lambda wake: (wake.lane != MENTION_LANE, wake.id)
        ):
            if wake.community in runtime.communities.set_aside:
                continue
            if wake.not_before and wake.not_before > (
                next_midnight() if wake.hold else now + _LONGEST_RETRY_SECONDS
            ):
                wake.not_before = 0  # the clock has been set back
            if wake.hold == "budget" and wake.not_before <= now:
                runtime.wakes.move(wake, "queued")
            agent, community = runtime.agents.get(wake.agent), runtime.communities.get(wake.community)
            if agent is None or community is None or community.id not in agent.communities:
                if wake.state != "running":
                    runtime.wakes.move(wake, "refused", "The agent is no longer in this community.")
            elif wake.state == "queued" or wake.hold == "budget":
                if (agent.pubkey, community.id) not in obstacles:
                    obstacles[agent.pubkey, community.id] = self.obstacle(agent, community)
                if not obstacles[agent.pubkey, community.id]:
                    try:
                        self._consider(wake, agent, community, now, passed_over)
                    except Exception:
                        logger.exception("could not start wake %s", wake.id)
                        runtime.wakes.move(wake, "failed", NODE_FAULT)
                    next_due = min(next_due, wake.not_before if wake.not_before > now else inf)
        self._tidy()
        return next_due

    def _consider(
        self, wake: Wake, agent: Agent, community: Community, now: float, passed_over: set[str]
    ) -> None:
        place = place_of(agent, community, wake.channel, wake.root, wake.cause)
        queues = {place.conversation, *([f"{agent.pubkey}/{wake.lane}"] if wake.lane else ())}
        if passed_over.isdisjoint(queues) and wake.not_before <= now:
            if turn := self.turns.get(place.conversation):
                self._offer(wake, agent, community, place, turn)
                if wake.state != "queued":
                    return
            elif (
                not self._is_busy(place.conversation)
                and self._has_room(wake)
                and wake.id not in self._steering
            ):
                if self._may_run(wake, agent, community):
                    self._start(wake, agent, community, place)
                return
        passed_over |= queues

    def _is_busy(self, conversation: str) -> bool:
        return conversation in self.turns or conversation in self.reserved

    def _has_room(self, wake: Wake) -> bool:
        busy = Counter(turn.wakes[0].lane for turn in self.turns.values() if turn.agent.pubkey == wake.agent)
        if wake.lane == MENTION_LANE:
            return busy[MENTION_LANE] < PARALLEL_TURNS
        return wake.lane not in busy and len(busy.keys() - {MENTION_LANE}) < PARALLEL_LANES

    def _may_run(self, wake: Wake, agent: Agent, community: Community) -> bool:
        """If not, the wake is given the state that says why."""
        runtime, limit = self._runtime, self._runtime.agents.device.hop_limit
        if not wake.unfinished and is_answered(wake, community):
            runtime.wakes.move(wake, "answered")
        elif reason := refusal(wake, agent, community):
            runtime.wakes.move(wake, "refused", reason)
        elif reason := unanswered_sender(runtime, wake, agent, community):
            runtime.wakes.move(wake, "held", reason, "sender")
        elif wake.hops >= limit:
            taken = plural(wake.hops, "turn")
            reason = f"Paused at the hop limit: agents have taken {taken} since a person spoke."
            runtime.wakes.move(wake, "held", reason, "hops")
        elif reason := runtime.budgets.exhausted(agent):
            wake.not_before = next_midnight()
            runtime.wakes.move(wake, "held", reason, "budget")
        if self._nursery and wake.author and not runtime.is_ours(wake.author, community):
            self._nursery.start_soon(self._tell_sender, wake)
        return wake.state == "queued"

    async def _tell_sender(self, wake: Wake) -> None:
        """Whether their mention is held. They cannot see the wake, which is on this node."""
        async with self._telling:
            with contained("marking a held mention"):
                await mark_held(self._runtime, wake, held=wake.state == "held")

    def _offer(self, wake: Wake, agent: Agent, community: Community, place: Place, turn: Turn) -> None:
        """Bring a message to the turn that is running in its conversation, if the agent is set to."""
        assert self._nursery
        mode = agent.config.mid_turn
        is_behind_a_watch = wake.lane == MENTION_LANE and turn.is_for_a_watch
        if is_behind_a_watch and not turn.has_acted:
            if self._has_room(wake) and self._may_run(wake, agent, community):
                turn.give_way()
            return
        # One that is resumed needs a whole prompt, which tells the agent to check what it has done already.
        is_fresh = wake.has_message and not (wake.attempts or wake.resumed) and wake.id not in turn.offered
        if not (is_fresh and turn.can_steer and self._may_run(wake, agent, community)):
            return
        turn.offered.add(wake.id)
        if mode == "interrupt" or (mode == "owner-interrupt" and wake.author == self._runtime.owner.pubkey):
            self._superseded.add(place.conversation)
            if is_behind_a_watch:
                turn.give_way()
            else:
                turn.interrupt("A newer message took its place.")
        elif mode == "steer" and place == turn.place and not owners_choices(self._runtime, wake):
            self._steering.add(wake.id)
            self._nursery.start_soon(self._steer, wake, turn)

    async def _steer(self, wake: Wake, turn: Turn) -> None:
        try:
            with contained("steering a turn"):
                await turn.steer(wake)
        finally:
            self._steering.remove(wake.id)
            self._due.set()

    def _start(self, wake: Wake, agent: Agent, community: Community, place: Place) -> None:
        assert self._nursery
        self._runtime.budgets.spending(agent.pubkey).turns += 1
        conversation = self.conversation(agent, community, place)
        notice = prompts.SUPERSEDES if place.conversation in self._superseded else ""
        self._superseded.discard(place.conversation)
        place = reachable(place, community)
        turn = self.turns[place.conversation] = Turn(self._runtime, agent, conversation, place, wake, notice)
        self._nursery.start_soon(self._run_turn, conversation, turn)

    async def _run_turn(self, conversation: Conversation, turn: Turn) -> None:
        try:
            with contained("a turn"):
                await turn.run()
                if turn.place.scope == "standalone":
                    await conversation.forget()
        finally:
            del self.turns[conversation.key]
            conversation.rest()
            self._runtime.changes.notify("conversation", conversation.key)
        with contained("a turn's report"):
            await turn.report()

    def _tidy(self) -> None:
        idle = [conversation for key, conversation in self.conversations.items() if not self._is_busy(key)]
        for conversation in idle:
            if not conversation.has_process:
                del self.conversations[conversation.key]
        open_ones = sorted((each for each in idle if each.session), key=lambda each: each.idle_since)
        for conversation in open_ones[:-MAX_IDLE_PROCESSES]:
            conversation.close()
