"""A pack's folder, read once into memory, so that what is shown is what is installed."""

import os
import posixpath
import shutil
import unicodedata
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from buzznode.agents.sharing.files import MIB, as_text, naming, read_bounded
from buzznode.agents.sharing.packs.format import MANIFEST
from buzznode.agents.sharing.text_rules import tidy
from buzznode.errors import BuzzError

MAX_PACK_BYTES = 64 * MIB
MAX_FILES = 2000
_LITTER = {".git", ".DS_Store", "Thumbs.db", "__pycache__", "__MACOSX"}


class File(NamedTuple):
    data: bytes
    is_executable: bool


class Contents:
    def __init__(self, files: dict[str, File]) -> None:
        for name in files:  # those of a pack that came from another node were never a folder's
            if not name.isprintable() or _leads_outside(name):
                raise BuzzError(f"a pack cannot have a file called {name!a}")
        self.files = files

    def digest(self) -> str:
        listing = [
            (name, sha256(file.data).hexdigest(), file.is_executable) for name, file in self.files.items()
        ]
        return sha256(repr(sorted(listing)).encode()).hexdigest()[:32]

    def locate(self, reference: str) -> str | None:
        """The name here of a file that the pack refers to, as macOS or Windows would find it."""
        path = unicodedata.normalize("NFC", reference).replace("\\", "/")
        if _leads_outside(path):
            raise BuzzError(f"the path {reference!r} leads outside the pack")
        path = posixpath.normpath(path)
        alike = (name for name in self.files if name.casefold() == path.casefold())
        return path if path in self.files else next(alike, None)

    def read(self, reference: str) -> bytes:
        if (name := self.locate(reference)) is None:
            raise BuzzError("the pack has no such file")
        return self.files[name].data

    def text(self, reference: str) -> str:
        return tidy(as_text(self.read(reference)))

    def copy_to(self, folder: Path) -> None:
        """All of it or nothing."""
        draft = folder.with_suffix(".new")
        try:
            shutil.rmtree(draft, ignore_errors=True)
            for name, file in self.files.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).write_bytes(file.data)
                (draft / name).chmod(0o700 if file.is_executable else 0o600)
            draft.rename(folder)
        except OSError as error:
            raise BuzzError(f"cannot write to {draft}: {error.strerror}") from None


def _leads_outside(path: str) -> bool:
    parts = path.replace("\\", "/").split("/")
    return (bool(path) and not parts[0]) or path[1:2] == ":" or ".." in parts


def read_folder(folder: Path) -> Contents:
    """Raises `BuzzError` for a folder that is no pack, is too large, or links to anything outside itself."""
    if not os.path.isfile(folder / MANIFEST):  # noqa: PTH113 (unlike `Path.is_file`, it never raises)
        raise BuzzError(f"{folder} is not a Persona Pack: it has no readable {MANIFEST}")
    files, root, size = {}, folder.resolve(), 0
    for count, path in enumerate(_walk(root, root)):
        name = unicodedata.normalize("NFC", path.relative_to(root).as_posix())
        if count >= MAX_FILES:
            raise BuzzError(f"a pack holds at most {MAX_FILES} files and folders")
        if not name.isprintable():
            raise BuzzError(f"the name of {name!a} has a control or invisible character")
        if not path.is_dir():
            with naming(name):
                files[name] = File(read_bounded(path, MAX_PACK_BYTES), bool(path.stat().st_mode & 0o100))
            if (size := size + len(files[name].data)) > MAX_PACK_BYTES:
                raise BuzzError(f"a pack holds at most {MAX_PACK_BYTES // MIB} MiB")
    return Contents(files)


def _walk(folder: Path, root: Path) -> Iterator[Path]:
    try:
        paths = sorted(path for path in folder.iterdir() if path.name not in _LITTER)
    except OSError as error:
        raise BuzzError(f"cannot read {folder}: {error.strerror}") from None
    for path in paths:
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(root):
            raise BuzzError(f"{path.relative_to(root)} is a link to something outside the pack")
        if folder.resolve().is_relative_to(real):
            raise BuzzError(f"{path.relative_to(root)} is a link to a folder that holds it")
        yield path
        if path.is_dir():
            yield from _walk(path, root)
