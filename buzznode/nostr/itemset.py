"""The sorted set of (time, id) pairs that negentropy compares, with a quick sum of the ids in any range.

Items lie packed in short runs, at about 43 bytes each. A change rewrites one run, and the running
totals over the runs are brought up to date by the next read.
"""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import accumulate, islice

#: An item is its time, big-endian, then its id, so that items and bounds sort as plain bytes.
ITEM = struct.Struct(">Q32s")
_SIZE = ITEM.size
_RUN = 64  # items; a run is halved when it reaches twice this


def _item(created_at: int, event_id: str) -> bytes:
    return ITEM.pack(created_at, bytes.fromhex(event_id))


def _id_sum(run: bytes) -> int:
    return sum([int.from_bytes(event_id, "little") for _, event_id in ITEM.iter_unpack(run)])


class ItemSet:
    """Not for use from two threads at once."""

    def __init__(self, items: Iterable[tuple[int, str]] = ()) -> None:
        """From `(created_at, id)` pairs in any order. Oldest first is quickest."""
        self._runs: list[bytes] = [b""]  # only the first can be empty
        self._sums = [0]
        self._totals: tuple[list[int], list[int]] | None = None
        stream = iter(items)
        while batch := sorted({_item(*pair) for pair in islice(stream, _RUN)}):
            older = bisect_right(batch, self._runs[-1][-_SIZE:])
            for item in batch[:older]:
                self._insert(item)
            if run := b"".join(batch[older:]):
                self._runs.append(run)
                self._sums.append(_id_sum(run))

    def __len__(self) -> int:
        return self._running_totals()[0][-1]

    def add(self, created_at: int, event_id: str) -> None:
        self._insert(_item(created_at, event_id))

    def discard(self, created_at: int, event_id: str) -> None:
        item = _item(created_at, event_id)
        index, offset = self._find(item)
        run = self._runs[index]
        if not run.startswith(item, offset):
            return
        self._runs[index] = run[:offset] + run[offset + _SIZE :]
        self._sums[index] -= _id_sum(item)
        if index and not self._runs[index]:
            del self._runs[index], self._sums[index]
        self._totals = None

    def rank(self, bound: bytes) -> int:
        """How many items sort below `bound`, which is an item or the start of one."""
        index, offset = self._find(bound)
        return self._running_totals()[0][index] + offset // _SIZE

    def between(self, start: int, stop: int) -> list[bytes]:
        """The items from one rank up to another."""
        index, offset = self._seek(start)
        last, _ = self._seek(stop)
        packed = b"".join(self._runs[index : last + 1])
        return [packed[at : at + _SIZE] for at in range(offset, offset + (stop - start) * _SIZE, _SIZE)]

    def sum_below(self, rank: int) -> int:
        """The sum of the first `rank` ids, as little-endian numbers."""
        index, offset = self._seek(rank)
        return self._running_totals()[1][index] + _id_sum(self._runs[index][:offset])

    def _insert(self, item: bytes) -> None:
        index, offset = self._find(item)
        run = self._runs[index]
        if run.startswith(item, offset):
            return
        self._runs[index] = run = run[:offset] + item + run[offset:]
        self._sums[index] += _id_sum(item)
        if len(run) == 2 * _RUN * _SIZE:
            halves = run[: _RUN * _SIZE], run[_RUN * _SIZE :]
            self._runs[index : index + 1] = halves
            self._sums[index : index + 1] = map(_id_sum, halves)
        self._totals = None

    def _find(self, key: bytes) -> tuple[int, int]:
        """The run, and the offset in it, where `key` is or would go."""
        index = bisect_right(self._runs, key, lo=1, key=lambda run: run[:_SIZE]) - 1
        run = self._runs[index]
        return index, _SIZE * bisect_left(range(0, len(run), _SIZE), key, key=lambda at: run[at : at + _SIZE])

    def _seek(self, rank: int) -> tuple[int, int]:
        counts = self._running_totals()[0]
        index = bisect_right(counts, rank, hi=len(self._runs)) - 1
        return index, (rank - counts[index]) * _SIZE

    def _running_totals(self) -> tuple[list[int], list[int]]:
        """The count, and the sum of the ids, before each run and after the last."""
        if self._totals is None:
            counts = accumulate([len(run) // _SIZE for run in self._runs], initial=0)
            self._totals = list(counts), list(accumulate(self._sums, initial=0))
        return self._totals
