"""A real Secret Service (gnome-keyring) on a private session bus, with a scratch HOME.

Import the `keychain` fixture into a conftest.py, and give `keychain.env` to the processes under test.
"""

import os
import shutil
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import pytest

_PATIENCE_SECONDS = 60
# Starts no services on demand: no second daemon, and no dialog on a developer's screen.
_BUS_CONFIG = """<busconfig>
  <type>session</type>
  <listen>unix:tmpdir=/tmp</listen>
  <policy context="default">
    <allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/>
  </policy>
</busconfig>"""


class Keychain:
    def __init__(self, env):
        self.env = env
        self.daemon = None

    def start(self, *, unlocked=True):
        """Start the daemon, or restart it. Unless unlocked once, it has no default collection."""
        self.stop()
        command = ["gnome-keyring-daemon", "--foreground", "--components=secrets"]
        self.daemon = subprocess.Popen(
            [*command, "--unlock"] if unlocked else command,
            env=self.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        with self.daemon.stdin as password:
            password.write(b"login password" if unlocked else b"")
        self._wait_until(lambda: self._on_bus() and (not unlocked or self._unlocked()))

    def stop(self):
        """Leave the bus without a Secret Service."""
        if self.daemon:
            self.daemon.kill()
            self.daemon.wait()
            self.daemon = None
            self._wait_until(lambda: not self._on_bus())

    def lock(self):
        with self._collection() as collection:
            collection.lock()

    def secrets(self):
        """Every stored secret, by account name."""
        with self._collection() as collection:
            items = collection.get_all_items()
            return {item.get_attributes()["username"]: item.get_secret().decode() for item in items}

    def clear(self):
        with self._collection() as collection:
            for item in collection.get_all_items():
                item.delete()

    def _connect(self):
        from jeepney.io.blocking import open_dbus_connection

        return closing(open_dbus_connection(self.env["DBUS_SESSION_BUS_ADDRESS"]))

    @contextmanager
    def _collection(self):
        from secretstorage import Collection

        with self._connect() as connection:
            yield Collection(connection)

    def _on_bus(self):
        from secretstorage import check_service_availability

        with self._connect() as connection:
            return check_service_availability(connection)

    def _unlocked(self):
        from secretstorage import ItemNotFoundException

        try:
            with self._collection() as collection:
                return not collection.is_locked()
        except ItemNotFoundException:
            return False

    @staticmethod
    def _wait_until(condition):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            assert time.monotonic() < deadline, "gnome-keyring did not start or stop"
            time.sleep(0.02)


@pytest.fixture
def keychain(tmp_path_factory):
    """A running, unlocked and empty keychain."""
    if sys.platform != "linux" or not all(map(shutil.which, ("gnome-keyring-daemon", "dbus-run-session"))):
        pytest.skip("needs Linux with gnome-keyring and dbus installed")
    home = tmp_path_factory.mktemp("keychain")
    (home / "bus.conf").write_text(_BUS_CONFIG)
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "XDG_RUNTIME_DIR": str(home)}
    # The bus lasts until `cat` sees its input close.
    session = ["sh", "-c", 'echo "$DBUS_SESSION_BUS_ADDRESS"; exec cat']
    with subprocess.Popen(
        ["dbus-run-session", f"--config-file={home / 'bus.conf'}", "--", *session],
        env=env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as bus:
        keychain = Keychain(env | {"DBUS_SESSION_BUS_ADDRESS": bus.stdout.readline().strip()})
        try:
            keychain.start()
            yield keychain
        finally:
            keychain.stop()
