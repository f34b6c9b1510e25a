"""The operating system's keychain. Every call can block for as long as a dialog stays open."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

SERVICE = "buzznode"


class NoKeychain(Exception):
    """There is none here, or none that has been set up."""


def _backend() -> "KeyringBackend":
    # Named here, not discovered: a frozen binary has no entry points to search, and discovery
    # would accept a plain-text or null backend from the user's keyring configuration.
    if sys.platform == "darwin":
        from keyring.backends.macOS import Keyring
    elif sys.platform == "win32":
        from keyring.backends.Windows import WinVaultKeyring as Keyring
    else:
        from keyring.backends.SecretService import Keyring

    if not Keyring.viable:
        raise NoKeychain
    return Keyring()  # type: ignore[no-untyped-call]


def read(entry: str) -> str | None:
    return _backend().get_password(SERVICE, entry)


def write(entry: str, secret: str) -> None:
    """Store a secret and read it back, since keys are about to depend on it."""
    from keyring.errors import InitError, PasswordSetError

    backend = _backend()
    try:
        backend.set_password(SERVICE, entry, secret)
    except InitError:
        raise NoKeychain from None
    if backend.get_password(SERVICE, entry) != secret:
        raise PasswordSetError("it did not keep the secret")
