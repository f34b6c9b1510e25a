"""Where a message sits: in its thread (NIP-10), and in time."""

from typing import NamedTuple

from buzznode.nostr.event import Event, Tag

#: On an agent's reply: the id of the mention that it answers. One letter, so that filters can ask for it.
ANSWERS_TAG = "w"
#: On a reply: the last message of its thread that its writer had seen, if that one bears a later date.
AFTER_TAG = "after"


class Thread(NamedTuple):
    root: str
    parent: str


def thread_of(event: Event) -> Thread | None:
    """`None` for a top-level event: only a `reply` marker makes a reply."""
    root = parent = None
    for tag in event.tags:
        if tag[0] == "e" and len(tag) > 3:
            if tag[3] == "reply":
                parent = tag[1]
            elif tag[3] == "root":
                root = tag[1]
    return Thread(root or parent, parent) if parent else None


def root_of(event: Event) -> str:
    """A top-level event is its own root."""
    thread = thread_of(event)
    return thread.root if thread else event.id


def reply_tags(root: str, parent: str | None = None) -> list[Tag]:
    if parent is None or parent == root:
        return [["e", root, "", "reply"]]
    return [["e", root, "", "root"], ["e", parent, "", "reply"]]


def time_ms(event: Event) -> int:
    """When it was written, to the millisecond. A malformed `ms` tag counts as 0."""
    ms = event.tag("ms") or ""
    well_formed = len(ms) <= 3 and ms.isascii() and ms.isdigit() and ms[0] != "0"
    return event.created_at * 1000 + (int(ms) if well_formed else 0)


def display_order(event: Event) -> tuple[int, str]:
    return time_ms(event), event.id
