"""The home folder: where things live in it, and the lock that gives it to one process."""

import errno
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from buzznode.errors import BuzzError, naming_disk_faults

DEFAULT_PORT = 2899


class HomeInUse(BuzzError):
    pass


class Address(NamedTuple):
    """How a command reaches the running node."""

    port: int
    token: str


class Home:
    def __init__(self, path: Path | None = None) -> None:
        if path is None:
            from platformdirs import user_data_path

            path = user_data_path("buzznode", appauthor=False)
        self.path = path.expanduser().absolute()
        self.database = self.path / "node.db"
        self.communities = self.path / "communities"
        self.workspaces = self.path / "workspaces"
        self.sessions = self.path / "sessions"
        self.packs = self.path / "packs"
        self.log = self.path / "node.log"
        self._lock = self.path / "lock"
        self._holder = self.path / "pid"
        self._address = self.path / "address.json"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder if need be and hold it. The OS lets go when the process ends, however it ends."""
        try:
            with naming_disk_faults(self.path):
                self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
                self.path.chmod(0o700)
                self._check_rights()
                lock = self._lock.open("wb")
        except OSError as error:
            raise self._unusable(error) from None
        with lock, naming_disk_faults(self.path):
            if not _try_lock(lock.fileno()):
                holder = self._holder.read_text() if self._holder.exists() else "unknown"
                raise HomeInUse(
                    f"another buzznode (process {holder}) is using {self.path}:"
                    " stop it, or choose another folder with --home"
                )
            self._holder.write_text(str(os.getpid()))
            self._address.unlink(missing_ok=True)  # left by a node that was killed
            try:
                yield
            finally:
                self._address.unlink(missing_ok=True)

    def announce(self, address: Address) -> None:
        draft = self._address.with_suffix(".new")
        draft.touch(mode=0o600)
        draft.write_text(json.dumps(address._asdict()))
        draft.replace(self._address)

    def address(self) -> Address | None:
        """Where the node that holds this home serves, if one does."""
        try:
            address = Address(**json.loads(self._address.read_bytes()))
            with self._lock.open("rb") as lock:
                # After a kill, another program may have the port. It must not be sent the token.
                return None if _try_lock(lock.fileno()) else address
        except (FileNotFoundError, NotADirectoryError, ValueError):  # a power cut may leave the file empty
            return None
        except OSError as error:
            raise self._unusable(error) from None

    def _check_rights(self) -> None:
        for path in (self._holder, self.communities):
            if path.exists() and not os.access(path, os.R_OK | os.W_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))

    def _unusable(self, error: OSError) -> BuzzError:
        return BuzzError(
            f"cannot use {self.path} as the home folder ({error.filename or self.path}: {error.strerror})."
            " Make it, and all in it, yours and writable, or choose another with --home"
        )


def _try_lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
