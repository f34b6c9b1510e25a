"""One agent's Interests and watches in one community, as its tools, its owner and plugins change them."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from buzznode.agents.grants import Grant
from buzznode.agents.registry import Agent
from buzznode.attention import address
from buzznode.attention.book import Progress, Shelf, Watch
from buzznode.attention.classifier import NOT_CONFIGURED
from buzznode.attention.objects import (
    EventWatch,
    Invalid,
    SourceWatch,
    Spec,
    Timer,
    check_id,
    check_text,
    spec_from,
)
from buzznode.attention.overview import wake_for_owner, watch_for_owner
from buzznode.attention.service import Attention
from buzznode.attention.shorthand import resolved
from buzznode.attention.state_tokens import check_token, with_token
from buzznode.attention.timers import due_after, first_due
from buzznode.community.community import Community
from buzznode.errors import BuzzError, Coded
from buzznode.nostr.event import encode

MAX_INTERESTS = MAX_WATCHES = 100
MAX_TOTAL_BYTES = 1 << 20
_CLOCK_SLACK_SECONDS = 60  # an agent's "now" is as old as its prompt

Json = dict[str, Any]
T = TypeVar("T")


class Desk:
    """A method's `expected` is the `expected_state` of the last read, and `None` skips that check.

    Its `interest` is a guard, which refuses a watch of any other. Errors are `BuzzError`.
    """

    def __init__(
        self, attention: Attention, agent: Agent, community: Community, caller: Grant | None = None
    ) -> None:
        self._attention = attention
        self._book = attention.book
        self._agent = agent
        self._community = community
        self._member = attention.runner.agents.member(agent, community)
        self._caller = caller  # if it is the agent itself
        self._hops = caller.hops + 1 if caller else 0

    @property
    def is_on(self) -> bool:
        return self._attention.is_on(self._agent.pubkey)

    @property
    def classifier(self) -> str:
        """`available` or `unavailable`."""
        return self._attention.classifier.state

    async def require_on(self) -> None:
        """Call first in a tool. If Attention is off, it refuses, and the owner is offered the switch."""
        if self.is_on:
            return
        if not (self._caller and self._attention.is_available):
            raise Coded("invalid-operation", "Attention is off on this device")
        await self._attention.offers.add(self._agent.pubkey, self._community.id, self._caller.place)
        raise Coded(
            "invalid-operation",
            "Attention is off for you. Your owner has been offered Enable and retry, in "
            "the inbox and in `buzznode attention list`. Tell them so, and end your turn: you are woken if "
            "they accept",
        )

    # Reading

    def interests(self) -> dict[str, str]:
        """Their instructions, by id, in order."""
        return dict(sorted(self._shelf.interests.items()))

    def watches(self) -> list[str]:
        return sorted(self._shelf.watches)

    def damaged(self) -> dict[str, str]:
        """Saved watches that cannot be read, each with why. They never run, and the owner can remove them."""
        return dict(sorted(self._shelf.damaged.items()))

    def providers(self) -> list[Json]:
        return [
            {"provider": name, "description": each.description, "configExample": each.example}
            | ({"builtIn": True} if each.is_bundled else {})
            for name, each in sorted(self._attention.providers.items())
        ]

    def show_interest(self, key: str) -> Json:
        instructions = self._shelf.interests.get(key)
        return with_token(
            None if instructions is None else {"id": key, "type": "interest", "instructions": instructions}
        )

    def show_watch(self, key: str, *, interest: str | None = None) -> Json:
        if (watch := self._guarded(key, interest)) is None:
            return with_token(None)
        shown = {"id": key, **msgspec.to_builtins(watch.spec), "status": watch.status}
        if isinstance(watch.spec, Timer):
            shown |= {"used": watch.progress.used, "next_due": None if watch.is_spent else watch.due}
        obstacle = address.obstacle(watch, self._community)
        is_unchecked = "classifier" in shown and self.classifier == "unavailable"
        duty = self._attention.roster and self._attention.roster.duties.get(watch.key)
        extras = {
            "delivery": obstacle and obstacle._asdict(),
            "classifier_note": is_unchecked and f"Everything passes unchecked: {NOT_CONFIGURED}.",
            "condition": self._missing_provider(watch) or (duty and duty.condition),
            "waiting_wakes": duty and duty.waiting_wakes,
            "last_error": watch.progress.error,
            "last_woke_at": watch.progress.last_woke_at,
        }
        return with_token(shown) | {name: value for name, value in extras.items() if value}

    def source_state(self, key: str, shape: type[T]) -> T | None:
        """What the source of this watch last saved."""
        watch = self._shelf.watches.get(key)
        return watch.progress.state_as(shape) if watch else None

    def overview(self) -> list[Json]:
        """Each Interest with its watches, in words for the owner."""
        watches = [
            watch_for_owner(self._shelf.watches[key], self.show_watch(key), self._member)
            for key in self.watches()
        ]
        return [
            {
                "id": key,
                "instructions": text,
                "watches": [each for each in watches if each["interest_id"] == key],
            }
            for key, text in self.interests().items()
        ]

    async def history(self, limit: int, watch: str | None = None) -> list[Json]:
        """The latest wakes, newest first."""
        wakes = await self._attention.history(self._agent.pubkey, self._community.id, limit, watch)
        return [wake_for_owner(wake, self._attention.runner) for wake in wakes]

    # Interests

    async def set_interest(self, key: str, instructions: str, *, expected: str | None = None) -> None:
        check_id(key)
        check_text("instructions", instructions)
        async with self._book.editing:
            check_token(self.show_interest(key), expected)
            if len(self._shelf.interests.keys() | {key}) > MAX_INTERESTS:
                raise Invalid(f"you have {MAX_INTERESTS} Interests already; remove one")
            self._check_room(instructions, self._shelf.interests.get(key, ""))
            await self._book.put_interest(self._agent.pubkey, self._community.id, key, instructions)

    async def remove_interest(self, key: str, *, expected: str | None = None) -> None:
        async with self._book.editing:
            self._check_interest(key)
            check_token(self.show_interest(key), expected)
            if held := [watch.id for watch in self._shelf.watches.values() if watch.spec.interest_id == key]:
                raise Coded("invalid-operation", f"first remove its watches: {', '.join(held)}")
            await self._book.put_interest(self._agent.pubkey, self._community.id, key, None)

    # Watches

    async def add_watch(
        self,
        key: str,
        interest: str,
        fields: Mapping[str, Any],
        *,
        expected: str | None = None,
        state: object = None,
    ) -> None:
        """`fields` are those of the tool `watch_add`, with `type`. `state` is what a source starts with."""
        check_id(key)
        once = {"armed_at": int(time.time()), "max_occurrences": 1, "expires_at": None}
        defaults: dict[object, Json] = {"event": {"kinds": []}, "timer": once}
        given = {"enabled": True, **defaults.get(fields.get("type"), {}), **fields, "interest_id": interest}
        async with self._book.editing:
            self._check_interest(interest)
            if key in self._shelf.watches:
                raise Coded("conflict", f"there is already a watch {key!r}; `watch_update` changes it")
            if key in self._shelf.damaged:
                raise Coded("conflict", f"the saved watch {key!r} is damaged; use another id")
            check_token(with_token(None), expected)
            if len(self._shelf.watches) >= MAX_WATCHES:
                raise Invalid(f"you have {MAX_WATCHES} watches already; remove one")
            spec = self._checked(given, None)
            progress = self._first_progress(spec, state)
            await self._book.put(Watch(self._agent.pubkey, self._community.id, key, spec, progress))

    async def update_watch(
        self,
        key: str,
        fields: Mapping[str, Any],
        clear: Sequence[str] = (),
        *,
        expected: str | None = None,
        interest: str | None = None,
    ) -> None:
        """Any update voids the wakes that the watch has queued, and starts its source again."""
        if both := set(clear) & fields.keys():
            raise Invalid(f"`{min(both)}` is both set and cleared")
        if fixed := {"type", "interest_id", "armed_at"} & {*fields, *clear}:
            raise Invalid(f"`{min(fixed)}` cannot be changed")
        async with self._book.editing:
            old = self._existing(key, expected, interest)
            if isinstance(old.spec, Timer) and fields.get("enabled") and not old.spec.enabled:
                raise Coded("invalid-operation", "only `watch_rearm` turns a timer on")
            await self._book.put(self._rewritten(old, fields, clear))

    async def rearm_timer(
        self,
        key: str,
        fields: Mapping[str, Any],
        *,
        at: int | None = None,
        expected: str | None = None,
        interest: str | None = None,
    ) -> None:
        now = int(time.time())
        if at is not None and at < now - _CLOCK_SLACK_SECONDS:
            raise Invalid(f"`at` is in the past; it is now {now}")
        async with self._book.editing:
            old = self._existing(key, expected, interest)
            if not isinstance(old.spec, Timer):
                raise Coded("invalid-operation", "only a timer is rearmed; use `watch_enable`")
            watch = self._rewritten(old, {**fields, "enabled": True, "armed_at": max(at or 0, now)}, ())
            assert isinstance(watch.spec, Timer)
            watch.progress = replace(
                watch.progress,
                next_due=first_due(watch.spec),
                scheduled_at=now,
                retry_at=None,
                is_given_back=False,
            )
            if watch.is_spent:
                raise Coded(
                    "invalid-operation",
                    f"it would still be spent; it has used {watch.progress.used} "
                    "occurrences, so raise `max_occurrences`, or move `expires_at`",
                )
            await self._book.put(watch)

    async def ring_timer(self, key: str) -> None:
        """Have an occurrence now. Later ones keep their times."""
        async with self._book.editing:
            old = self._existing(key, None, None)
            if not old.is_armed_timer:
                raise BuzzError(f"{key} is not an armed timer")
            watch = self._rewritten(old, {}, ())
            watch.progress = replace(watch.progress, retry_at=int(time.time()))
            await self._book.put(watch)

    async def remove_watch(
        self, key: str, *, expected: str | None = None, interest: str | None = None
    ) -> None:
        async with self._book.editing:
            if self._caller or key not in self._shelf.damaged:
                self._existing(key, expected, interest)
            await self._book.remove(self._agent.pubkey, self._community.id, key)

    @property
    def _shelf(self) -> Shelf:
        return self._book.shelves[self._agent.pubkey, self._community.id]

    def _guarded(self, key: str, interest: str | None) -> Watch | None:
        watch = self._shelf.watches.get(key)
        if watch and interest not in (None, watch.spec.interest_id):
            raise Coded(
                "wrong-scope", f"the watch {key!r} belongs to the Interest {watch.spec.interest_id!r}"
            )
        return watch

    def _existing(self, key: str, expected: str | None, interest: str | None) -> Watch:
        if (watch := self._guarded(key, interest)) is None:
            raise Coded("not-found", f"there is no watch {key!r}")
        check_token(self.show_watch(key), expected)
        return watch

    def _check_interest(self, key: str) -> None:
        if key not in self._shelf.interests:
            raise Coded("not-found", f"there is no Interest {key!r}")

    def _check_room(self, new: object, old: object) -> None:
        shelf = self._shelf
        size = len(encode([shelf.interests, [watch.spec for watch in shelf.watches.values()]]))
        if size + len(encode(new)) - len(encode(old)) > MAX_TOTAL_BYTES:
            raise Invalid("your Interests and watches hold at most 1 MiB together; remove or shorten some")

    def _missing_provider(self, watch: Watch) -> str:
        if isinstance(watch.spec, SourceWatch) and watch.spec.provider not in self._attention.providers:
            return f"No plugin that is on provides {watch.spec.provider}."
        return ""

    def _rewritten(self, old: Watch, fields: Mapping[str, Any], clear: Sequence[str]) -> Watch:
        # A timer goes by one kind of schedule, so giving one drops the other.
        dropped = {*clear, *(["interval_secs"] if "cron" in fields else [])}
        dropped |= {"cron", "timezone"} if "interval_secs" in fields else set()
        kept = {name: value for name, value in msgspec.to_builtins(old.spec).items() if name not in dropped}
        was, spec = old.spec, self._checked(kept | dict(fields), old.spec)
        watch = self._attention.revised(old, spec)
        if isinstance(spec, SourceWatch):
            # An agent may have rewritten the script that the same command runs.
            approved = "" if self._caller else old.progress.approved
            state = old.progress.state if spec.is_same_source(was) else None
            watch.progress = Progress(state=state, approved=approved, hops=self._hops)
        elif isinstance(spec, Timer) and not spec.has_same_cron(was):
            now = int(time.time())
            watch.progress = replace(watch.progress, next_due=due_after(spec, now, now), scheduled_at=now)
        return watch

    def _checked(self, fields: Json, old: Spec | None) -> Spec:
        spec = spec_from({name: resolved(self._member, name, value) for name, value in fields.items()})
        self._check_room(spec, old)
        # A watch whose plugin has gone can still be paused, moved or renamed.
        if isinstance(spec, SourceWatch) and not spec.is_same_source(old):
            if spec.provider not in self._attention.providers:
                raise Invalid(f"`provider` {spec.provider} is not among those that `attention_sources` lists")
            try:
                self._attention.providers[spec.provider].check(spec.config)
            except BuzzError as error:
                raise Invalid(f"`config`: {error}") from None
        return spec

    def _first_progress(self, spec: Spec, state: object) -> Progress:
        if isinstance(spec, EventWatch):
            return Progress(through=self._community.log.head)
        if isinstance(spec, SourceWatch):
            return Progress(state=msgspec.to_builtins(state), hops=self._hops)
        due = first_due(spec)
        if spec.expires_at is not None and spec.expires_at <= (due or 0):
            raise Invalid(f"`expires_at` comes before it first falls due, at {due}")
        return Progress(next_due=due, scheduled_at=min(int(time.time()), spec.armed_at))
