"""Filters (NIP-01, NIP-50): parsing, and matching one event."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any

import msgspec

from buzznode.errors import Refused
from buzznode.nostr.event import Event

Natural = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
TagIndex = Mapping[str, set[str]]  # an event's values, by their tags' name


class Filter(msgspec.Struct, kw_only=True):
    """`None` leaves a field open; an empty collection matches nothing."""

    ids: Collection[str] | None = None
    authors: Collection[str] | None = None
    kinds: Collection[int] | None = None
    channels: Collection[str] | None = None  # `#h`, which matches the channel an event is stored in
    tags: dict[str, Collection[str]] = {}  # every other `#x`, by its letter
    since: int | None = None
    until: int | None = None
    before_id: str | None = None  # within the second `until`, only ids greater than this
    limit: int | None = None
    search: str | None = None

    def matches(self, event: Event, channel: str | None, index: TagIndex | None = None) -> bool:
        """Whether an event stored in `channel` fits every field but `limit` and `search`."""
        if self.kinds is not None and event.kind not in self.kinds:
            return False
        if self.authors is not None and event.pubkey not in self.authors:
            return False
        if self.ids is not None and event.id not in self.ids:
            return False
        if self.since is not None and event.created_at < self.since:
            return False
        if self.until is not None and (
            event.created_at > self.until
            or (event.created_at == self.until and event.id <= (self.before_id or ""))
        ):
            return False
        if self.channels is not None and not (
            channel in self.channels if channel else _has_any(event, "h", self.channels, index)
        ):
            return False
        return not self.tags or all(
            _has_any(event, name, values, index) for name, values in self.tags.items()
        )


def _has_any(event: Event, name: str, values: Collection[str], index: TagIndex | None) -> bool:
    if index is not None:
        return name in index and not index[name].isdisjoint(values)
    return any(tag[0] == name and len(tag) > 1 and tag[1] in values for tag in event.tags)


class _Fields(msgspec.Struct, gc=False):
    ids: frozenset[str] | None = None
    authors: frozenset[str] | None = None
    kinds: frozenset[Natural] | None = None
    since: Natural | None = None
    until: Natural | None = None
    before_id: str | None = None
    limit: Natural | None = None
    search: str | None = None


def is_tag_letter(name: str) -> bool:
    """Whether filters can ask for tags of this name."""
    return len(name) == 1 and name.isascii() and name.isalpha()


def parse_filter(value: Any) -> Filter:
    """Read a filter from decoded JSON. Unknown fields are ignored."""
    try:
        fields = msgspec.convert(value, _Fields)
        tags: dict[str, Collection[str]] = {
            key[1]: msgspec.convert(values, frozenset[str])
            for key, values in value.items()
            if key[:1] == "#" and is_tag_letter(key[1:])
        }
    except msgspec.ValidationError as error:
        raise Refused(f"invalid: malformed filter: {error}") from None
    return Filter(channels=tags.pop("h", None), tags=tags, **msgspec.structs.asdict(fields))
