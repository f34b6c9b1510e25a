"""A letter as a file that only its recipient can read, and that says nothing of whom it is from or for.

After the first line comes an envelope: a key made for the occasion, and under it by NIP-44 an event that the
sender signed, which holds the heading and the file's own key. The rest is numbered frames under that key.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, BinaryIO

import msgspec
import trio
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError, Refused
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, Hex32, encode, parse_event, verify
from buzznode.store.entry import linked_media
from buzznode.sync.files.disk import file_errors
from buzznode.sync.files.source import Blob, Damaged, Source, chunks_of, too_new
from buzznode.sync.letters import Heading, Letter
from buzznode.sync.sharing import PAGE_BYTES

VERSION = 1
_MAGIC = b"buzznode bundle "
LINK_MAGIC = b"buzznode device link "
_ENVELOPE_KIND = 27000  # ephemeral, so that no relay would keep it
_MAX_LINE_BYTES = 4096
_MAX_FRAME_BYTES = 2 * PAGE_BYTES
_EVENTS, _MEDIA, _CHUNK, _END = b"E", b"M", b"C", b"Z"


class _Envelope(msgspec.Struct):
    heading: Heading
    key: Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]


def is_bundle(head: bytes) -> bool:
    return head.startswith(_MAGIC)


def is_link(head: bytes) -> bool:
    return head.startswith(LINK_MAGIC)


def check_first_line(path: Path, file: BinaryIO, magic: bytes) -> None:
    line = file.readline(_MAX_LINE_BYTES)
    version = line.removeprefix(magic).strip()
    if not line.startswith(magic) or not version.isdigit():
        raise BuzzError(f"{path} is not a {magic.decode().strip()}")
    if int(version) > VERSION:
        raise too_new(path, int(version))


async def write_bundle(file: BinaryIO, sender: Signer, member: str, letter: Letter) -> int:
    """Returns the number of events."""
    key, once = os.urandom(32), Signer()
    envelope = sender.sign(_ENVELOPE_KIND, [["p", member]], encode(_Envelope(letter.heading, key)).decode())
    sealed = once.encrypt(member, encode(envelope).decode())
    file.write(b"%s%d\n%s %s\n" % (_MAGIC, VERSION, once.pubkey.encode(), sealed.encode()))
    cipher, frames, events, linked = ChaCha20Poly1305(key), 0, 0, set[str]()

    def put(kind: bytes, *parts: bytes) -> None:
        nonlocal frames
        frame = cipher.encrypt(frames.to_bytes(12), kind + b"\n".join(parts), None)
        file.write(len(frame).to_bytes(4) + frame)
        frames += 1

    def put_chunks(path: Path) -> None:
        for chunk in chunks_of(path):
            put(_CHUNK, chunk)

    async for entries in letter.share.pages(letter.since):
        page = [entry.json for entry in entries]
        events += len(page)
        linked.update(*map(linked_media, page))
        await trio.to_thread.run_sync(put, _EVENTS, *page)
    for blob in sorted(linked):
        if shared := letter.share.media(blob):
            put(_MEDIA, encode([blob, shared.holders]))
            await trio.to_thread.run_sync(put_chunks, shared.media.path)
    put(_END)
    return events


class NotOurs(Exception):
    """The envelope does not open with this key. Its being damaged looks the same."""


class Bundle(Source):
    def __init__(self, path: Path, reader: Signer, offset: int = 0) -> None:
        """Reads only the envelope. Call `check` before anything is stored."""
        super().__init__(path)
        with file_errors("read", path), path.open("rb") as file:
            file.seek(offset)
            check_first_line(path, file, _MAGIC)
            line = file.readline(_MAX_LINE_BYTES)
            self._start = file.tell()
        if not line.endswith(b"\n"):
            raise Damaged(path, "it has no whole envelope")
        once, _, sealed = line.decode("ascii", "replace").strip().partition(" ")
        try:
            opened = reader.decrypt(once, sealed)
        except BuzzError:
            raise NotOurs from None
        try:
            verify(signed := parse_event(opened))
            if (signed.kind, signed.tags) != (_ENVELOPE_KIND, [["p", reader.pubkey]]):
                raise Refused("it was written for someone else")
            envelope = msgspec.json.decode(signed.content, type=_Envelope)
        except (Refused, msgspec.MsgspecError, RecursionError) as error:
            raise Damaged(path, error) from None
        self.sender, self.heading = signed.pubkey, envelope.heading
        self.community, self.written_at = self.heading.community, self.heading.written_at
        self.end = 0  # the offset after it, once it is checked
        self._cipher = ChaCha20Poly1305(envelope.key)
        self._media: list[tuple[str, list[str], int, int]] = []

    def check(self) -> None:
        for number, (kind, body, after) in enumerate(self._frames(self._start, 0)):
            try:
                if kind == _EVENTS:
                    if (
                        not self.total
                        and (first := parse_event(body.partition(b"\n")[0])).kind == kinds.FOUNDING
                    ):
                        self.founding = first
                    self.total += body.count(b"\n") + 1
                elif kind == _MEDIA:
                    blob, holders = msgspec.json.decode(body, type=tuple[Hex32, list[Hex32]])
                    self._media.append((blob, holders, after, number + 1))
            except (Refused, ValueError, msgspec.MsgspecError) as error:
                raise Damaged(self.path, error) from None
            self.end = after

    def batches(self) -> Iterator[list[Event]]:
        for kind, body, _ in self._frames(self._start, 0):
            if kind != _EVENTS:
                return
            batch = []
            for line in body.split(b"\n"):
                try:
                    batch.append(parse_event(line))
                except Refused:
                    self.unreadable += 1
            yield batch

    def blobs(self) -> Iterator[Blob]:
        for blob, holders, offset, number in self._media:
            yield Blob(blob, holders, self._chunks(offset, number))

    def _chunks(self, offset: int, number: int) -> Iterator[bytes]:
        for kind, body, _ in self._frames(offset, number):
            if kind != _CHUNK:
                return
            yield body

    def _frames(self, offset: int, number: int) -> Iterator[tuple[bytes, bytes, int]]:
        """Each with the offset after it. A frame that is moved, or a file that ends early, is noticed."""
        kind = b""
        while kind != _END:
            with file_errors("read", self.path), self.path.open("rb") as file:
                file.seek(offset)
                frame = file.read(min(int.from_bytes(file.read(4)), _MAX_FRAME_BYTES))
                offset = file.tell()
            try:
                plain = self._cipher.decrypt(number.to_bytes(12), frame, None)
            except InvalidTag:
                raise Damaged(self.path, f"its part {number + 1} does not decrypt") from None
            kind, number = plain[:1], number + 1
            yield kind, plain[1:], offset
