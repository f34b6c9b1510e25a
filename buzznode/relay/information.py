"""The relay's description of itself (NIP-11)."""

from collections.abc import Iterable
from typing import Any

from buzznode import __version__
from buzznode.community.community import Community
from buzznode.community.limits import CLOCK_WINDOW_SECONDS, MAX_CONTENT_BYTES, MAX_TAGS
from buzznode.relay import limits

NIPS = frozenset({1, 2, 9, 10, 11, 16, 17, 23, 25, 29, 33, 38, 42, 43, 45, 50, 70, 98})


def information(community: Community, extra_nips: Iterable[int]) -> dict[str, Any]:
    icon = {"icon": community.state.icon} if community.state.icon else {}
    return icon | {
        "name": community.name,
        "description": "A Buzz community on a buzznode.",
        "pubkey": None,
        "contact": None,
        "self": community.relay.pubkey,
        "supported_nips": sorted(NIPS.union(extra_nips)),
        "supported_extensions": ["buzz-search-sort", "buzz-unlisted-channels"],
        "software": "buzznode",
        "version": __version__,
        "limitation": {
            "max_message_length": limits.MAX_MESSAGE_BYTES,
            "max_subscriptions": limits.MAX_SUBSCRIPTIONS,
            "max_subid_length": limits.MAX_SUBSCRIPTION_ID_BYTES,
            "max_filters": limits.MAX_FILTERS,
            "max_filter_values": limits.MAX_FILTER_VALUES,
            "max_search_length": limits.MAX_SEARCH_CHARACTERS,
            "max_limit": limits.MAX_LIMIT,
            "default_limit": limits.MAX_LIMIT,
            "max_event_tags": MAX_TAGS,
            "max_content_length": MAX_CONTENT_BYTES,
            "created_at_lower_limit": CLOCK_WINDOW_SECONDS,
            "created_at_upper_limit": CLOCK_WINDOW_SECONDS,
            "auth_required": True,
            "payment_required": False,
            "restricted_writes": True,
        },
    }
