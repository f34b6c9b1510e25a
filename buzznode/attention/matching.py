"""Which event watches an event matches, at a cost that does not grow with those that it does not."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Generic, TypeVar

import msgspec

from buzznode.agents.mentions import is_solo_request
from buzznode.attention.objects import WATCHED_KINDS, EventWatch
from buzznode.community.community import Community
from buzznode.nostr import kinds
from buzznode.nostr.event import Event
from buzznode.nostr.threads import thread_of
from buzznode.store.entry import Entry

T = TypeVar("T")

_VIEWS = {kinds.CHANNEL_METADATA, kinds.CHANNEL_MEMBERS}  # they repeat a command, and not who gave it
_UNNAMED_KINDS = frozenset(kind for kind in WATCHED_KINDS - _VIEWS if not kinds.is_ephemeral(kind))


class _Notice(msgspec.Struct):
    actor: str


class Selector(Generic[T]):
    def __init__(self, watch: EventWatch, holder: T) -> None:
        self.holder = holder
        self.since, self.is_reply = watch.since, watch.is_reply
        self.kinds = WATCHED_KINDS.intersection(watch.kinds) if watch.kinds else _UNNAMED_KINDS
        self.channels = None if watch.channels == "all" else frozenset(watch.channels)
        self.authors = frozenset(watch.authors or ())
        self.excluded = frozenset(watch.exclude_authors or ())
        self.tags = {key: frozenset(values) for key, values in (watch.tags or {}).items()}

    def listens_to(self, channel: str, kind: int) -> bool:
        return kind in self.kinds and (self.channels is None or channel in self.channels)

    def accepts(self, event: Event, channel: str) -> bool:
        return (
            self.listens_to(channel, event.kind)
            and event.created_at >= self.since
            and (not self.authors or event.pubkey in self.authors)
            and event.pubkey not in self.excluded
            and (self.is_reply is None or self.is_reply == (thread_of(event) is not None))
            and all(not wanted.isdisjoint(_values(event, key)) for key, wanted in self.tags.items())
        )


class Index(Generic[T]):
    """Each selector is filed under the one thing that narrows it most."""

    def __init__(self, selectors: Iterable[Selector[T]]) -> None:
        self._by_tag: dict[str, dict[str, list[Selector[T]]]] = {}
        self._by_author: dict[str, list[Selector[T]]] = defaultdict(list)
        self._general: list[Selector[T]] = []
        self._by_place: dict[tuple[str, int], list[Selector[T]]] = {}  # of the general ones, as events come
        for selector in selectors:
            if selector.tags:
                key, values = next(iter(selector.tags.items()))
                for value in values:
                    self._by_tag.setdefault(key, {}).setdefault(value, []).append(selector)
            elif selector.authors:
                for author in selector.authors:
                    self._by_author[author].append(selector)
            else:
                self._general.append(selector)

    def matching(self, entry: Entry) -> list[T]:
        event, channel = entry.event, entry.channel
        if channel is None or event.kind not in WATCHED_KINDS:
            return []
        found = self._by_place.get(place := (channel, event.kind))
        if found is None:
            found = self._by_place[place] = [each for each in self._general if each.listens_to(*place)]
        if by_author := self._by_author.get(event.pubkey):
            found = found + by_author
        for tag in event.tags:
            if tag[0] in self._by_tag and len(tag) > 1 and (by_tag := self._by_tag[tag[0]].get(tag[1])):
                found = list(dict.fromkeys(found + by_tag))
        return [each.holder for each in found if each.accepts(event, channel)] if found else []


def may_hear(agent: str, owner: str, entry: Entry, community: Community) -> bool:
    """Whether any watch of this agent may be shown the event, as things stand."""
    event, state = entry.event, community.state
    channel = state.channels.get(entry.channel or "")
    if channel is None or agent not in channel.members:
        return False
    actor = actor_of(event)
    if actor == agent or state.owners.get(actor or "") == owner:
        return False
    # These are the mention lane's.
    if (event.kind in kinds.MESSAGES or event.kind == kinds.EDIT) and (
        agent in event.values("p")
        or (channel.is_dm and len(channel.members) == 2)
        or is_solo_request(community, channel, event, agent)
    ):
        return False
    # A removed member can still backdate a message, but must not wake anyone with it.
    is_vetted = event.kind in kinds.CONTROL or event.kind in kinds.RELAY_SIGNED
    if not (is_vetted or (state.admits(event.pubkey) and channel.may_post(event.pubkey))):
        return False
    return community.scope(agent).admits(event, entry.channel)


def actor_of(event: Event) -> str | None:
    """Whose doing it is, if it says. The relay signs on behalf of others."""
    if event.kind not in kinds.RELAY_SIGNED:
        return event.pubkey
    try:
        return msgspec.json.decode(event.content, type=_Notice).actor
    except msgspec.DecodeError:
        return None


def _values(event: Event, key: str) -> list[str]:
    # A reaction's target is its last `e`; any others name the thread.
    return event.values(key)[-1:] if event.kind == kinds.REACTION and key == "e" else event.values(key)
