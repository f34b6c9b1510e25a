"""What an import reads, whatever the kind of file."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from buzznode.errors import BuzzError
from buzznode.nostr.event import Event

_BATCH_EVENTS = 2048  # twice this is 3% quicker, and takes 50 MB more
_BATCH_BYTES = 2 << 20
CHUNK_BYTES = 1 << 20


class Blob(NamedTuple):
    sha256: str
    holders: list[str]
    chunks: Iterator[bytes]


class Source:
    """Opening one reads it through, so damage is found before anything is stored. All of it blocks."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.community: str | None = None  # the id that the file claims; `None` for history from elsewhere
        self.founding: Event | None = None  # not yet verified
        self.total = 0
        self.written_at = 0  # by the writer's clock, if the file says
        self.unreadable = 0

    def batches(self) -> Iterator[list[Event]]:
        raise NotImplementedError

    def blobs(self) -> Iterator[Blob]:
        return iter(())

    def problems(self, refused: dict[str, str]) -> list[str]:
        """Where the bad parts are, given the reasons for some refusals by the events' ids."""
        return [f"event {event_id[:12]}: {reason}" for event_id, reason in refused.items()]

    def close(self) -> None:
        pass


class Damaged(BuzzError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path} is damaged or cut short ({cause}): copy it again")


def batched(sized: Iterable[tuple[Event, int]]) -> Iterator[list[Event]]:
    """From events, each with its length in the file."""
    batch: list[Event] = []
    total = 0
    for event, size in sized:
        batch.append(event)
        if (total := total + size) > _BATCH_BYTES or len(batch) == _BATCH_EVENTS:
            yield batch
            batch, total = [], 0
    yield batch


def too_new(path: Path, version: int) -> BuzzError:
    return BuzzError(f"{path} has format {version}, newer than this buzznode reads: upgrade buzznode")


def chunks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk
