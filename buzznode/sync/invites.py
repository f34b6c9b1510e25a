"""Invite links. A link grants nothing: its reader must be on the roster too."""

import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Literal

import msgspec

from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, encode, is_hex32, verify

PREFIX = "buzznode://invite/"
_MAX_BYTES = 16 << 10


class Invite(msgspec.Struct):
    kind: Literal["node", "mailbox"]
    url: str
    member: str  # who wrote it
    founding: Event
    pin: str = ""

    @property
    def link(self) -> str:
        return PREFIX + urlsafe_b64encode(zlib.compress(encode(self), 9)).decode().rstrip("=")


def read_invite(text: str) -> Invite | None:
    """`None` for text that is no invite link at all. Mail and chat may have wrapped or bracketed it."""
    link = "".join(text.split()).strip("<>\"'`")
    if not link.startswith("buzznode:"):
        return None
    try:
        inflater = zlib.decompressobj()
        data = inflater.decompress(urlsafe_b64decode(link.removeprefix(PREFIX) + "=="), _MAX_BYTES)
        invite = msgspec.json.decode(data, type=Invite)
        verify(invite.founding)
        is_whole = inflater.eof and is_hex32(invite.member) and (not invite.pin or is_hex32(invite.pin))
        if is_whole and invite.founding.kind == kinds.FOUNDING:
            return invite
    except (ValueError, zlib.error, msgspec.DecodeError, RecursionError, BuzzError):
        pass
    raise BuzzError("this invite link is damaged or cut short; copy all of it, or ask for another")
