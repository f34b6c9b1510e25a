"""A letter is a run of pieces, each compressed by itself and cut into parts that fit a gift wrap."""

import zlib
from typing import Annotated

import msgspec

from buzznode.nostr.event import MAX_TIMESTAMP, Event, Hex32
from buzznode.sync.letters import Heading

#: Two layers of NIP-44 and one of base64 make this a wrap of about 55 KB. Many relays stop at 64 KiB.
PART_BYTES = 20_000
MIN_PART_BYTES = 1000
MAX_FILE_BYTES = 8 << 20
MAX_PIECE_BYTES = 2 * MAX_FILE_BYTES
_Number = Annotated[int, msgspec.Meta(ge=0, le=MAX_TIMESTAMP)]


class Piece(msgspec.Struct, omit_defaults=True):
    events: list[Event] = []
    file: bytes = b""
    holders: list[Hex32] = []


class Part(msgspec.Struct):
    heading: Heading
    letter: _Number  # rises with every letter, where a heading's serial stays while nothing is new
    asks: bool  # for an acknowledgement
    lost: _Number  # a letter of the recipient's that lacked a part, or the letter before it
    place: _Number = 0
    ends_piece: bool = False
    is_last: bool = False
    data: bytes = b""


encode_part = msgspec.msgpack.Encoder().encode
_MALFORMED = (ValueError, msgspec.DecodeError, RecursionError, zlib.error)


def decode_part(data: bytes) -> Part | None:
    try:
        return msgspec.msgpack.decode(data, type=Part)
    except _MALFORMED:
        return None


def pack(piece: Piece) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(piece))


def unpack(data: bytes) -> Piece | None:
    try:
        return msgspec.msgpack.decode(zlib.decompressobj().decompress(data, MAX_PIECE_BYTES), type=Piece)
    except _MALFORMED:
        return None
