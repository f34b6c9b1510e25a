"""Buzz's rules for video, read from an MP4 file's boxes."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from buzznode.store.media_types import InvalidMedia, UnsupportedMedia

MAX_SECONDS = 600
MAX_SIDES = (3840, 2160)
_MAX_BOXES = 10_000
_BRANDS = (b"iso", b"mp4", b"avc1", b"dash", b"M4V")
_CODECS = {b"avc1", b"avc3", b"mp4a"}
#: Boxes that hold others, and how many bytes come before the first.
_CONTAINERS = dict.fromkeys((b"moov", b"trak", b"mdia", b"minf", b"stbl", b"udta", b"ilst"), 0) | {
    b"stsd": 8,
    b"meta": 4,
}
#: All that encoders leave in `udta` and `meta` when told to write no metadata; `\xa9too` names the encoder.
_HARMLESS = {b"meta", b"hdlr", b"ilst", b"free", b"\xa9too"}


class Video(NamedTuple):
    width: int
    height: int
    seconds: float


def checked_video(path: Path) -> Video:
    """Raises `InvalidMedia`, saying which rule the file breaks."""
    with path.open("rb") as file:
        try:
            return _checked(list(_boxes(file, path.stat().st_size)))
        except (struct.error, LookupError, ZeroDivisionError):
            raise InvalidMedia("the video is damaged or cut short") from None


def _checked(boxes: list[tuple[bytes, bytes, bytes]]) -> Video:
    heads = {name: head for _, name, head in reversed(boxes)}
    if not heads[b"ftyp"].startswith(_BRANDS):
        raise UnsupportedMedia("video must be MP4, and images JPEG, PNG, GIF or WebP")
    codecs = {name for parent, name, _ in boxes if parent == b"stsd"}
    top = [name for parent, name, _ in boxes if not parent and name in (b"moov", b"mdat")]
    mvhd = heads[b"mvhd"]
    if not codecs <= _CODECS or codecs <= {b"mp4a"}:
        raise UnsupportedMedia("video must be H.264, with AAC sound or none")
    if top[0] != b"moov":
        raise InvalidMedia("video must be fast-start, with its index before its data")
    if b"uuid" in heads or any(
        parent in (b"udta", b"meta", b"ilst") and name not in _HARMLESS for parent, name, _ in boxes
    ):
        raise InvalidMedia("the video has embedded metadata: remove it and try again")
    scale, ticks = struct.unpack_from(">IQ", mvhd, 20) if mvhd[0] else struct.unpack_from(">II", mvhd, 12)
    width, height = struct.unpack_from(">HH", heads.get(b"avc1") or heads[b"avc3"], 24)
    video = Video(width, height, ticks / scale)
    if video.seconds > MAX_SECONDS or max(width, height) > MAX_SIDES[0] or min(width, height) > MAX_SIDES[1]:
        raise InvalidMedia(f"video may be at most {MAX_SECONDS} s and {MAX_SIDES[0]}x{MAX_SIDES[1]}")
    return video


def _boxes(file: BinaryIO, file_size: int) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Each box's parent, name and first bytes, in the file's order."""
    spans = [(b"", 0, file_size)]
    for _ in range(_MAX_BOXES):
        while spans and spans[-1][2] - spans[-1][1] < 8:
            spans.pop()
        if not spans:
            return
        parent, start, end = spans.pop()
        file.seek(start)
        size, name = struct.unpack(">I4s", file.read(8))
        size = struct.unpack(">Q", file.read(8))[0] if size == 1 else size or end - start
        body, stop = file.tell(), start + size
        if not body <= stop <= end:
            raise InvalidMedia("the video is damaged or cut short")
        yield parent, name, file.read(min(32, stop - body))
        spans.append((parent, stop, end))
        if name in _CONTAINERS:
            spans.append((name, body + _CONTAINERS[name], stop))
    raise InvalidMedia("the video has too many parts")
