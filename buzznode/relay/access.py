"""What sockets and the HTTP bridge both ask of a caller, of an event and of a filter."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from buzznode.community.community import Community
from buzznode.community.gates import check_filter
from buzznode.community.judgement import NOT_ADMITTED as NOT_ADMITTED
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.nostr.attestation import attested_owner
from buzznode.nostr.event import Event, Tag
from buzznode.nostr.filter import Filter, parse_filter
from buzznode.relay.limits import MAX_FILTER_VALUES, MAX_FILTERS, MAX_SEARCH_CHARACTERS
from buzznode.store.query import Query

NOT_THE_AUTHOR = "invalid: event pubkey does not match authenticated identity"
INTERNAL_ERROR = "error: internal server error"
NOT_SAVED = "error: the relay's disk is full or has failed; try again later"


def gated(community: Community, reader: str, wanted: Filter) -> Query:
    """The query for what `reader` may see of a filter's matches."""
    return Query(wanted, community.scope(reader, wanted))


def header_attestation(headers: Mapping[str, str]) -> Tag:
    try:
        return msgspec.json.decode(headers.get("x-auth-tag", "[]"), type=list[str])
    except msgspec.DecodeError:
        raise Refused("the x-auth-tag header must be a JSON array of strings") from None


async def admit(community: Community, proof: Event, attestation: Tag | None) -> None:
    """Raise `Refused` unless the signer of a checked auth event is a member, or a member's agent."""
    # Whoever has seen a proof can add a header to it, so that must not give a member an owner.
    counts = attestation in proof.tags or not community.state.admits(proof.pubkey)
    if attestation and counts and (owner := attested_owner(attestation, proof.pubkey, proof.created_at)):
        await community.introduce(proof.pubkey, owner)
    if not community.state.admits(proof.pubkey):
        raise Refused(NOT_ADMITTED)


def check_author(event: Event, pubkey: str) -> None:
    """A gift wrap is signed by a key made for the occasion, unless it is protected (NIP-70)."""
    if event.pubkey != pubkey and (event.kind != kinds.GIFT_WRAP or event.has("-")):
        raise Refused(NOT_THE_AUTHOR)


def bounded_filters(values: Sequence[Any]) -> list[Filter]:
    if not 0 < len(values) <= MAX_FILTERS:
        raise Refused(f"invalid: a request takes from 1 to {MAX_FILTERS} filters")
    filters = [parse_filter(value) for value in values]
    for wanted in filters:
        lists = (wanted.ids, wanted.authors, wanted.kinds, wanted.channels, *wanted.tags.values())
        if sum(map(len, filter(None, lists))) > MAX_FILTER_VALUES:
            raise Refused(f"invalid: a filter holds more than {MAX_FILTER_VALUES} values")
        if wanted.search and len(wanted.search) > MAX_SEARCH_CHARACTERS:
            raise Refused(f"invalid: a search is longer than {MAX_SEARCH_CHARACTERS} characters")
    return filters


def check_filters(filters: list[Filter], reader: str) -> None:
    for wanted in filters:
        check_filter(wanted, reader)
