"""One secret that wraps all the others, so that the node stores only ciphertext."""

import os
from typing import Literal, NoReturn, Self

import msgspec

from buzznode.custody.signer import Signer, secret_of
from buzznode.errors import BuzzError
from buzznode.nostr import nip49

SECRET_BYTES = 32
_NONCE_BYTES = 12
# Authenticated with each blob, so that `unseal` can never be made to return an identity key.
_IDENTITY, _TEXT = b"buzznode identity", b"buzznode text"


class KeychainHeader(msgspec.Struct, tag="keychain", tag_field="protection"):
    entry: str  # each vault has its own, so that two homes never overwrite each other's
    secret_sha256: bytes


class PassphraseHeader(msgspec.Struct, tag="passphrase", tag_field="protection"):
    encrypted_secret: bytes


class MemoryHeader(msgspec.Struct, tag="memory", tag_field="protection"):
    pass


Header = KeychainHeader | PassphraseHeader | MemoryHeader


def passphrase_header(secret: bytes, passphrase: str) -> bytes:
    return msgspec.json.encode(PassphraseHeader(nip49.encrypt(secret, passphrase)))


class Vault:
    """An open vault, from `unlock`. Its `header` holds no secret, and is what opens it again."""

    def __init__(
        self, secret: bytes, header: bytes, protection: Literal["keychain", "passphrase", "memory"]
    ) -> None:
        from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

        self._secret = secret
        self._cipher = ChaCha20Poly1305(secret)
        self.header = header
        self.protection = protection

    @classmethod
    def in_memory(cls) -> Self:
        """A vault whose secret is stored nowhere: what it wraps is lost with the process."""
        return cls(os.urandom(SECRET_BYTES), msgspec.json.encode(MemoryHeader()), "memory")

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Vault cannot be pickled or copied")

    def header_for(self, passphrase: str) -> bytes:
        """A header that opens this same vault by passphrase, on any machine. Blocks for about 0.15 s."""
        return passphrase_header(self._secret, passphrase)

    def wrap(self, signer: Signer) -> bytes:
        return self._encrypt(secret_of(signer), _IDENTITY)

    def unwrap(self, blob: bytes) -> Signer:
        return Signer(self._decrypt(blob, _IDENTITY))

    def seal(self, text: str) -> bytes:
        """Encrypt a secret that is not an identity, such as an API key."""
        return self._encrypt(text.encode(errors="surrogatepass"), _TEXT)

    def unseal(self, blob: bytes) -> str:
        return self._decrypt(blob, _TEXT).decode(errors="surrogatepass")

    def _encrypt(self, plain: bytes, purpose: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, plain, purpose)

    def _decrypt(self, blob: bytes, purpose: bytes) -> bytes:
        from cryptography.exceptions import InvalidTag

        try:
            return self._cipher.decrypt(blob[:_NONCE_BYTES], blob[_NONCE_BYTES:], purpose)
        except (InvalidTag, ValueError):
            raise BuzzError(
                "A stored key is damaged, or belongs to another home folder. Restore this one from a backup."
            ) from None
