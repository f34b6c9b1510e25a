"""Keys and ids as people pass them around (NIP-19, NIP-21): hex, or bech32 with a telling prefix."""

from collections.abc import Iterable

from buzznode.nostr.event import is_hex32

_ALPHABET = "qpzry9x8gf2tvdw0s3jn54khce6mua7l"
_GENERATOR = (0x3B6A57B2, 0x26508E6D, 0x1EA119FA, 0x3D4233DD, 0x2A1462B3)
_CHECKSUM_DIGITS = 6
_MAX_LENGTH = 5000  # NIP-19 lifts bech32's own limit of 90


def _checksum(prefix: str, digits: list[int]) -> int:
    state = 1
    for digit in (*(ord(c) >> 5 for c in prefix), 0, *(ord(c) & 31 for c in prefix), *digits):
        top, state = state >> 25, (state & 0x1FFFFFF) << 5 ^ digit
        for bit, term in enumerate(_GENERATOR):
            if top >> bit & 1:
                state ^= term
    return state ^ 1


def _split(number: int, count: int) -> list[int]:
    return [number >> 5 * place & 31 for place in reversed(range(count))]


def _join(digits: Iterable[int]) -> int:
    number = 0
    for digit in digits:
        number = number << 5 | digit
    return number


def encode(prefix: str, data: bytes) -> str:
    padding = -len(data) * 8 % 5
    digits = _split(int.from_bytes(data) << padding, (len(data) * 8 + padding) // 5)
    digits += _split(_checksum(prefix, digits + [0] * _CHECKSUM_DIGITS), _CHECKSUM_DIGITS)
    return prefix + "1" + "".join(_ALPHABET[digit] for digit in digits)


def decode(prefix: str, text: str) -> bytes | None:
    """The data in lowercase bech32 text, or `None` if it is damaged or has another prefix."""
    head, _, tail = text.rpartition("1")
    if head != prefix or not _CHECKSUM_DIGITS <= len(tail) <= _MAX_LENGTH or tail.strip(_ALPHABET):
        return None
    digits = [_ALPHABET.index(char) for char in tail]
    if _checksum(prefix, digits):
        return None
    size, padding = divmod((len(digits) - _CHECKSUM_DIGITS) * 5, 8)
    number, spare = divmod(_join(digits[:-_CHECKSUM_DIGITS]), 1 << padding)
    return None if padding > 4 or spare else number.to_bytes(size)


def bare(text: str) -> str:
    """Pasted text in lowercase, without the space around it or a `nostr:` in front."""
    return text.strip().lower().removeprefix("nostr:")


def _subject(records: bytes) -> bytes | None:
    """The value of type 0 in a list of type-length-value records."""
    while len(records) >= 2:
        end = 2 + records[1]
        if records[0] == 0:
            return records[2:end] if end <= len(records) else None
        records = records[end:]
    return None


def _parse(text: str, plain_prefix: str, hinted_prefix: str) -> str | None:
    text = bare(text)
    if is_hex32(text):
        return text
    data = decode(plain_prefix, text) or _subject(decode(hinted_prefix, text) or b"")
    return data.hex() if data and len(data) == 32 else None


def npub(pubkey: str) -> str:
    return encode("npub", bytes.fromhex(pubkey))


def parse_pubkey(text: str) -> str | None:
    """Lowercase hex, from hex, an npub or an nprofile."""
    return _parse(text, "npub", "nprofile")


def parse_event_id(text: str) -> str | None:
    """Lowercase hex, from hex, a note or an nevent."""
    return _parse(text, "note", "nevent")
