"""Which watches may run, by the switches, the plugins and the agents. It voids what the others queued."""

import logging
import time
from functools import partial

import trio
from msgspec.structs import replace

from buzznode.agents.runner import Runner
from buzznode.agents.wakes import Wake
from buzznode.attention import prompts
from buzznode.attention.book import Book, Watch
from buzznode.attention.classifier import Classifier
from buzznode.attention.delivery import SOURCE, delivery_of, origin_of
from buzznode.attention.objects import EventWatch, SourceWatch, Spec
from buzznode.attention.offers import Offer, Offers
from buzznode.attention.roster import Roster
from buzznode.attention.sources import Provider
from buzznode.errors import BuzzError
from buzznode.store.database import fetch
from buzznode.store.settings import put_setting, read_setting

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
        self.roster: Roster | None = None  # while the node serves
        self._was_away = bool(read_setting(runner.db, _WAS_AWAY, bool))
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
            async with trio.open_nursery() as nursery:
                self.roster = Roster(self.runner, self.book, self.classifier, self.providers, nursery)
                with self.runner.changes.listening(partial(self._on_change, self.roster, nursery)):
                    self.reconcile()
                    await self.forget_departed()
                    await trio.sleep_forever()
        finally:
            self.roster = None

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
            progress = progress.given_back(int(time.time()))
        return Watch(*watch.key, spec or watch.spec, progress)

    async def history(self, agent: str, community: str, limit: int, watch_id: str | None) -> list[Wake]:
        """Newest first, with the wakes of watches that have since been removed."""
        sql = """SELECT id FROM wakes WHERE agent = ?1 AND community = ?2
                 AND CAST(json AS TEXT) ->> 'source' = ?3
                 AND (?4 IS NULL OR instr(CAST(json AS TEXT) ->> 'label', ?4 || ' ') = 1)
                 ORDER BY id DESC LIMIT ?5"""
        rows = await self.runner.db.read(lambda db: fetch(db, sql, agent, community, SOURCE, watch_id, limit))
        return [self.runner.wakes.get(wake_id) for (wake_id,) in rows]

    def reconcile(self, agent: str = "") -> None:
        """Bring what runs and what is queued into line with what is saved."""
        wakes = [wake for wake in self.runner.wakes.open.values() if wake.source == SOURCE]
        if self.roster:
            self.roster.assign(self.book.switched_on if self.is_available else set())
            for wake in wakes:
                self.roster.tell(wake)
        for wake in wakes:
            self._void_if_stale(wake)
        self.runner.changes.notify("attention", agent)

    def _on_change(self, roster: Roster, nursery: trio.Nursery, topic: str, subject: object) -> None:
        if isinstance(subject, Wake) and subject.source == SOURCE:
            self._void_if_stale(subject)
            roster.tell(subject)
        elif topic == "agent":
            self.reconcile(str(subject))
            nursery.start_soon(self.forget_departed)

    async def forget_departed(self) -> None:
        """Erase what agents had in communities that they have left, and all of what deleted ones had."""
        book, agents = self.book, self.runner.agents
        async with book.editing:
            try:
                for pubkey in book.switched_on | {pubkey for pubkey, _ in book.shelves}:
                    if not agents.get(pubkey):
                        await book.erase(pubkey)
                for (pubkey, community), shelf in list(book.shelves.items()):
                    agent = agents.get(pubkey)
                    if shelf.interests and agent and community not in agent.communities:
                        await book.erase(pubkey, community)
            except BuzzError as error:
                logger.error("could not remove a departed agent's watches: %s", error)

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
