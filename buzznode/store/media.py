"""A community's blobs: files named by their hash, in a folder beside its database."""

import os
import shutil
import time
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO, NamedTuple
from uuid import uuid4

import trio

from buzznode.errors import cause_of
from buzznode.nostr.filter import Filter
from buzznode.store import rows
from buzznode.store.background import log_failure
from buzznode.store.database import Connection, StorageError, fetch
from buzznode.store.entry import HIDDEN, MEDIA_TAG, PURGED, Entry, linked_media, tag_key
from buzznode.store.folders import sync_folder
from buzznode.store.log import EventLog
from buzznode.store.media_types import (
    HEAD_BYTES,
    OPAQUE,
    TYPES,
    VIDEO,
    InvalidMedia,
    check_size,
    is_image,
    type_of,
)
from buzznode.store.mp4 import checked_video
from buzznode.store.query import Query

THUMBNAIL_SUFFIX = ".thumb.jpg"
#: In SQL, of a row of `tags`: whether it is a link to a blob, and that blob's hash.
IS_MEDIA_LINK = "key BETWEEN x'{}' AND x'{}'".format(*(tag_key(MEDIA_TAG, d * 64).hex() for d in "0f"))
LINKED_BLOB = "lower(hex(substr(key, 3)))"


class Media(NamedTuple):
    sha256: str
    size: int
    type: str
    dim: str | None  # such as `640x480`
    uploaded: int
    path: Path

    @property
    def url(self) -> str:
        return f"/media/{self.sha256}.{TYPES[self.type].extension}"

    @property
    def thumbnail_url(self) -> str | None:
        return f"/media/{self.sha256}{THUMBNAIL_SUFFIX}" if is_image(self.type) else None

    @property
    def thumbnail_path(self) -> Path:
        return self.path.with_suffix(THUMBNAIL_SUFFIX)


class Upload:
    """A blob on its way to the disk."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path = path
        self.size = 0
        self._file = file
        self._head = b""
        self._hash = sha256()

    @property
    def sha256(self) -> str:
        return self._hash.hexdigest()

    @property
    def type(self) -> str:
        return type_of(self._head)

    async def write(self, chunk: bytes) -> None:
        """Raises `MediaTooLarge` as soon as the file is."""
        self._head += chunk[: HEAD_BYTES - len(self._head)]
        self.size += len(chunk)
        check_size(self.type, self.size)
        await trio.to_thread.run_sync(self._append, chunk)

    def _append(self, chunk: bytes) -> None:
        self._hash.update(chunk)
        self._file.write(chunk)

    def finish(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())
        self._file.close()


class MediaStore:
    """Who may read a blob is for the community to say."""

    def __init__(self, log: EventLog) -> None:
        self.folder = log.db.path.with_suffix(".media")
        self._drafts = self.folder / "incoming"
        self._log = log
        self._decoding = trio.CapacityLimiter(2)  # a large image takes a few hundred megabytes
        shutil.rmtree(self._drafts, ignore_errors=True)  # left by a node that was killed

    def get(self, blob: str) -> Media | None:
        found = self._log.db.rows(
            "SELECT sha256, size, type, dim, uploaded FROM media WHERE sha256 = ?", blob
        )
        if not found or not (path := self.folder / blob).exists():
            return None
        return Media._make([*found[0], path])

    def holders(self, blob: str) -> set[str]:
        """Those who have shown that they have its bytes."""
        return {
            row[0] for row in self._log.db.rows("SELECT pubkey FROM media_holders WHERE sha256 = ?", blob)
        }

    def links(self, blob: str) -> list[Entry]:
        """The shown events that link to it."""
        return self._log.find(Filter(tags={MEDIA_TAG: [blob]}))

    @asynccontextmanager
    async def receiving(self) -> AsyncIterator[Upload]:
        """Write to the upload, then `keep` it within the block. Otherwise it is thrown away."""
        with self._file_errors():
            self._drafts.mkdir(parents=True, exist_ok=True)
            path = self._drafts / uuid4().hex
            try:
                with path.open("wb") as file:
                    yield Upload(path, file)
            finally:
                path.unlink(missing_ok=True)

    async def keep(self, upload: Upload, holders: Collection[str], *, lenient: bool = False) -> Media:
        """Return once the blob is on disk.

        An image or a video that breaks Buzz's rules raises `InvalidMedia`, or if `lenient` is kept as an
        opaque file.
        """
        if not upload.size:
            raise InvalidMedia("the file is empty")
        await trio.to_thread.run_sync(upload.finish)
        media_type, path = upload.type, self.folder / upload.sha256
        try:
            dim = await trio.to_thread.run_sync(_checked_dim, upload, limiter=self._decoding)
        except InvalidMedia:
            if not lenient:
                raise
            media_type, dim = OPAQUE, None
            check_size(media_type, upload.size)
        media = Media(upload.sha256, upload.size, media_type, dim, int(time.time()), path)

        def work(db: Connection) -> None:
            # In the writer's thread, so that it cannot cross with the removal of the same blob.
            with self._file_errors():
                upload.path.replace(path)
                sync_folder(self.folder)
                sync_folder(self.folder.parent)
            db.execute("INSERT OR IGNORE INTO media VALUES (?, ?, ?, ?, ?)", media[:5])
            db.executemany(
                "INSERT OR IGNORE INTO media_holders VALUES (?, ?)", [(media.sha256, key) for key in holders]
            )

        await self._log.db.write(work)
        return self.get(media.sha256) or media

    async def thumbnail(self, image: Media) -> Path:
        """Made when it is first asked for."""
        if not image.thumbnail_path.exists():
            from buzznode.store.images import thumbnail

            data = await trio.to_thread.run_sync(thumbnail, image.path, limiter=self._decoding)
            async with self.receiving() as draft:
                await draft.write(data)
                await trio.to_thread.run_sync(draft.finish)
                if image.path.exists():  # it may have been deleted meanwhile
                    draft.path.replace(image.thumbnail_path)
        return image.thumbnail_path

    def forget_unlinked(self, withdrawn: list[Entry]) -> None:
        """Remove the blobs that only purged events linked to."""
        unlinked = {
            (blob, entry.event.pubkey)
            for entry in withdrawn
            if entry.state == PURGED
            for blob in linked_media(entry.json)
        }
        if unlinked:
            self._log.db.submit(lambda db: self._forget(db, unlinked), log_failure)

    def _forget(self, db: Connection, unlinked: set[tuple[str, str]]) -> None:
        names = self._log.names
        for blob, author in unlinked:
            links = rows.matching(db, names, Query(Filter(tags={MEDIA_TAG: [blob]})))
            links += [e for e in rows.where(db, names, f"state = {HIDDEN}") if blob in linked_media(e.json)]
            if any(link.event.pubkey == author for link in links):
                continue
            sql = "DELETE FROM media_holders WHERE sha256 = ? AND pubkey = ? RETURNING 1"
            was_holder = fetch(db, sql, blob, author)
            is_held = fetch(db, "SELECT 1 FROM media_holders WHERE sha256 = ?", blob)
            # Quoting a hash and deleting the quote must not cost someone else their upload.
            if not is_held or (was_holder and not links):
                db.execute("DELETE FROM media WHERE sha256 = ?", (blob,))
                db.execute("DELETE FROM media_holders WHERE sha256 = ?", (blob,))
                for name in (blob, blob + THUMBNAIL_SUFFIX):
                    (self.folder / name).unlink(missing_ok=True)

    @contextmanager
    def _file_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"cannot write to {self.folder}: {cause_of(error)}") from None


def _checked_dim(upload: Upload) -> str | None:
    if is_image(upload.type):
        from buzznode.store.images import checked_size

        return "{}x{}".format(*checked_size(upload.path))
    return "{}x{}".format(*checked_video(upload.path)) if upload.type == VIDEO else None
