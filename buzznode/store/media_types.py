"""What a file is, judged by its bytes, and how large each sort may be."""

import re
from typing import NamedTuple

from buzznode.errors import BuzzError

OPAQUE = "application/octet-stream"
VIDEO = "video/mp4"
CARD_KEYWORD = "buzz_agent_snapshot"  # the PNG text that makes a picture an agent's card
HEAD_BYTES = 16
MAX_FILE_BYTES = 100_000_000
MAX_VIDEO_BYTES = 500 * 2**20
_MAX_IMAGE_BYTES = 50 * 2**20


class MediaTooLarge(BuzzError):
    pass


class InvalidMedia(BuzzError):
    pass


class UnsupportedMedia(InvalidMedia):
    pass


class MediaType(NamedTuple):
    extension: str
    max_bytes: int
    magic: bytes  # a pattern for the file's first bytes


#: No type that a browser would run is here, so HTML and SVG are opaque like anything else.
TYPES = {
    "image/jpeg": MediaType("jpg", _MAX_IMAGE_BYTES, rb"\xff\xd8\xff"),
    "image/png": MediaType("png", _MAX_IMAGE_BYTES, rb"\x89PNG\r\n\x1a\n"),
    "image/gif": MediaType("gif", 10 * 2**20, rb"GIF8[79]a"),
    "image/webp": MediaType("webp", _MAX_IMAGE_BYTES, rb"RIFF....WEBP"),
    VIDEO: MediaType("mp4", MAX_VIDEO_BYTES, rb"\0...ftyp"),
    "application/pdf": MediaType("pdf", MAX_FILE_BYTES, rb"%PDF"),
    "application/zip": MediaType("zip", MAX_FILE_BYTES, rb"PK\x03\x04"),
    "application/gzip": MediaType("gz", MAX_FILE_BYTES, rb"\x1f\x8b\x08"),
    OPAQUE: MediaType("bin", MAX_FILE_BYTES, rb""),
}


def type_of(head: bytes) -> str:
    return next(name for name, sort in TYPES.items() if re.match(sort.magic, head, re.DOTALL))


def is_image(media_type: str) -> bool:
    return media_type.startswith("image/")


def check_size(media_type: str, size: int) -> None:
    if size > (limit := TYPES[media_type].max_bytes):
        raise MediaTooLarge(f"the file is too large: the limit for {media_type} is {limit:,} bytes")
