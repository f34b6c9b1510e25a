"""Checking many signatures in other processes.

A thread must win the GIL back after every signature, so it stands still whenever the node parses or stores.
"""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from queue import SimpleQueue

from buzznode.community import checker
from buzznode.errors import BuzzError
from buzznode.nostr.event import Event, serialize

PROCESSES = 2
_NEVER_HOLDS = bytes(checker.TRIPLE.size)


class Checkers:
    def __init__(self) -> None:
        self.idle: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()

    def sound(self, events: Sequence[Event]) -> bytes:
        """For each event, whether `verify` would pass it. Blocks."""
        request = b"".join([len(events).to_bytes(checker.COUNT_BYTES), *map(_triple, events)])
        process, reply = self.idle.get(), b""
        assert process.stdin and process.stdout
        with suppress(OSError):
            process.stdin.write(request)
            process.stdin.flush()
            reply = process.stdout.read(len(events))
        self.idle.put(process)
        if len(reply) != len(events):
            raise BuzzError("a process that checks signatures has stopped; try again")
        return reply


@contextmanager
def open_checkers() -> Iterator[Checkers]:
    # Without -P, a file in the working folder could stand in for a module.
    arguments = (
        ["db", "check-signatures"] if getattr(sys, "frozen", False) else ["-P", "-m", checker.__name__]
    )
    environment = {name: value for name, value in os.environ.items() if not name.startswith("BUZZNODE_")}
    checkers = Checkers()
    with ExitStack() as stack:
        stack.enter_context(suppress(BrokenPipeError))  # from closing the input of one that has died
        for _ in range(PROCESSES):
            process = subprocess.Popen(
                [sys.executable, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
            )
            checkers.idle.put(stack.enter_context(process))
        yield checkers


def _triple(event: Event) -> bytes:
    digest = sha256(serialize(event.pubkey, event.created_at, event.kind, event.tags, event.content))
    text = event.pubkey + event.id + event.sig
    try:
        triple = bytes.fromhex(text)
    except ValueError:
        return _NEVER_HOLDS
    is_exact = (
        len(triple) == checker.TRIPLE.size and triple.hex() == text and triple[32:64] == digest.digest()
    )
    return triple if is_exact else _NEVER_HOLDS
