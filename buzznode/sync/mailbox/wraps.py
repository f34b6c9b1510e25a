"""Gift wraps (NIP-59). The relay sees a key made for the occasion, an address, a size and a rough time."""

import secrets
import time
from base64 import b64decode, b64encode
from hashlib import sha256

import msgspec

from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, encode, parse_event, serialize, verify

KEPT_SECONDS = 30 * 86400
_SEAL, _RUMOR = 13, 47010
#: Less than NIP-59's two days, since some relays take only recent events, and all know when one arrived.
_BLUR_SECONDS = 600


class _Rumor(msgspec.Struct):
    id: str
    pubkey: str
    created_at: int
    kind: int
    tags: list[list[str]]
    content: str


def mailbox_key(community: str, member: str) -> Signer:
    """Stands in for a member in `p` tags and NIP-42, so the relay never sees their key. It opens nothing."""
    return Signer(sha256(f"buzznode mailbox {community} {member}".encode()).digest())


def wrap(sender: Signer, community: str, member: str, data: bytes) -> Event:
    now = int(time.time())
    fields = (sender.pubkey, now, _RUMOR, list[list[str]](), b64encode(data).decode())
    rumor = _Rumor(sha256(serialize(*fields)).hexdigest(), *fields)
    seal = sender.sign(_SEAL, [], sender.encrypt(member, encode(rumor).decode()))
    stranger, date = Signer(), now - secrets.randbelow(_BLUR_SECONDS)
    tags = [["p", mailbox_key(community, member).pubkey], ["expiration", str(date + KEPT_SECONDS)]]
    return stranger.sign(kinds.GIFT_WRAP, tags, stranger.encrypt(member, encode(seal).decode()), date)


def unwrap(recipient: Signer, event: Event) -> tuple[str, bytes] | None:
    """The proven sender and what they sent. Anyone can post to an address, so junk is no error."""
    try:
        seal = parse_event(recipient.decrypt(event.pubkey, event.content))
        verify(seal)
        rumor = msgspec.json.decode(recipient.decrypt(seal.pubkey, seal.content), type=_Rumor)
        if (seal.kind, rumor.kind, rumor.pubkey) == (_SEAL, _RUMOR, seal.pubkey):
            return seal.pubkey, b64decode(rumor.content)
    except (BuzzError, ValueError, msgspec.DecodeError, RecursionError):
        pass
    return None
