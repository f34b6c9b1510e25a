"""The bounds on what one event may hold. NIP-11 states these same constants."""

MAX_EVENT_BYTES = 512 * 1024
MAX_CONTENT_BYTES = 256 * 1024
MAX_DIFF_BYTES = 60 * 1024
MAX_TAGS = 5000
MAX_REACTION_CHARACTERS = 64
MAX_THREAD_DEPTH = 100
MAX_NAME_CHARACTERS = 128
MAX_ADDED_AT_ONCE = 100
MAX_DM_MEMBERS = 9
MAX_LABELS = 8
MAX_TTL_SECONDS = 2**31 - 1

#: How far from this node's clock a live event may be dated.
CLOCK_WINDOW_SECONDS = 900
