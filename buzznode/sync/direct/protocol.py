"""The frames that two nodes add to a relay's socket, once the one that dials has passed NIP-42.

The dialler sends HELLO, finds the difference by NEG-OPEN with an empty filter, names what it lacks in WANT,
and sends START. From then on both ends send EVENTS and ask for files.

A former member's sign-in is refused, after EVENTS that tell of their removal if it has the tag `UNAWARE`.
"""

from collections.abc import Iterable, Iterator
from typing import Protocol

from buzznode.nostr.event import Tag
from buzznode.store.entry import Entry

VERSION = 1
HELLO = "PEER"  # version, challenge; answered by the owner's proof, the node's id and the founding event
WANT = "PEER-WANT"  # ids
START = "PEER-START"
EVENTS = "PEER-EVENTS"  # events
FLUSH = "PEER-FLUSH"  # answered, with refusals by reason, once all before it is stored and all due is sent
FILE = "PEER-FILE"  # hash, offset
PART = "PEER-PART"  # hash, offset, the file's size or 0 if it cannot be had, holders, bytes
HAS = "PEER-HAS"  # the hash of a file that was asked for too early

UNAWARE = "unaware"

PROOF_KIND = 24700
FRAME_BYTES = 480_000  # under what a node's relay takes in one message


class Wire(Protocol):
    def send(self, frame: bytes) -> None: ...

    async def drained(self) -> None: ...


def proof_tags(challenge: str, community: str, dialler: str) -> list[Tag]:
    """It names the dialler, so that a member cannot pass on a proof that was given to them."""
    return [["challenge", challenge], ["community", community], ["p", dialler]]


def batches(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """Each fits a frame."""
    batch, size = list[Entry](), 0
    for entry in entries:
        if batch and size + len(entry.json) > FRAME_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(entry)
        size += len(entry.json) + 1
    if batch:
        yield batch


def events_frame(entries: Iterable[Entry]) -> bytes:
    return b'["%b",[%b]]' % (EVENTS.encode(), b",".join(entry.json for entry in entries))
