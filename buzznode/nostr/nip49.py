"""A 32-byte secret under a passphrase (NIP-49): the bytes inside an `ncryptsec`."""

import os
import struct
import unicodedata
from typing import TYPE_CHECKING

from buzznode.errors import BuzzError
from buzznode.nostr.nip44 import chacha20

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

COST = 16  # log2 of scrypt's rounds: 64 MiB and about 0.15 s
MAX_COST = 20  # 1 GiB
_VERSION = 2
_HANDLING_UNKNOWN = b"\x02"  # whether the key was ever left in the open is not tracked
_LAYOUT = struct.Struct("BB16s24sc48s")  # version, cost, salt, nonce, handling, ciphertext


def _hchacha20(key: bytes, nonce: bytes) -> bytes:
    """XChaCha20's subkey: a ChaCha20 block's first and last rows, less the input that was added to them."""
    block = chacha20(key, nonce, bytes(64))
    rows = struct.unpack("<8I", block[:16] + block[48:])
    added = struct.unpack("<8I", b"expand 32-byte k" + nonce)
    return struct.pack("<8I", *((a - b) % 2**32 for a, b in zip(rows, added, strict=True)))


def _cipher(passphrase: str, cost: int, salt: bytes, nonce: bytes) -> tuple["ChaCha20Poly1305", bytes]:
    """XChaCha20-Poly1305 under the stretched passphrase, as the plain cipher and its short nonce."""
    from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
    from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

    normal = unicodedata.normalize("NFKC", passphrase).encode(errors="surrogatepass")
    key = Scrypt(salt, 32, n=2**cost, r=8, p=1).derive(normal)
    return ChaCha20Poly1305(_hchacha20(key, nonce[:16])), bytes(4) + nonce[16:]


def encrypt(secret: bytes, passphrase: str) -> bytes:
    if not passphrase:
        raise BuzzError("The passphrase is empty. Choose one of a few words.")
    salt, nonce = os.urandom(16), os.urandom(24)
    cipher, short_nonce = _cipher(passphrase, COST, salt, nonce)
    ciphertext = cipher.encrypt(short_nonce, secret, _HANDLING_UNKNOWN)
    return _LAYOUT.pack(_VERSION, COST, salt, nonce, _HANDLING_UNKNOWN, ciphertext)


def decrypt(data: bytes, passphrase: str) -> bytes | None:
    """The secret, or `None` if the passphrase is wrong."""
    from cryptography.exceptions import InvalidTag

    if len(data) != _LAYOUT.size or data[0] != _VERSION or data[1] == 0:
        raise BuzzError("The encrypted key is damaged, or is not in NIP-49's version 2 format.")
    _, cost, salt, nonce, handling, ciphertext = _LAYOUT.unpack(data)
    if cost > MAX_COST:
        raise BuzzError(
            f"The encrypted key needs over 1 GiB of memory to open (scrypt cost {cost}). "
            f"Export it again with a cost of {MAX_COST} or less."
        )
    cipher, short_nonce = _cipher(passphrase, cost, salt, nonce)
    try:
        return cipher.decrypt(short_nonce, ciphertext, handling)
    except InvalidTag:
        return None
