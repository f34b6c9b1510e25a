"""Making a vault and opening it again, by keychain or by passphrase. Asking the user is for the caller."""

import os
from collections.abc import Callable
from hashlib import sha256
from typing import TypeVar

import msgspec
import trio

from buzznode.custody import keychain
from buzznode.custody.vault import (
    SECRET_BYTES,
    Header,
    KeychainHeader,
    PassphraseHeader,
    Vault,
    passphrase_header,
)
from buzznode.errors import BuzzError
from buzznode.nostr import nip49

KEYCHAIN_DEADLINE_SECONDS = 60  # long enough to type a password into the system's dialog

T = TypeVar("T")


class PassphraseNeeded(BuzzError):
    """Trying again with a passphrase can succeed."""


class WrongPassphrase(BuzzError):
    """Trying again with another passphrase can succeed."""


class KeychainUnavailable(BuzzError):
    """The keychain is locked, silent, out of reach or without the secret."""


async def create_vault(passphrase: str | None) -> Vault:
    """A new vault: under the passphrase if there is one, else under a new secret in the keychain."""
    secret = os.urandom(SECRET_BYTES)
    if passphrase is not None:
        return Vault(
            secret, await trio.to_thread.run_sync(passphrase_header, secret, passphrase), "passphrase"
        )
    entry = f"vault-{os.urandom(8).hex()}"
    try:
        await _ask_keychain(lambda: keychain.write(entry, secret.hex()))
    except keychain.NoKeychain:
        raise PassphraseNeeded(
            "There is no keychain here to protect your keys, so they need a passphrase. "
            "Run this in a terminal to choose one, or set BUZZNODE_PASSPHRASE."
        ) from None
    return Vault(secret, msgspec.json.encode(KeychainHeader(entry, sha256(secret).digest())), "keychain")


async def open_vault(header: bytes, passphrase: str | None) -> Vault:
    """The vault that `header` came from. Writes nothing, whatever goes wrong."""
    try:
        fields: Header = msgspec.json.decode(header, type=Header)
    except ValueError:
        raise BuzzError(
            "The record of how your keys are protected is damaged, or is from a newer buzznode. "
            "Upgrade buzznode, or restore the home folder from a backup."
        ) from None
    if isinstance(fields, PassphraseHeader):
        return Vault(await _secret_by_passphrase(fields, passphrase), header, "passphrase")
    if not isinstance(fields, KeychainHeader):
        raise BuzzError("This home folder was temporary, and its keys were never stored. Use another.")
    if passphrase is not None:
        raise BuzzError(
            "Your keys are protected by the system keychain, not by a passphrase. "
            "Unset BUZZNODE_PASSPHRASE and try again."
        )
    return Vault(await _secret_by_keychain(fields), header, "keychain")


async def _secret_by_passphrase(header: PassphraseHeader, passphrase: str | None) -> bytes:
    if passphrase is None:
        raise PassphraseNeeded(
            "Your keys are protected by a passphrase. Run this in a terminal to type it, "
            "or set BUZZNODE_PASSPHRASE."
        )
    secret = await trio.to_thread.run_sync(nip49.decrypt, header.encrypted_secret, passphrase)
    if secret is None:
        raise WrongPassphrase("That is not the passphrase that protects your keys.")
    return secret


async def _secret_by_keychain(header: KeychainHeader) -> bytes:
    try:
        stored = await _ask_keychain(lambda: keychain.read(header.entry))
    except keychain.NoKeychain:
        raise KeychainUnavailable(
            "Your keys are protected by the system keychain, which cannot be reached from here. "
            "Start buzznode from your desktop session."
        ) from None
    try:
        secret = bytes.fromhex(stored or "")
    except ValueError:
        secret = b""
    if sha256(secret).digest() != header.secret_sha256:
        raise KeychainUnavailable(
            f"The secret that protects your keys is gone from the system keychain, or was changed "
            f"(service {keychain.SERVICE}, account {header.entry}). "
            "Restore that entry, or restore the home folder from a backup."
        )
    return secret


async def _ask_keychain(request: Callable[[], T]) -> T:
    with trio.move_on_after(KEYCHAIN_DEADLINE_SECONDS):
        try:
            return await trio.to_thread.run_sync(request, abandon_on_cancel=True)
        except keychain.NoKeychain:
            raise
        except Exception as error:  # each platform's library lets its own errors through
            raise KeychainUnavailable(
                f"The system keychain is locked or refused access ({error}). Unlock it and try again."
            ) from None
    raise KeychainUnavailable(
        f"The system keychain did not answer within {KEYCHAIN_DEADLINE_SECONDS} s. "
        "Look for its dialog, unlock it and try again."
    )
