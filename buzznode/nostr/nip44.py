"""Text that only two keys can read (NIP-44, version 2)."""

import hmac
import os
from base64 import b64decode, b64encode

from coincurve import PublicKey

from buzznode.errors import BuzzError

MAX_PLAINTEXT_BYTES = 65535
_VERSION = b"\x02"
_PAYLOAD_LENGTHS = range(132, 87473)
_DECODED_LENGTHS = range(99, 65604)


def conversation_key(secret: bytes, peer: str) -> bytes:
    """The key that two identities share: each gets the same from its own secret and the other's pubkey."""
    try:
        shared_x = PublicKey(b"\x02" + bytes.fromhex(peer)).multiply(secret).format()[1:]
    except ValueError:
        raise BuzzError("Cannot encrypt or decrypt: the other side's public key is not valid.") from None
    return hmac.digest(b"nip44-v2", shared_x, "sha256")


def message_keys(key: bytes, nonce: bytes) -> tuple[bytes, bytes, bytes]:
    """One message's cipher key, cipher nonce and MAC key."""
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

    keys = HKDFExpand(SHA256(), 76, nonce).derive(key)
    return keys[:32], keys[32:44], keys[44:]


def chacha20(key: bytes, counter_and_nonce: bytes, data: bytes) -> bytes:
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

    return Cipher(algorithms.ChaCha20(key, counter_and_nonce), None).encryptor().update(data)


def padded_length(length: int) -> int:
    step = max(32, (1 << (length - 1).bit_length()) // 8)
    return length + -length % step


def encrypt(key: bytes, text: str, nonce: bytes | None = None) -> str:
    """Pass `nonce` only to reproduce a known payload: one used twice gives both texts away."""
    try:
        plain = text.encode()
    except UnicodeEncodeError:
        raise BuzzError("Cannot encrypt text that is not valid Unicode.") from None
    if not 1 <= len(plain) <= MAX_PLAINTEXT_BYTES:
        raise BuzzError(f"Encrypted text must be 1 to {MAX_PLAINTEXT_BYTES:,} bytes, not {len(plain):,}.")
    nonce = nonce or os.urandom(32)
    cipher_key, cipher_nonce, mac_key = message_keys(key, nonce)
    padded = len(plain).to_bytes(2) + plain.ljust(padded_length(len(plain)), b"\0")
    body = nonce + chacha20(cipher_key, bytes(4) + cipher_nonce, padded)
    return b64encode(_VERSION + body + hmac.digest(mac_key, body, "sha256")).decode()


def _unpack(payload: str) -> bytes | None:
    try:
        data = b64decode(payload, validate=True) if len(payload) in _PAYLOAD_LENGTHS else b""
    except ValueError:
        return None
    return data[1:] if len(data) in _DECODED_LENGTHS and data.startswith(_VERSION) else None


def decrypt(key: bytes, payload: str) -> str:
    data = _unpack(payload)
    if data is None:
        raise BuzzError("Cannot decrypt: this is not a NIP-44 version 2 payload.")
    body, mac = data[:-32], data[-32:]
    cipher_key, cipher_nonce, mac_key = message_keys(key, body[:32])
    if not hmac.compare_digest(mac, hmac.digest(mac_key, body, "sha256")):
        raise BuzzError("Cannot decrypt: the payload was altered, or is meant for another key.")
    padded = chacha20(cipher_key, bytes(4) + cipher_nonce, body[32:])
    length = int.from_bytes(padded[:2])
    if len(padded) != 2 + padded_length(length):
        raise BuzzError("Cannot decrypt: the payload's padding is wrong.")
    try:
        return padded[2 : 2 + length].decode()
    except UnicodeDecodeError:
        raise BuzzError("Cannot decrypt: the payload does not hold UTF-8 text.") from None
