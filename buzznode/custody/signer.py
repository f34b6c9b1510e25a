"""A secret key, behind the few things that it may be asked to do."""

import time
from hashlib import sha256
from typing import NoReturn

from coincurve import PrivateKey

from buzznode.nostr import engram, nip44
from buzznode.nostr.attestation import attestation_digest
from buzznode.nostr.event import Event, Tag, serialize


class Signer:
    """Signs for one identity. Nothing outside this package reads its secret."""

    def __init__(self, secret: bytes | None = None) -> None:
        """With no secret, a new identity that lasts as long as this object."""
        self._key = PrivateKey(secret)
        self.pubkey: str = self._key.public_key_xonly.format().hex()

    def __repr__(self) -> str:
        return f"Signer({self.pubkey})"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Signer cannot be pickled or copied")

    def sign(self, kind: int, tags: list[Tag], content: str = "", created_at: int | None = None) -> Event:
        created_at = int(time.time()) if created_at is None else created_at
        digest = sha256(serialize(self.pubkey, created_at, kind, tags, content)).digest()
        sig = self._key.sign_schnorr(digest).hex()
        return Event(digest.hex(), self.pubkey, created_at, kind, tags, content, sig)

    def attest(self, agent: str, conditions: str = "") -> Tag:
        """The NIP-OA tag by which this identity vouches for an agent."""
        sig = self._key.sign_schnorr(attestation_digest(agent, conditions)).hex()
        return ["auth", self.pubkey, conditions, sig]

    def encrypt(self, peer: str, text: str) -> str:
        """NIP-44 text that only this identity and `peer` can read."""
        return nip44.encrypt(self._shared_with(peer), text)

    def decrypt(self, peer: str, payload: str) -> str:
        return nip44.decrypt(self._shared_with(peer), payload)

    def engram_address(self, peer: str, slug: str) -> str:
        """The `d` tag of a memory entry. An agent and its owner each name the other as `peer`."""
        return engram.address(self._shared_with(peer), slug)

    def _shared_with(self, peer: str) -> bytes:
        return nip44.conversation_key(self._key.secret, peer)


def secret_of(signer: Signer) -> bytes:
    """For this package alone, which encrypts it at once."""
    return signer._key.secret
