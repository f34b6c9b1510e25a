"""Making a file's new name survive a power cut."""

import os
import sys
from pathlib import Path


def sync_folder(folder: Path) -> None:
    """A new name is durable only once its folder is. Windows cannot be asked."""
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
