"""One turn: from a wake to a prompt, through the agent's work, to an outcome."""

import logging
import time
from itertools import count
from math import inf
from typing import Any, NamedTuple

import msgspec
import trio

from buzznode.agents import outcomes, prompts
from buzznode.agents.briefing import brief, owners_choices, steering_text
from buzznode.agents.conversation import Conversation
from buzznode.agents.grants import Grant
from buzznode.agents.places import Place
from buzznode.agents.policy import needs_no_approval
from buzznode.agents.registry import Agent
from buzznode.agents.runtime import Runtime
from buzznode.agents.signals import Signals
from buzznode.agents.wakes import MENTION_LANE, NODE_FAULT, Wake
from buzznode.errors import BuzzError
from buzznode.harness.contract import CANCELLED, Action, AgentError, Session, TurnResult, Usage
from buzznode.store.database import StorageError
from buzznode.tasks import background

TURN_SECONDS = 2 * 3600
STANDALONE_SECONDS = 5 * 60
_PULSE_SECONDS = 0.5
_PULSES_PER_TYPING = 6
_BAD_ENDINGS = {
    "refusal": "The model refused to go on.",
    "max_tokens": "The model ran out of tokens.",
    "max_turn_requests": "The agent made as many model requests as it allows in one turn.",
    "cancelled": "The agent cancelled its own turn.",
}

logger = logging.getLogger(__name__)


class _Withdrawn(Exception):
    """There turned out to be nothing to ask."""


class _Open(NamedTuple):
    session: Session
    grant: Grant


class Turn:
    def __init__(
        self,
        runtime: Runtime,
        agent: Agent,
        conversation: Conversation,
        place: Place,
        wake: Wake,
        notice: str,
    ) -> None:
        self.agent = agent
        self.place = place
        self.wakes = [wake]  # later ones were steered in
        self.offered: set[int] = set()  # wakes that have had their chance to join it
        self._runtime = runtime
        self._conversation = conversation
        self._member = runtime.agents.member(agent, conversation.community)
        self._notice = notice
        self._transcript = runtime.activity.begin(
            wake=wake.id,
            agent=agent.pubkey,
            type=agent.config.type,
            community=wake.community,
            channel=place.channel,
            root=place.root,
            conversation=place.conversation,
        )
        self.record = self._transcript.record
        self._signals = Signals(self._member, runtime.owner.pubkey, place, self.record)
        self._scope = trio.CancelScope()
        self._open: _Open | None = None  # while the agent has the prompt
        self._steering = trio.Lock()
        self._asking = 0
        self._time_left = 0.0
        self._interruption: str | None = None
        self._interrupted = trio.Event()
        self._gives_way = False
        self._cut_short: str | None = None
        self._error: str | None = None
        self._take(wake)

    @property
    def can_steer(self) -> bool:
        return bool(self._open and not self._open.grant.is_final and not self._interruption)

    @property
    def is_for_a_watch(self) -> bool:
        return all(wake.lane != MENTION_LANE for wake in self.wakes)

    @property
    def has_acted(self) -> bool:
        return any(wake.acted or wake.posted for wake in self.wakes)

    async def run(self) -> None:
        """Return once every wake that it covers is settled."""
        runtime, conversation = self._runtime, self._conversation
        conversation.listener = self
        self._scope.relative_deadline = TURN_SECONDS if self.place.channel else STANDALONE_SECONDS
        runtime.activity.save(self._transcript)
        try:
            async with background() as nursery:
                nursery.start_soon(self._pulse)
                nursery.start_soon(self._cancel_when_interrupted)
                with self._scope:
                    result = await self._converse()
            if self._scope.cancelled_caught:
                conversation.close()
                if not (self._interruption or self._cut_short):
                    raise AgentError("The turn ran past its deadline and was stopped.")
                result = CANCELLED
            await self._settle(result)
        except _Withdrawn as reason:
            runtime.wakes.move(self.wakes[0], "refused", str(reason))
        except Exception as error:
            await self._fail(error)
        finally:
            conversation.listener = None
            for wake in self._unsettled():
                outcomes.settle_cut_short(runtime, conversation.community, wake, "The node stopped")
            self.record.ended_at = time.time()
            runtime.activity.save(self._transcript)

    async def report(self) -> None:
        """What can wait until the conversation is free again."""
        if self.record.session:
            await self._signals.finish(self._error)

    async def steer(self, wake: Wake) -> None:
        """Add a message to the running turn. If that fails, the wake is still queued."""
        async with self._steering:
            if not (self._open and self.can_steer and wake.state == "queued"):
                return
            (session, grant), seen = self._open, self._conversation.seen(self.place) or 0
            try:
                text = await steering_text(self._runtime, self._member, self.place, wake, seen)
            except BuzzError:
                return
            wake.steered = True
            await self._runtime.wakes.save([wake])  # before any post can name it
            if not (self.can_steer and wake.state == "queued" and await session.steer(text)):
                wake.steered = False
                return
            self.wakes.append(wake)
            self._take(wake)
            grant.hops = max(grant.hops, wake.hops) if wake.hops else 0  # a person has spoken
            self._transcript.add("prompt", text)
            self._conversation.note_seen(self.place, wake.seq)

    def interrupt(self, reason: str) -> None:
        """End the turn on purpose, keeping the session."""
        self._interruption, self._gives_way = reason, False
        self._interrupted.set()

    def give_way(self) -> None:
        """End the turn, and queue its wake again. A process that is still starting is kept for the next."""
        if not self._interruption and (self._open or not self.record.session):
            self._interruption, self._gives_way = "It gave way to a mention.", True
            if self._open:
                self._interrupted.set()

    def cut_short(self, why: str) -> None:
        """End the turn and its process, as a crash would."""
        self._cut_short = why
        self._scope.cancel()

    def on_update(self, update: dict[str, Any]) -> None:
        self._transcript.observe(update)
        self._signals.observe(update)
        if self._open and self._open.session.acts_unasked(update):
            for wake in self._unsettled():
                if not wake.acted:
                    wake.acted = True
                    self._runtime.wakes.move(wake, "running")

    async def permit(self, action: Action) -> bool:
        if self._open is None:
            return False
        runtime, grant = self._runtime, self._open.grant
        agent = runtime.agents.get(self.agent.pubkey) or self.agent  # trust may have been withdrawn since
        if not (
            agent.config.permissions == "trusted" or needs_no_approval(action, grant.workspace, runtime.home)
        ):
            allowed = await self._ask_owner(action, grant)
            self._transcript.add(
                "note", f"{'Allowed' if allowed else 'Denied'}: {action.command or action.title}"
            )
            if not allowed:
                return False
        if action.kind not in ("buzz", "read"):
            await grant.note_action()
        return True

    def _take(self, wake: Wake) -> None:
        wake.attempts += 1
        wake.turn, wake.steered, wake.unfinished = self.record.id, wake is not self.wakes[0], False
        self._runtime.wakes.move(wake, "running")

    async def _ask_owner(self, action: Action, grant: Grant) -> bool:
        # The time that the owner takes is not the agent's.
        if not self._asking:
            self._time_left, self._scope.deadline = self._scope.deadline - trio.current_time(), inf
        self._asking += 1
        try:
            return await self._runtime.approvals.ask(self.wakes[-1], grant.workspace, action)
        finally:
            self._asking -= 1
            if not self._asking:
                self._scope.deadline = trio.current_time() + self._time_left

    async def _converse(self) -> TurnResult:
        runtime, conversation, wake = self._runtime, self._conversation, self.wakes[0]
        session, grant = await conversation.open(self.agent, self.place)
        try:
            seen = conversation.seen(self.place)
            briefing = await brief(runtime, self._member, self.place, wake, seen, notice=self._notice)
        except BuzzError as error:
            raise _Withdrawn(error) from None
        if self._gives_way:
            return CANCELLED
        self.record.session, self.record.workspace = session.id, str(grant.workspace)
        grant.wakes, grant.hops, grant.is_final = self.wakes, wake.hops, False
        self._open = _Open(session, grant)
        # Messages that came meanwhile can now be steered in.
        runtime.changes.notify("conversation", conversation.key)
        try:
            result = await self._prompt(session, briefing.text)
            conversation.note_seen(self.place, wake.seq)
            await runtime.notes.consume(conversation.key, briefing.notes)
            if (
                result.stop_reason == "end_turn"
                and outcomes.is_owed_an_answer(wake)
                and not self._interruption
            ):
                reminded = await self._prompt(session, prompts.REMINDER)
                # What it says to a reminder is rarely the answer itself.
                result = msgspec.structs.replace(reminded, text=result.text.strip() or reminded.text)
            return result
        finally:
            self._open = None
            with trio.CancelScope(shield=True):
                async with self._steering:  # one that is on its way in belongs to this turn
                    grant.wakes = []
                await self._count_cost(session)

    async def _prompt(self, session: Session, text: str) -> TurnResult:
        self._transcript.add("prompt", text)
        chosen = owners_choices(self._runtime, self.wakes[0])
        result = await session.prompt(text, model=chosen.get("model"), thinking=chosen.get("effort"))
        record = self.record
        record.usage += result.usage
        record.model, record.stop_reason = result.model, result.stop_reason
        return result

    async def _count_cost(self, session: Session) -> None:
        self.record.usage += Usage(cost_usd=session.take_cost())  # of a prompt that failed
        for meter in self._runtime.hooks.meters:
            try:
                await meter(self.record)
            except Exception:
                logger.exception("could not measure turn %s", self.record.id)
        self._runtime.budgets.spending(self.agent.pubkey).usd += self.record.usage.cost_usd or 0

    async def _settle(self, result: TurnResult) -> None:
        runtime = self._runtime
        if self._cut_short:
            for wake in self.wakes:
                outcomes.settle_cut_short(runtime, self._conversation.community, wake, self._cut_short)
        elif self._gives_way and not (first := self.wakes[0]).posted:
            first.attempts, first.resumed = first.attempts - 1, first.resumed or first.acted
            runtime.wakes.move(first, "queued", "It gave way to a mention, and runs after it.")
        elif self._interruption:
            for wake in self.wakes:
                wake.unfinished = wake.posted
                runtime.wakes.move(wake, "answered" if wake.posted else "interrupted", self._interruption)
        elif result.stop_reason in _BAD_ENDINGS:
            raise AgentError(_BAD_ENDINGS[result.stop_reason])
        elif (fault := self._member.community.log.db.fault) and not any(wake.posted for wake in self.wakes):
            raise StorageError(str(fault))  # its silence was most likely a refused post
        else:
            await outcomes.settle_finished(runtime, self._member, self.place, self.wakes, result.text)

    async def _fail(self, error: Exception) -> None:
        if self._interruption:  # the agent had to be killed to make it stop
            await self._settle(CANCELLED)
            return
        if not isinstance(error, BuzzError | OSError):
            logger.error("turn %s failed", self.record.id, exc_info=error)
            error = BuzzError(NODE_FAULT)
        self._error = str(error)
        self._transcript.add("error", self._error)
        retryable = error.retryable if isinstance(error, AgentError) else isinstance(error, StorageError)
        await outcomes.settle_failed(
            self._runtime, self._member, self.place, self._unsettled(), self._error, retryable=retryable
        )

    def _unsettled(self) -> list[Wake]:
        return [wake for wake in self.wakes if wake.state == "running" and wake.turn == self.record.id]

    async def _cancel_when_interrupted(self) -> None:
        await self._interrupted.wait()
        if self._open:
            await self._open.session.cancel()
        else:
            self._scope.cancel()

    async def _pulse(self) -> None:
        # A turn that is over before the first pulse costs nothing here.
        for pulse in count():
            await trio.sleep(_PULSE_SECONDS if pulse else _PULSE_SECONDS / 10)
            if pulse % _PULSES_PER_TYPING == 0 and not self._asking:
                await self._signals.typing()
            if self._transcript.unsaved:
                self._runtime.activity.save(self._transcript)
            await self._signals.flush()
