"""The bounds on one client of the relay. NIP-11 states these same constants."""

from buzznode.community.limits import MAX_EVENT_BYTES

MAX_MESSAGE_BYTES = MAX_EVENT_BYTES + 1024
MAX_BODY_BYTES = 2**20
MAX_SUBSCRIPTIONS = 1024
MAX_SUBSCRIPTION_ID_BYTES = 256
MAX_FILTERS = 10
MAX_FILTER_VALUES = 2000  # ids, authors, kinds and tag values together
MAX_SEARCH_CHARACTERS = 1024
MAX_LIMIT = 1000

#: Of the REQ frames whose subscriptions one socket holds open.
MAX_SUBSCRIBED_BYTES = 4 * 2**20
#: With those bytes, what all the sockets of one member on another machine, and of their agents, hold open.
#: Each event is matched against every filter, on the event loop.
MAX_SUBSCRIBED_FILTERS = MAX_SUBSCRIPTIONS * MAX_FILTERS
#: Filters times events, for one member in one burst. The sockets that go past it are dropped.
MAX_MATCHES_AT_ONCE = 1_000_000
#: A reader that falls this far behind is dropped.
MAX_UNSENT_BYTES = 16 * 2**20
#: A writer with this much on its way to the disk is not read from until some has landed.
MAX_UNSAVED_BYTES = 2 * 2**20

AUTH_SECONDS = 10
