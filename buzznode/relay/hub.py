"""The live side of one community: who is connected, and which subscriptions a new event concerns."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Protocol

from buzznode.community.community import Community
from buzznode.community.state import State
from buzznode.nostr import kinds
from buzznode.relay.limits import MAX_MATCHES_AT_ONCE, MAX_SUBSCRIBED_FILTERS
from buzznode.relay.presence import Presence
from buzznode.relay.rates import account_of
from buzznode.relay.subscription import Subscription
from buzznode.relay.wide import WIDE_TAGS, WideEvent
from buzznode.store.entry import Entry


class Client(Protocol):
    pubkey: str

    def review_access(self, old: State, new: State) -> None: ...


class Hub:
    """Follows its community for as long as it exists."""

    def __init__(self, community: Community) -> None:
        self.community = community
        self.presence = Presence()
        self._clients: dict[str, set[Client]] = {}
        self._subscriptions: dict[str | None, set[Subscription]] = {}  # under `None`, those for any channel
        self._following = ExitStack()
        self._following.enter_context(community.log.listening(self._deliver))
        self._following.enter_context(community.watching(self._review_access))

    @contextmanager
    def attending(self, client: Client) -> Iterator[None]:
        clients = self._clients.setdefault(client.pubkey, set())
        clients.add(client)
        try:
            yield
        finally:
            clients.remove(client)
            if not clients:
                del self._clients[client.pubkey]
                self.presence.forget(client.pubkey)

    def add(self, subscription: Subscription) -> None:
        for channel in _keys(subscription):
            self._subscriptions.setdefault(channel, set()).add(subscription)

    def remove(self, subscription: Subscription) -> None:
        for channel in _keys(subscription):
            if others := self._subscriptions.get(channel):
                others.discard(subscription)
                if not others:
                    del self._subscriptions[channel]

    def _deliver(self, entries: list[Entry]) -> None:
        by_channel: defaultdict[str, list[Entry]] = defaultdict(list)
        wide: dict[str, WideEvent] = {}
        for entry in entries:
            if len(entry.event.tags) > WIDE_TAGS and self._subscriptions:
                wide[entry.event.id] = WideEvent(entry)
            if entry.channel:
                by_channel[entry.channel].append(entry)
            else:
                if entry.event.kind == kinds.PRESENCE:
                    self.presence.note(entry.event)
                for channel in set(entry.event.values("h")):
                    by_channel[channel].append(entry)
        # Each is offered the batch once, and so gets its events once and in order.
        offers = dict.fromkeys(self._subscriptions.get(None, ()), entries)
        for channel, found in by_channel.items():
            for subscription in self._subscriptions.get(channel, ()):
                offers[subscription] = entries if subscription in offers else found
        if len(entries) * MAX_SUBSCRIBED_FILTERS > MAX_MATCHES_AT_ONCE:
            self._drop_costly(offers)
        for subscription, offered in offers.items():
            subscription.offer(offered, wide)

    def _drop_costly(self, offers: dict[Subscription, list[Entry]]) -> None:
        """A burst, as from an import, against thousands of filters would hold up everyone else."""
        costs = Counter[str]()
        for subscription, offered in list(offers.items()):
            account = account_of(self.community, subscription.reader)
            costs[account] += len(offered) * len(subscription.filters)
            if costs[account] > MAX_MATCHES_AT_ONCE and account != self.community.owner.pubkey:
                subscription.drop_reader()
                del offers[subscription]

    def _review_access(self, old: State, new: State) -> None:
        for clients in self._clients.values():
            for client in clients:
                client.review_access(old, new)


def _keys(subscription: Subscription) -> set[str] | tuple[None]:
    return (None,) if subscription.channels is None else subscription.channels
