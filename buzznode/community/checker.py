"""A child process that checks signatures and does nothing else. It imports little, to start quickly.

A request is a count and that many triples of public key, id and signature. The reply is a byte for each.
"""

import os
import signal
import struct
import sys
from functools import lru_cache

from coincurve import PublicKeyXOnly

COUNT_BYTES = 4
TRIPLE = struct.Struct("32s32s64s")
_public_key = lru_cache(maxsize=4096)(PublicKeyXOnly)


def _holds(pubkey: bytes, digest: bytes, signature: bytes) -> bool:
    try:
        return _public_key(pubkey).verify(signature, digest)
    except ValueError:
        return False


def main() -> None:
    """Until its input ends, as it does when the node dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the node to act on
    if sys.platform != "win32":
        os.nice(5)  # the writer cannot be split over cores, so it goes first
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    while count := int.from_bytes(requests.read(COUNT_BYTES)):
        replies.write(
            bytes(_holds(*triple) for triple in TRIPLE.iter_unpack(requests.read(count * TRIPLE.size)))
        )
        replies.flush()


if __name__ == "__main__":
    main()
