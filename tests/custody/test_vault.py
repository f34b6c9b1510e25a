import copy
import pickle
import subprocess
import sys

import pytest

from buzznode.custody import keychain
from buzznode.custody.signer import Signer, secret_of
from buzznode.custody.unlock import (
    KeychainUnavailable,
    PassphraseNeeded,
    WrongPassphrase,
    create_vault,
    open_vault,
)
from buzznode.custody.vault import Vault
from buzznode.errors import BuzzError


@pytest.fixture(autouse=True)
def entries(monkeypatch):
    """Stands in for the keychain, so that these tests never touch the user's own."""
    entries = {}
    monkeypatch.setattr(keychain, "write", entries.__setitem__)
    monkeypatch.setattr(keychain, "read", entries.get)
    return entries


async def test_a_passphrase_opens_the_vault_however_its_letters_are_composed(entries):
    vault, signer = await create_vault("caf\u00e9 \ufb01sh"), Signer()
    again = await open_vault(vault.header, "cafe\u0301 fish")
    assert again.unwrap(vault.wrap(signer)).pubkey == signer.pubkey
    assert again.unseal(vault.seal("sk-ünï")) == "sk-ünï"
    assert (vault.protection, again.protection, again.header) == ("passphrase", "passphrase", vault.header)
    assert not entries
    with pytest.raises(WrongPassphrase):
        await open_vault(vault.header, "cafe fish")
    with pytest.raises(PassphraseNeeded):
        await open_vault(vault.header, None)


async def test_an_empty_passphrase_is_refused():
    with pytest.raises(BuzzError, match="empty"):
        await create_vault("")
    with pytest.raises(BuzzError, match="empty"):
        Vault.in_memory().header_for("")


async def test_a_keychain_vault_refuses_a_passphrase_and_a_changed_secret(entries):
    vault = await create_vault(None)
    with pytest.raises(BuzzError, match="Unset BUZZNODE_PASSPHRASE"):
        await open_vault(vault.header, "words")
    [entry] = entries
    for changed in ("00" * 32, "not hex"):
        entries[entry] = changed
        with pytest.raises(KeychainUnavailable, match=entry):
            await open_vault(vault.header, None)


async def test_a_start_reads_the_keychain_once(entries, monkeypatch):
    vault = await create_vault(None)
    blobs = [vault.wrap(Signer()) for _ in range(3)]
    monkeypatch.setattr(keychain, "read", entries.pop)
    again = await open_vault(vault.header, None)
    assert len({again.unwrap(blob).pubkey for blob in blobs}) == 3


@pytest.mark.parametrize(
    "header",
    [b"", b"\xff", b"{}", b'{"protection":"tpm"}', b'{"protection":"passphrase","encrypted_secret":"AA=="}'],
)
async def test_a_damaged_header_is_not_taken_for_a_wrong_passphrase(header):
    with pytest.raises(BuzzError, match="damaged"):
        await open_vault(header, "words")


async def test_a_memory_vault_cannot_be_opened_again():
    with pytest.raises(BuzzError, match="never stored"):
        await open_vault(Vault.in_memory().header, None)


def test_blobs_hide_their_secret_and_open_only_as_they_were_made():
    vault, signer = Vault.in_memory(), Signer()
    blob = vault.wrap(signer)
    assert secret_of(signer) not in blob and blob != vault.wrap(signer)
    for read, data in (
        (vault.unseal, blob),
        (vault.unwrap, vault.seal("x" * 32)),
        (vault.unwrap, blob[:-1]),
        (vault.unwrap, b""),
        (Vault.in_memory().unwrap, blob),
    ):
        with pytest.raises(BuzzError, match="damaged"):
            read(data)


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.copy, copy.deepcopy])
@pytest.mark.parametrize("make", [Signer, Vault.in_memory])
def test_secrets_cannot_be_pickled_or_copied(make, duplicate):
    with pytest.raises(TypeError, match="cannot be pickled or copied"):
        duplicate(make())


def test_heavy_libraries_wait_until_they_are_needed():
    code = "import sys, buzznode.custody.keyfile; print({'keyring', 'cryptography'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
