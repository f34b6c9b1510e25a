"""What a reader may see, and which filters Buzz refuses outright."""

from collections.abc import Collection

from buzznode.community.channel_rules import NOT_A_MEMBER
from buzznode.community.state import State
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.nostr.filter import Filter
from buzznode.store.entry import AUTHOR_ONLY, TAGGED_ONLY
from buzznode.store.names import Names
from buzznode.store.query import Scope


def scope_of(state: State, names: Names, reader: str, *, named: bool) -> Scope:
    """System channels, and unlisted ones for non-members, are read only by a filter that names them."""
    readable = (
        channel.id
        for channel in state.channels.values()
        if channel.may_read(reader)
        and (named or (channel.type != "system" and (not channel.unlisted or reader in channel.members)))
    )
    return Scope(reader, frozenset(readable if state.admits(reader) else ()), names)


def names_its_channels(wanted: Filter) -> bool:
    return wanted.channels is not None or wanted.ids is not None or "d" in wanted.tags


def check_channel_access(filters: list[Filter], scope: Scope) -> None:
    """A subscription to one channel that the reader cannot see is refused rather than left empty."""
    if all(wanted.channels is not None for wanted in filters):
        channels = {channel for wanted in filters for channel in wanted.channels or ()}
        if len(channels) == 1 and not channels <= scope.channels and not all(map(_wants_notices, filters)):
            raise Refused(NOT_A_MEMBER)


def check_filter(wanted: Filter, reader: str) -> None:
    """Refuse a filter that asks for other people's private kinds. `Scope` guards each event regardless."""
    asked = wanted.kinds
    if wanted.ids is not None or (asked is None and wanted.channels is not None):
        return
    to_reader, by_reader = _is_only(wanted.tags.get("p"), reader), _is_only(wanted.authors, reader)
    if not to_reader and (wanted.search is None if asked is None else not TAGGED_ONLY.isdisjoint(asked)):
        raise Refused("restricted: p-gated events require #p matching your pubkey")
    if asked and kinds.ENGRAM in asked and not (to_reader or by_reader):
        raise Refused("restricted: agent-engram reads require authors=[self] or #p=[self]")
    if asked and AUTHOR_ONLY.issuperset(asked) and not by_reader:
        raise Refused("restricted: author-only kinds require authors=[self]")


def _is_only(values: Collection[str] | None, reader: str) -> bool:
    return values is not None and len(values) == 1 and reader in values


def _wants_notices(wanted: Filter) -> bool:
    return bool(wanted.kinds) and {kinds.MEMBER_ADDED, kinds.MEMBER_REMOVED}.issuperset(wanted.kinds or ())
