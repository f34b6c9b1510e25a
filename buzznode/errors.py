"""The errors that a person or an agent is meant to read."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

_DISK_FAULTS = {
    errno.ENOSPC: "the disk is full: free some space and try again",
    errno.EDQUOT: "your disk quota is full: free some space and try again",
    errno.EROFS: "the disk is read-only: make it writable, or copy the home folder and use --home",
}


class BuzzError(Exception):
    """Something the caller can put right. The message names the cause and is shown as it is."""


class Refused(BuzzError):
    """A refusal in the relay protocol's words, such as `restricted: not a channel member`."""


@contextmanager
def naming_disk_faults(usual_place: object) -> Iterator[None]:
    """Any write to any file can meet these, so they are named once, around whole commands and operations."""
    try:
        yield
    except OSError as error:
        if error.errno not in _DISK_FAULTS:
            raise
        place = error.filename or usual_place
        raise BuzzError(f"cannot write to {place}, because {_DISK_FAULTS[error.errno]}") from None
