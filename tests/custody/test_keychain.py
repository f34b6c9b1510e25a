"""Custody against a real Secret Service. Each step is a new process, as each start of a node is."""

import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from buzznode.custody.unlock import open_vault

STEP = """
import sys, pathlib, trio
from buzznode.custody import unlock
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError

async def main(action, folder, deadline):
    unlock.KEYCHAIN_DEADLINE_SECONDS = float(deadline)
    header, key, backup = (pathlib.Path(folder, name) for name in ("header", "key", "backup"))
    if action == "create":
        vault = await unlock.create_vault(None)
        header.write_bytes(vault.header)
        key.write_bytes(vault.wrap(Signer()))
    else:
        vault = await unlock.open_vault(header.read_bytes(), None)
    if action == "back up":
        backup.write_bytes(vault.header_for("backup words"))
    print(vault.protection, vault.unwrap(key.read_bytes()).pubkey)

try:
    trio.run(main, *sys.argv[1:])
except BuzzError as error:
    print(f"{type(error).__name__}: {error}")
"""


@pytest.fixture
def step(keychain, tmp_path):
    def run(action, folder=tmp_path, deadline=60, **env):
        command = [sys.executable, "-c", STEP, action, folder, str(deadline)]
        return subprocess.check_output(command, env=keychain.env | env, text=True, timeout=120).strip()

    return run


def test_each_home_has_one_secret_of_its_own(keychain, step, tmp_path):
    (other := tmp_path / "other").mkdir()
    first, second = step("create"), step("create", other)
    assert first.startswith("keychain ") and second.startswith("keychain ") and first != second
    keychain.start()
    assert (step("open"), step("open", other)) == (first, second)
    secrets = keychain.secrets().values()
    assert len(secrets) == 2
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert not any(secret.encode() in stored or bytes.fromhex(secret) in stored for secret in secrets)


def test_a_locked_keychain_never_yields_a_new_identity(keychain, step):
    identity, secrets = step("create"), keychain.secrets()
    keychain.lock()
    assert step("open").startswith("KeychainUnavailable: The system keychain is locked")
    assert step("create").startswith("KeychainUnavailable: The system keychain is locked")
    keychain.start()
    assert (step("open"), keychain.secrets()) == (identity, secrets)


def test_a_silent_keychain_is_given_up_on_and_the_process_still_exits(keychain, step):
    step("create")
    keychain.daemon.send_signal(signal.SIGSTOP)
    assert step("open", deadline=0.5).startswith("KeychainUnavailable: The system keychain did not answer")


async def test_a_lost_secret_is_reported_and_a_backup_still_opens(keychain, step, tmp_path):
    step("create")
    identity = step("back up")
    keychain.clear()
    assert step("open").startswith("KeychainUnavailable: The secret that protects your keys is gone")
    assert keychain.secrets() == {}
    vault = await open_vault((tmp_path / "backup").read_bytes(), "backup words")
    assert identity == f"keychain {vault.unwrap((tmp_path / 'key').read_bytes()).pubkey}"


def test_without_a_keychain_only_a_new_vault_asks_for_a_passphrase(keychain, step):
    step("create")
    keychain.stop()
    assert re.match("KeychainUnavailable: .* cannot be reached", step("open"))
    assert step("create").startswith("PassphraseNeeded")
    assert step("create", DBUS_SESSION_BUS_ADDRESS="unix:path=/nonexistent").startswith("PassphraseNeeded")


def test_a_keychain_that_was_never_set_up_counts_as_none(keychain, step):
    keychain.stop()
    shutil.rmtree(Path(keychain.env["HOME"], ".local"))
    keychain.start(unlocked=False)
    assert step("create").startswith("PassphraseNeeded")


def test_a_null_backend_in_the_users_settings_is_ignored(keychain, step):
    assert step("create", PYTHON_KEYRING_BACKEND="keyring.backends.null.Keyring").startswith("keychain ")
    assert len(keychain.secrets()) == 1
