"""Keeps one duty at work for each watch that may run."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Set

import trio

from buzznode.agents.registry import Agent
from buzznode.agents.runner import Runner
from buzznode.agents.wakes import Wake
from buzznode.attention.book import Book, Watch
from buzznode.attention.classifier import Classifier
from buzznode.attention.delivery import origin_of
from buzznode.attention.duty import Assignment, Duty
from buzznode.attention.events import EventDuty
from buzznode.attention.follower import Follower
from buzznode.attention.objects import EventWatch, Timer
from buzznode.attention.schedule import Alarms
from buzznode.attention.sources import Provider, SourceDuty
from buzznode.attention.timers import TimerDuty
from buzznode.community.community import Community

RETRY_SECONDS = 30  # after a fault of the node's own, such as a full disk

logger = logging.getLogger(__name__)


class Roster:
    """Its duties run in `nursery`."""

    def __init__(
        self,
        runner: Runner,
        book: Book,
        classifier: Classifier,
        providers: Mapping[str, Provider],
        nursery: trio.Nursery,
    ) -> None:
        self.duties: dict[tuple[str, str, str], Duty] = {}
        self._runner = runner
        self._book = book
        self._classifier = classifier
        self._providers = providers
        self._nursery = nursery
        self._followers: dict[str, Follower] = {}
        self._alarms = Alarms()
        nursery.start_soon(self._alarms.run)

    def assign(self, attentive: Set[str]) -> None:
        """Start and end duties, so that there is one for each enabled watch of these agents."""
        before, self.duties = self.duties, {}
        for agent, community, watch in self._watches_here(attentive):
            duty = before.get(watch.key)
            if not (duty and self._is_current(duty, watch, agent)):
                duty = self._duty_for(watch, agent, community)
            if duty:
                self.duties[watch.key] = duty
        for key, duty in before.items():
            if self.duties.get(key) is not duty:
                duty.scope.cancel()
        for key, duty in self.duties.items():
            if before.get(key) is not duty:
                self._nursery.start_soon(_perform, duty)
        self._assign_followers()

    def tell(self, wake: Wake) -> None:
        if duty := self.duties.get((wake.agent, wake.community, origin_of(wake)[0])):
            duty.on_wake(wake)

    def _watches_here(self, attentive: Set[str]) -> Iterator[tuple[Agent, Community, Watch]]:
        agents = self._runner.agents
        for (pubkey, community_id), shelf in self._book.shelves.items():
            agent, community = agents.get(pubkey), self._runner.communities.get(community_id)
            if not (shelf.watches and pubkey in attentive and agent and community):
                continue
            if community_id in agent.communities and agents.runs_here(agent, community):
                yield from ((agent, community, watch) for watch in shelf.watches.values())

    def _is_current(self, duty: Duty, watch: Watch, agent: Agent) -> bool:
        if not isinstance(duty, SourceDuty) or duty.watch is not watch:
            return duty.watch is watch
        lost_trust = duty.agent.config.permissions == "trusted" != agent.config.permissions
        is_asking = bool(duty.condition) and duty.agent.config.permissions != agent.config.permissions
        return duty.provider is self._providers.get(duty.spec.provider) and not (
            agent.config.stopped or lost_trust or is_asking
        )

    def _duty_for(self, watch: Watch, agent: Agent, community: Community) -> Duty | None:
        """A stopped agent's timers and event watches go on, since their wakes wait for it as mentions do."""
        spec, assignment = watch.spec, Assignment(self._runner, self._book, community, watch)
        if not spec.enabled:
            return None
        if isinstance(spec, Timer):
            return TimerDuty(assignment, spec, self._alarms)
        if isinstance(spec, EventWatch):
            return EventDuty(assignment, spec, self._classifier)
        if spec.provider in self._providers and not agent.config.stopped:
            return SourceDuty(assignment, spec, self._classifier, self._providers[spec.provider], agent)
        return None

    def _assign_followers(self) -> None:
        listening: dict[str, list[EventDuty]] = defaultdict(list)
        for duty in self.duties.values():
            if isinstance(duty, EventDuty):
                listening[duty.community.id].append(duty)
        for community_id in listening.keys() - self._followers.keys():
            self._followers[community_id] = Follower(self._runner, listening[community_id][0].community)
            self._nursery.start_soon(self._followers[community_id].run)
        for community_id, follower in self._followers.items():
            follower.serve(listening[community_id])


async def _perform(duty: Duty) -> None:
    with duty.scope:
        while True:
            try:
                return await duty.run()
            except Exception as error:
                logger.exception("the watch %s failed", duty.watch.id)
                duty.set_condition(f"The node failed to run it, and will try again: {error}")
            await trio.sleep(RETRY_SECONDS)
            duty.set_condition("")
