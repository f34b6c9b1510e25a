"""An event with many tags, read once for all the filters that it must be matched against."""

from collections import defaultdict

from buzznode.nostr.filter import Filter
from buzznode.store.entry import Entry
from buzznode.store.query import Scope

WIDE_TAGS = 16  # with fewer, going through them for each filter is quicker


class WideEvent:
    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self._values: defaultdict[str, set[str]] = defaultdict(set)
        self._readers: dict[Scope, bool] = {}
        for tag in entry.event.tags:
            self._values[tag[0]].update(tag[1:2])

    def is_for(self, wanted: Filter, scope: Scope) -> bool:
        event, channel = self._entry.event, self._entry.channel
        if not wanted.matches(event, channel, self._values):
            return False
        if scope not in self._readers:
            self._readers[scope] = scope.admits(event, channel)
        return self._readers[scope]
