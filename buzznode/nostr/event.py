"""Signed events (NIP-01): their shape, id and signature."""

from functools import lru_cache
from hashlib import sha256
from typing import Annotated

import msgspec
from coincurve import PublicKeyXOnly

from buzznode.errors import Refused

Tag = list[str]
Hex32 = Annotated[str, msgspec.Meta(min_length=64, max_length=64)]
MAX_TIMESTAMP = 2**53 - 1  # the last integer that a JavaScript client reads back unchanged


class Event(msgspec.Struct, frozen=True, gc=False):
    """Decoding checks the shape; `verify` checks the rest."""

    id: Hex32
    pubkey: Hex32
    created_at: Annotated[int, msgspec.Meta(ge=0, le=MAX_TIMESTAMP)]
    kind: Annotated[int, msgspec.Meta(ge=0, le=65535)]
    tags: list[Annotated[Tag, msgspec.Meta(min_length=1)]]
    content: str
    sig: Annotated[str, msgspec.Meta(min_length=128, max_length=128)]

    def tag(self, name: str) -> str | None:
        """The value of the first tag with this name that has one."""
        for tag in self.tags:
            if tag[0] == name and len(tag) > 1:
                return tag[1]
        return None

    def values(self, name: str) -> list[str]:
        """The value of every tag with this name."""
        return [tag[1] for tag in self.tags if tag[0] == name and len(tag) > 1]

    def has(self, name: str) -> bool:
        return any(tag[0] == name for tag in self.tags)


encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Event).decode


def parse_event(data: bytes | str | msgspec.Raw) -> Event:
    try:
        return _decode(data)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise Refused(f"invalid: malformed event: {error}") from None


def serialize(pubkey: str, created_at: int, kind: int, tags: list[Tag], content: str) -> bytes:
    """The bytes whose SHA-256 is the event's id."""
    return encode((0, pubkey, created_at, kind, tags, content))


def is_hex32(text: str) -> bool:
    """Whether this could be an id or a public key: 64 lowercase hex digits."""
    return len(text) == 64 and not text.strip("0123456789abcdef")


@lru_cache(maxsize=4096)
def _public_key(pubkey: str) -> PublicKeyXOnly:
    # Parsing takes a square root, about a tenth of the cost of checking a signature.
    if not is_hex32(pubkey):
        raise ValueError("not a public key")
    return PublicKeyXOnly(bytes.fromhex(pubkey))


def signature_holds(pubkey: str, message: bytes, sig: str) -> bool:
    """BIP-340, with the key and signature in lowercase hex."""
    try:
        signature = bytes.fromhex(sig)
        return signature.hex() == sig and _public_key(pubkey).verify(signature, message)
    except ValueError:
        return False


def verify(event: Event) -> None:
    """Raise `Refused` unless the id and the signature both hold."""
    digest = sha256(serialize(event.pubkey, event.created_at, event.kind, event.tags, event.content)).digest()
    if digest.hex() != event.id:
        raise Refused("invalid: event id does not match its content")
    if not signature_holds(event.pubkey, digest, event.sig):
        raise Refused("invalid: bad signature")


def is_sound(event: Event) -> bool:
    """`verify`, for those who need no reason."""
    try:
        verify(event)
    except Refused:
        return False
    return True
