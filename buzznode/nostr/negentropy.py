"""Finding how two sets of events differ without listing them (NIP-77, Negentropy protocol V1).

Messages are in hex, as NEG-OPEN and NEG-MSG carry them, and a malformed one raises `Refused`. Each message
stands alone, so a set may change between rounds and serve many peers at once.
"""

from collections.abc import Iterator
from hashlib import sha256
from itertools import pairwise

from buzznode.errors import Refused
from buzznode.nostr.itemset import ItemSet

FRAME_LIMIT = 120_000  # hex digits in a message that we write; under the 128 KiB that relays commonly allow
MIN_FRAME_LIMIT = 4096  # room for the answer to one range, so that each round makes progress

_VERSION = b"\x61"
_SKIP, _FINGERPRINT, _ID_LIST = range(3)
_NEVER = 2**64 - 1
_INFINITY = _NEVER.to_bytes(8)  # a bound is a time in 8 bytes, then the start of an id
_BUCKETS = 16
_RANGE_BYTES = 60  # at most, for a bound, a mode, and a fingerprint or a count


def _varint(number: int) -> bytes:
    digits = [number & 127]
    while number := number >> 7:
        digits.append(number & 127 | 128)
    return bytes(reversed(digits))


def _fingerprint(id_sum: int, count: int) -> bytes:
    return sha256((id_sum % 2**256).to_bytes(32, "little") + _varint(count)).digest()[:16]


def _malformed(problem: str) -> Refused:
    return Refused(f"invalid: malformed negentropy message: {problem}")


class _Reader:
    def __init__(self, message: str) -> None:
        try:
            self._data = bytes.fromhex(message)
        except ValueError:
            raise _malformed("not hex") from None
        self._at = 0
        self.version = self._take(1)
        if self.version[0] >> 4 != 6:
            raise _malformed("no protocol version")

    def ranges(self) -> Iterator[tuple[bytes, int, bytes]]:
        """Each range's upper bound, mode and payload."""
        time, previous = 0, b""
        while self._at < len(self._data):
            step = self._varint()
            time = min(time + step - 1, _NEVER) if step else _NEVER
            prefix = self._take(self._varint())
            bound = min(time.to_bytes(8) + prefix, _INFINITY)
            if len(prefix) > 32 or bound.ljust(40, b"\0") < previous:
                raise _malformed("a bound is too long or out of order")
            previous = bound
            mode = self._varint()
            if mode > _ID_LIST:
                raise _malformed("unknown mode")
            yield bound, mode, self._take(32 * self._varint() if mode == _ID_LIST else 16 * mode)

    def _take(self, count: int) -> bytes:
        start, self._at = self._at, self._at + count
        if self._at > len(self._data):
            raise _malformed("cut short")
        return self._data[start : self._at]

    def _varint(self) -> int:
        number = 0
        for _ in range(10):
            digit = self._take(1)[0]
            number = number << 7 | digit & 127
            if digit < 128:
                return number
        raise _malformed("a number is too long")


class _Writer:
    def __init__(self, frame_limit: int) -> None:
        self.data = bytearray(_VERSION)
        self.skip_to: bytes | None = None  # skips merge, and a last one goes unsaid
        self._limit = frame_limit // 2
        self._time = 0

    def room(self) -> int:
        """Bytes to spare after a skip, the head of one range, and a last fingerprint."""
        return self._limit - len(self.data) - 3 * _RANGE_BYTES

    def range(self, bound: bytes, mode: int, payload: bytes) -> None:
        if self.skip_to is not None:
            skipped, self.skip_to = self.skip_to, None
            self.range(skipped, _SKIP, b"")
        time = int.from_bytes(bound[:8])
        self.data += _varint(0 if time == _NEVER else 1 + time - self._time)
        self.data += _varint(len(bound) - 8) + bound[8:] + _varint(mode) + payload
        self._time = time

    def id_list(self, bound: bytes, items: list[bytes]) -> None:
        self.range(bound, _ID_LIST, _varint(len(items)) + b"".join(item[8:] for item in items))


class _Side:
    def __init__(
        self,
        items: ItemSet,
        *,
        since: int | None = None,
        until: int | None = None,
        frame_limit: int = FRAME_LIMIT,
    ) -> None:
        """`since` and `until` are a filter's: they narrow `items` without copying it."""
        if frame_limit < MIN_FRAME_LIMIT:
            raise ValueError(f"a frame limit must be at least {MIN_FRAME_LIMIT}")
        self._items = items
        self._frame_limit = frame_limit
        self._floor = (since or 0).to_bytes(8)
        self._ceiling = _INFINITY if until is None else (until + 1).to_bytes(8)

    def _on_id_list(self, out: _Writer, start: int, stop: int, bound: bytes, ids: bytes) -> int:
        """Answer a peer's list of ids, and return the rank that the answer reaches."""
        raise NotImplementedError

    def _rank(self, bound: bytes) -> int:
        return self._items.rank(max(self._floor, min(bound, self._ceiling)))

    def _fingerprint(self, start: int, stop: int) -> bytes:
        return _fingerprint(self._items.sum_below(stop) - self._items.sum_below(start), stop - start)

    def _answer(self, message: _Reader) -> bytearray:
        out = _Writer(self._frame_limit)
        lower = b""
        for bound, mode, payload in message.ranges():
            if mode == _SKIP:
                out.skip_to = lower = bound
                continue
            start, stop = self._rank(lower), self._rank(bound)
            if mode == _ID_LIST:
                reached = self._on_id_list(out, start, stop, bound, payload)
            elif payload == self._fingerprint(start, stop):
                out.skip_to, reached = bound, stop
            else:
                self._split(out, start, stop, bound)
                reached = stop
            if reached < stop or out.room() < 2 * _BUCKETS * 32:
                # Another split might not fit. One fingerprint of all the rest brings it back next round.
                out.range(_INFINITY, _FINGERPRINT, self._fingerprint(reached, self._rank(_INFINITY)))
                break
            lower = bound
        return out.data

    def _split(self, out: _Writer, start: int, stop: int, bound: bytes) -> None:
        """Describe a range that differs: by its ids if they are few, else by its parts' fingerprints."""
        if stop - start < 2 * _BUCKETS:
            out.id_list(bound, self._items.between(start, stop))
            return
        cuts = [start + (stop - start) * part // _BUCKETS for part in range(_BUCKETS + 1)]
        for (low, below), (high, through) in pairwise((cut, self._items.sum_below(cut)) for cut in cuts):
            upper = bound if high == stop else self._bound_before(high)
            out.range(upper, _FINGERPRINT, _fingerprint(through - below, high - low))

    def _bound_before(self, rank: int) -> bytes:
        """The shortest bound that parts an item from the one before it."""
        before, item = self._items.between(rank - 1, rank + 1)
        length = 8
        while item[:length] == before[:length]:
            length += 1
        return item[:length]


class Responder(_Side):
    """The relay's side."""

    def respond(self, message: str) -> str:
        reader = _Reader(message)
        return (self._answer(reader) if reader.version == _VERSION else _VERSION).hex()

    def _on_id_list(self, out: _Writer, start: int, stop: int, bound: bytes, ids: bytes) -> int:
        reached = min(stop, start + out.room() // 32)
        upper = bound if reached == stop else self._bound_before(reached)
        out.id_list(upper, self._items.between(start, reached))
        return reached


class Initiator(_Side):
    """The client's side. A peer can keep the exchange going for ever, so the caller sets a deadline."""

    have: set[str]  #: ids that only we hold, so far
    need: set[str]  #: ids that only the peer holds, so far

    def open(self) -> str:
        """The first message."""
        self.have, self.need = set(), set()
        out = _Writer(self._frame_limit)
        self._split(out, self._rank(b""), self._rank(_INFINITY), _INFINITY)
        return out.data.hex()

    def advance(self, message: str) -> str | None:
        """Take the peer's answer. Returns the next message, or `None` once `have` and `need` are whole."""
        reader = _Reader(message)
        if reader.version != _VERSION:
            raise Refused("error: the peer does not speak negentropy version 1")
        answer = self._answer(reader)
        return None if answer == _VERSION else answer.hex()

    def _on_id_list(self, out: _Writer, start: int, stop: int, bound: bytes, ids: bytes) -> int:
        ours = {item[8:].hex() for item in self._items.between(start, stop)}
        theirs = {ids[at : at + 32].hex() for at in range(0, len(ids), 32)}
        self.have |= ours - theirs
        self.need |= theirs - ours
        out.skip_to = bound
        return stop
