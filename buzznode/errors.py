"""The errors that a person or an agent is meant to read."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

DISK_FULL = "the disk is full: free some space and try again"
_DISK_FAULTS = {
    errno.ENOSPC: DISK_FULL,
    errno.EDQUOT: "your disk quota is full: free some space and try again",
    errno.EROFS: "the disk is read-only: make it writable, or use another",
}


class BuzzError(Exception):
    """Something the caller can put right. The message names the cause and is shown as it is.

    `in_terminal` ends it with advice that names a command or a flag. The browser is given `plain`.
    """

    def __init__(self, message: object, *, in_terminal: str = "") -> None:
        super().__init__(f"{message}; {in_terminal}" if in_terminal else message)
        self.plain = str(message)


class Refused(BuzzError):
    """A refusal in the relay protocol's words, such as `restricted: not a channel member`."""


class Coded(BuzzError):
    """A tool puts the code, such as `not-found`, in front for its agent. The owner never sees it."""

    def __init__(self, code: str, problem: object) -> None:
        super().__init__(problem)
        self.code = code


def cause_of(error: OSError) -> str:
    """With the way out, where there is a usual one."""
    return _DISK_FAULTS.get(error.errno or 0) or error.strerror or str(error)


@contextmanager
def naming_disk_faults(usual_place: object) -> Iterator[None]:
    """Any write to any file can meet these, so they are named once, around whole commands and operations."""
    try:
        yield
    except OSError as error:
        if error.errno not in _DISK_FAULTS:
            raise
        raise BuzzError(f"cannot write to {error.filename or usual_place}: {cause_of(error)}") from None
