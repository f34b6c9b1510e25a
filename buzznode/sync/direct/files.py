"""Attachments between two nodes. Each end asks for what it lacks, without holding up the events."""

from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import trio

from buzznode.community.media_rules import may_read_blob
from buzznode.errors import Refused
from buzznode.nostr.event import encode
from buzznode.store.database import StorageError, fetch
from buzznode.store.entry import Entry, linked_media
from buzznode.store.media import IS_MEDIA_LINK, LINKED_BLOB
from buzznode.store.media_types import VIDEO, InvalidMedia, MediaTooLarge, check_size
from buzznode.sync.client import Frame, field
from buzznode.sync.direct.protocol import FILE, HAS, PART, Wire
from buzznode.sync.sharing import Share

if TYPE_CHECKING:
    from buzznode.sync.direct.neighbours import Neighbours

PART_BYTES = 256 << 10
_PARTS_AHEAD = 4
_MAX_UNMET = 4096
_UNHELD_LINKS = (
    f"SELECT DISTINCT {LINKED_BLOB} AS blob, n.value FROM tags"
    f" CROSS JOIN events e USING (seq) JOIN names n ON n.n = e.author WHERE {IS_MEDIA_LINK}"
    " AND NOT EXISTS (SELECT 1 FROM media_holders WHERE sha256 = blob AND pubkey = n.value)"
)


class _Part(NamedTuple):
    blob: str
    offset: int
    size: int
    holders: list[str]
    data: bytes


class Files:
    def __init__(
        self, neighbours: "Neighbours", member: str, wire: Wire, share: Callable[[], Awaitable[Share]]
    ) -> None:
        self._neighbours = neighbours
        self._community = neighbours.community
        self._store = neighbours.community.media
        self._member = member
        self._wire = wire
        self._share = share
        self._wanted: dict[str, None] = {}  # in order
        self._fetching: str | None = None
        self._changed = trio.lowlevel.ParkingLot()
        self._too_early: set[str] = set()  # what we asked for in vain
        self._unmet: set[str] = set()  # what they did
        self._parts, self._answers = trio.open_memory_channel[_Part](_PARTS_AHEAD)

    async def want_missing(self, share: Share) -> None:
        """A hash is private too, so only links that the peer may read are asked about."""
        sql = f"{_UNHELD_LINKS} AND {share.condition}"
        self._want(await self._community.log.db.read(lambda db: fetch(db, sql)))

    def want_linked(self, entries: list[Entry]) -> None:
        self._want((blob, entry.event.pubkey) for entry in entries for blob in linked_media(entry.json))

    def announce(self, blob: str) -> None:
        """An event can be passed on before its file is here."""
        if blob in self._unmet:
            self._unmet.remove(blob)
            self._wire.send(encode([HAS, blob]))

    async def idle(self) -> None:
        while self._wanted or self._fetching:
            await self._changed.park()

    async def run(self) -> None:
        while True:
            while not self._wanted:
                await self._changed.park()
            blob = self._fetching = next(iter(self._wanted))
            del self._wanted[blob]
            async with self._neighbours.downloading[self._member]:
                await self._fetch(blob)
            self._fetching = None
            self._changed.unpark_all()

    async def take(self, frame: Frame) -> None:
        blob = field(frame, 1, str)
        if frame[0] == FILE:
            await self._answer(blob, field(frame, 2, int))
        elif frame[0] == HAS:
            if blob in self._too_early or blob == self._fetching:
                self._too_early.discard(blob)
                self._wanted[blob] = None
                self._changed.unpark_all()
        else:
            numbers = field(frame, 2, int), field(frame, 3, int)
            try:
                self._parts.send_nowait(
                    _Part(blob, *numbers, field(frame, 4, list[str]), field(frame, 5, bytes))
                )
            except trio.WouldBlock:
                raise Refused("invalid: more of a file than was asked for") from None

    def _want(self, links: Iterable[tuple[str, str]]) -> None:
        for blob, author in links:
            if not (
                self._store.get(blob) and may_read_blob(self._store, self._community.scope, author, blob)
            ):
                self._wanted[blob] = None
        self._changed.unpark_all()

    async def _answer(self, blob: str, offset: int) -> None:
        shared = (await self._share()).media(blob)
        try:
            if shared and 0 <= offset <= shared.media.size:
                data = await trio.to_thread.run_sync(_read, shared.media.path, offset)
                self._wire.send(encode([PART, blob, offset, shared.media.size, shared.holders, data]))
                return
        except FileNotFoundError:  # deleted meanwhile
            pass
        if len(self._unmet) < _MAX_UNMET:
            self._unmet.add(blob[:64])
        self._wire.send(encode([PART, blob[:64], offset, 0, [], b""]))

    async def _fetch(self, blob: str) -> None:
        # Kept across connections, so that a large file resumes. Each sender must show all its bytes.
        draft = self._store.folder / "incoming" / f"{blob}.{self._member}"
        try:
            draft.parent.mkdir(parents=True, exist_ok=True)
            try:
                if holders := await self._download(blob, draft):
                    await self._keep(blob, draft, holders)
            except (InvalidMedia, MediaTooLarge):
                pass
            draft.unlink(missing_ok=True)
        except OSError as error:
            raise StorageError(f"cannot write to {draft.parent}: {error.strerror}") from None

    async def _download(self, blob: str, draft: Path) -> list[str]:
        """The file's holders, once it is whole."""
        have = draft.stat().st_size if draft.exists() else 0
        asked, size, holders = [have], 0, list[str]()
        self._wire.send(encode([FILE, blob, have]))
        next_offset, is_wanted = have + PART_BYTES, True
        while asked:
            part, offset = await self._answers.receive(), asked.pop(0)
            if (part.blob, part.offset) != (blob, offset):
                raise Refused("invalid: a part of a file that was not asked for")
            if not part.size:
                self._too_early.add(blob)
                is_wanted = False
            elif not size:
                size, holders = part.size, part.holders
                check_size(VIDEO, size)  # the highest cap
                is_wanted = not (self._store.get(blob) and self._store.holders(blob).issuperset(holders))
            if is_wanted:
                await trio.to_thread.run_sync(_append, draft, part.data[:PART_BYTES])
                while next_offset < size and len(asked) < _PARTS_AHEAD:
                    self._wire.send(encode([FILE, blob, next_offset]))
                    asked.append(next_offset)
                    next_offset += PART_BYTES
        return holders if is_wanted else []

    async def _keep(self, blob: str, draft: Path, holders: list[str]) -> None:
        async with self._store.receiving() as upload:
            while data := await trio.to_thread.run_sync(_read, draft, upload.size):
                await upload.write(data)
            if upload.sha256 == blob and self._store.links(blob):  # its message may have been deleted
                await self._store.keep(upload, holders, lenient=True)
                self._neighbours.file_arrived(blob)


def _read(path: Path, offset: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(PART_BYTES)


def _append(path: Path, data: bytes) -> None:
    with path.open("ab") as file:
        file.write(data)
