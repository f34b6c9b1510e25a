"""Keeps one duty at work for each watch that may run, and voids what the others had queued."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable

import trio
from msgspec.structs import replace

from buzznode.agents.runner import Runner
from buzznode.agents.wakes import Wake
from buzznode.attention import prompts
from buzznode.attention.book import Book, Watch
from buzznode.attention.classifier import Classifier
from buzznode.attention.delivery import SOURCE, delivery_of, origin_of
from buzznode.attention.duty import Duty, Post
from buzznode.attention.events import EventDuty, Follower
from buzznode.attention.objects import EventWatch, SourceWatch, Spec, Timer
from buzznode.attention.offers import Offer, Offers
from buzznode.attention.schedule import Alarms
from buzznode.attention.sources import Provider, SourceDuty
from buzznode.attention.timers import TimerDuty
from buzznode.errors import BuzzError
from buzznode.store.settings import put_setting, read_setting

RETRY_SECONDS = 30  # after a fault of the node's own, such as a full disk
_ENABLED_SOURCE = "attention-enabled"
_WAS_AWAY = "attention_was_away"

logger = logging.getLogger(__name__)


class Attention:
    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.book = Book(runner.db, self.reconcile)
        self.offers = Offers(runner)
        self.classifier = Classifier(runner.db, runner.keys)
        self.providers: dict[str, Provider] = {}
        self.shown_by: set[str] = set()  # plugins: nothing runs that the owner has no way to see
        self.duties: dict[tuple[str, str, str], Duty] = {}
        self.followers: dict[str, Follower] = {}
        self._was_away = bool(read_setting(runner.db, _WAS_AWAY, bool))
        self._alarms = Alarms()
        self._nursery: trio.Nursery | None = None
        runner.hooks.wake_sections[SOURCE] = self._wake_prompt
        runner.hooks.wake_sections[_ENABLED_SOURCE] = lambda wake: prompts.ENABLED
        runner.hooks.turn_sections.append(self._turn_note)

    @property
    def is_available(self) -> bool:
        return bool(self.shown_by) and not self._was_away

    def is_on(self, agent: str) -> bool:
        return self.is_available and agent in self.book.switched_on

    async def run(self) -> None:
        """For as long as the node serves."""
        try:
            async with trio.open_nursery() as self._nursery:
                with self.runner.changes.listening(self._on_change):
                    self.reconcile()
                    self._nursery.start_soon(self.forget_departed)
                    await self._alarms.run()
        finally:
            self._nursery = None
            self.duties, self.followers = {}, {}

    async def switch(self, agent: str, *, on: bool) -> None:
        if on and not self.is_available:
            raise BuzzError(
                "the attention plugin is off", in_terminal="`buzznode plugin enable attention` switches it on"
            )
        async with self.book.editing:
            if on != (agent in self.book.switched_on):
                revised = [self.revised(watch) for watch in self.book.watches() if watch.agent == agent]
                await self.book.switch(agent, revised, on=on)

    async def accept(self, offer: Offer) -> None:
        """Switch Attention on, and have the agent make its call again where it was refused."""
        runner = self.runner
        await self.switch(offer.agent, on=True)
        if await self.offers.remove(offer):
            await runner.wake(
                runner.agents.find(offer.agent),
                runner.communities.find(offer.community),
                source=_ENABLED_SOURCE,
                text="Attention was switched on.",
                channel=offer.channel,
                root=offer.root,
            )

    async def follow_plugins(self) -> None:
        """Call when plugins have come or gone. Time without one that shows Attention is never caught up."""
        async with self.book.editing:
            if (is_away := not self.shown_by) != self._was_away:
                revised = [self.revised(watch) for watch in self.book.watches()]
                await self.book.revise(revised, lambda db: put_setting(db, _WAS_AWAY, is_away))
                self._was_away = is_away
        self.reconcile()

    def revised(self, watch: Watch, spec: Spec | None = None) -> Watch:
        """Its next revision, which hears only what comes from now on."""
        progress, community = watch.progress, self.runner.communities.get(watch.community)
        if isinstance(watch.spec, EventWatch) and community:
            progress = replace(progress, through=community.log.head)
        elif progress.is_unsettled and any(
            wake.state in ("queued", "held") for wake in self.runner.wakes.caused_by([progress.last_wake])
        ):
            # Its wake is about to be voided, so that occurrence has not been used.
            changes = {"used": progress.used - 1, "retry_at": int(time.time()), "is_unsettled": False}
            progress = replace(progress, **changes)
        return Watch(*watch.key, spec or watch.spec, progress)

    def history(self, agent: str, community: str, limit: int, watch_id: str | None = None) -> list[Wake]:
        """Newest first, with the wakes of watches that have since been removed."""
        sql = """SELECT id FROM wakes WHERE agent = ?1 AND community = ?2
                 AND CAST(json AS TEXT) ->> 'source' = ?3
                 AND (?4 IS NULL OR instr(CAST(json AS TEXT) ->> 'label', ?4 || ' ') = 1)
                 ORDER BY id DESC LIMIT ?5"""
        rows = self.runner.db.rows(sql, agent, community, SOURCE, watch_id, limit)
        return [self.runner.wakes.get(wake_id) for (wake_id,) in rows]

    def reconcile(self, agent: str = "") -> None:
        """Bring what runs and what is queued into line with what is saved."""
        wakes = [wake for wake in self.runner.wakes.open.values() if wake.source == SOURCE]
        if self._nursery:
            self._assign_duties(self._nursery, wakes)
        for wake in wakes:
            self._void_if_stale(wake)
        self.runner.changes.notify("attention", agent)

    def _assign_duties(self, nursery: trio.Nursery, wakes: Iterable[Wake]) -> None:
        runner, before, self.duties = self.runner, self.duties, {}
        listening: dict[str, list[EventDuty]] = defaultdict(list)
        for (pubkey, community_id), shelf in self.book.shelves.items():
            agent, community = runner.agents.get(pubkey), runner.communities.get(community_id)
            if not (shelf.watches and agent and community and self.is_on(pubkey)):
                continue
            if community_id not in agent.communities or not runner.agents.runs_here(agent, community):
                continue
            for watch in shelf.watches.values():
                duty = before.get(watch.key)
                if not (duty and self._is_current(duty, watch)):
                    duty = self._duty_for(watch)
                if duty:
                    self.duties[watch.key] = duty
                if isinstance(duty, EventDuty):
                    listening[community_id].append(duty)
        for key, duty in before.items():
            if self.duties.get(key) is not duty:
                duty.scope.cancel()
        for key, duty in self.duties.items():
            if before.get(key) is not duty:
                nursery.start_soon(self._perform, duty)
        for community_id in listening.keys() - self.followers.keys():
            self.followers[community_id] = Follower(runner, listening[community_id][0].community)
            nursery.start_soon(self.followers[community_id].run)
        for community_id, follower in self.followers.items():
            follower.serve(listening[community_id])
        for wake in wakes:
            self._tell_duty(wake)

    def _is_current(self, duty: Duty, watch: Watch) -> bool:
        if not isinstance(duty, SourceDuty) or duty.watch is not watch:
            return duty.watch is watch
        config = self.runner.agents.find(watch.agent).config
        lost_trust = duty.agent.config.permissions == "trusted" != config.permissions
        is_asking = bool(duty.condition) and duty.agent.config.permissions != config.permissions
        return duty.provider is self.providers.get(duty.spec.provider) and not (
            config.stopped or lost_trust or is_asking
        )

    def _duty_for(self, watch: Watch) -> Duty | None:
        """A stopped agent's timers and event watches go on, since their wakes wait for it as mentions do."""
        spec, agent = watch.spec, self.runner.agents.get(watch.agent)
        community = self.runner.communities.get(watch.community)
        if not (spec.enabled and agent and community):
            return None
        post = Post(self.runner, self.book, community, watch)
        if isinstance(spec, Timer):
            return TimerDuty(post, spec, self._alarms)
        if isinstance(spec, EventWatch):
            return EventDuty(post, spec, self.classifier)
        if spec.provider in self.providers and not agent.config.stopped:
            return SourceDuty(post, spec, self.classifier, self.providers[spec.provider], agent)
        return None

    async def _perform(self, duty: Duty) -> None:
        with duty.scope:
            while True:
                try:
                    return await duty.run()
                except Exception as error:
                    logger.exception("the watch %s failed", duty.watch.id)
                    duty.set_condition(f"The node failed to run it, and will try again: {error}")
                await trio.sleep(RETRY_SECONDS)
                duty.set_condition("")

    def _on_change(self, topic: str, subject: object) -> None:
        if isinstance(subject, Wake) and subject.source == SOURCE:
            self._void_if_stale(subject)
            self._tell_duty(subject)
        elif topic == "agent" and self._nursery:
            self.reconcile(str(subject))
            self._nursery.start_soon(self.forget_departed)

    async def forget_departed(self) -> None:
        """Erase what agents had in communities that they have left, and all of what deleted ones had."""
        book, agents = self.book, self.runner.agents
        async with book.editing:
            try:
                for pubkey in book.switched_on | {pubkey for pubkey, _ in book.shelves}:
                    if not agents.get(pubkey):
                        await book.erase(pubkey)
                for (pubkey, community), shelf in list(book.shelves.items()):
                    if (
                        shelf.interests
                        and (agent := agents.get(pubkey))
                        and community not in agent.communities
                    ):
                        await book.erase(pubkey, community)
            except BuzzError as error:
                logger.error("could not remove a departed agent's watches: %s", error)

    def _tell_duty(self, wake: Wake) -> None:
        if duty := self.duties.get((wake.agent, wake.community, origin_of(wake)[0])):
            duty.on_wake(wake)

    def _watch_of(self, wake: Wake) -> Watch:
        """Raises `BuzzError` with the reason if the wake may no longer run."""
        watch_id, revision = origin_of(wake)
        watch = self.book.find(wake.agent, wake.community, watch_id)
        if not self.is_on(wake.agent):
            raise BuzzError("Attention was switched off.")
        if watch is None:
            raise BuzzError("Its watch was removed.")
        if watch.revision != revision:
            raise BuzzError(f"Its watch was {'changed' if watch.spec.enabled else 'disabled'}.")
        if isinstance(watch.spec, SourceWatch) and watch.spec.provider not in self.providers:
            raise BuzzError("The plugin of its source was switched off.")
        return watch

    def _void_if_stale(self, wake: Wake) -> None:
        """A turn that has begun goes on: it is often the very one that has removed its watch."""
        if wake.is_open and wake.state != "running":
            try:
                self._watch_of(wake)
            except BuzzError as reason:
                self.runner.withdraw([wake], str(reason))

    def _wake_prompt(self, wake: Wake) -> str:
        watch = self._watch_of(wake)
        instructions = self.book.shelves[wake.agent, wake.community].interests[watch.spec.interest_id]
        community = self.runner.communities.find(wake.community)
        return prompts.wake_prompt(
            watch, instructions, delivery_of(wake), community, self.runner.owner.pubkey
        )

    def _turn_note(self, wake: Wake) -> str:
        if not self.is_available:
            return ""  # the tools that it would speak of are gone too
        return prompts.turn_note(self.book.shelves[wake.agent, wake.community], is_on=self.is_on(wake.agent))
