"""An identity's way in and out: a file with one key in it."""

import re
from pathlib import Path

from buzznode.custody.signer import Signer, secret_of
from buzznode.custody.unlock import PassphraseNeeded, WrongPassphrase
from buzznode.errors import BuzzError
from buzznode.nostr import nip19, nip49
from buzznode.nostr.event import is_hex32

MAX_FILE_BYTES = 4096
_SPACING = re.compile(r"[\s\u200b\ufeff]")  # a long key gets wrapped, and a pasted one picks up strays
_QUOTES = "\"'`‘’“”"
_LOOKS_SECRET = re.compile(r"nsec1\w{20}|ncryptsec1\w{20}|[0-9a-f]{60}", re.IGNORECASE)


def read_key_file(path: Path, passphrase: str | None) -> Signer:
    """The identity in a file of hex, an nsec or an ncryptsec. No error quotes the file's content."""
    # People pass the key itself where its file belongs.
    name = "The key file" if _LOOKS_SECRET.search(str(path)) else str(path)
    secret = _secret_in(_read_text(path, name), passphrase, name)
    try:
        if len(secret) == 32:
            return Signer(secret)
    except ValueError:
        pass
    raise BuzzError(f"{name} holds a number that is not a valid secret key. Export the key again.")


def export_key(signer: Signer, passphrase: str) -> str:
    """An ncryptsec, which other Nostr apps read too. Blocks for about 0.15 s."""
    return nip19.encode("ncryptsec", nip49.encrypt(secret_of(signer), passphrase))


def _read_text(path: Path, name: str) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise BuzzError(
            f"{name} cannot be read: {error.strerror}. Give the path of a file that holds the key."
        ) from None
    if len(data) > MAX_FILE_BYTES:
        raise BuzzError(f"{name} is over {MAX_FILE_BYTES} bytes. A key file holds one key and nothing else.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BuzzError(f"{name} is not UTF-8 text. Save it again as plain text in UTF-8.") from None


def _secret_in(text: str, passphrase: str | None, name: str) -> bytes:
    key = nip19.bare(_SPACING.sub("", text).strip(_QUOTES)).removeprefix("0x")
    if not key:
        raise BuzzError(f"{name} is empty. Put your secret key in it.")
    if is_hex32(key):
        return bytes.fromhex(key)
    if nip19.parse_pubkey(key):
        raise BuzzError(f"{name} holds a public key (an npub). The secret key starts with nsec or ncryptsec.")
    if secret := nip19.decode("nsec", key):
        return secret
    if encrypted := nip19.decode("ncryptsec", key):
        if passphrase is None:
            raise PassphraseNeeded(f"{name} holds an encrypted key, which needs its passphrase.")
        if secret := nip49.decrypt(encrypted, passphrase):
            return secret
        raise WrongPassphrase(f"{name} holds an encrypted key, and that is not its passphrase.")
    if key.startswith(("nsec1", "ncryptsec1")):
        raise BuzzError(
            f"{name} holds a key that is mistyped, cut short or followed by other text. Copy it again, alone."
        )
    raise BuzzError(f"{name} must hold one key and nothing else: an nsec, an ncryptsec or 64 hex digits.")
