"""A whole node as one zip file."""

import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import msgspec
import trio

from buzznode.community.communities import Communities
from buzznode.errors import BuzzError
from buzznode.home import Home
from buzznode.store.database import Connection, Database, fetch
from buzznode.store.keys import Keys
from buzznode.sync.files.disk import copy_database, replacing
from buzznode.sync.files.source import Damaged, too_new

VERSION = 1
_MANIFEST = "buzznode-backup.json"  # the first entry, so that its name is among the file's first bytes
_PLAIN_FOLDERS = ("workspaces", "plugins", "packs")  # packed as they stand
FOLDERS = ("communities", *_PLAIN_FOLDERS)
_NAME_OFFSET = 30


class _Version(msgspec.Struct):
    version: int


class Manifest(_Version):
    vault: bytes  # the header that opens the keys by the backup's passphrase
    files: int


class Summary(msgspec.Struct):
    path: str
    communities: list[str]
    agents: int


def is_backup(head: bytes) -> bool:
    return head.startswith(b"PK") and head[_NAME_OFFSET:].startswith(_MANIFEST.encode())


async def back_up(
    home: Home, db: Database, keys: Keys, communities: Communities, path: Path, passphrase: str
) -> Summary:
    communities.require_open(communities.set_aside)  # or it might replace the backup that repairs one
    vault = await trio.to_thread.run_sync(keys.vault.header_for, passphrase)
    async with replacing(path, is_backup, mode=0o600) as draft:
        with communities.scratch() as scratch:
            # First, so that no position saved in it is beyond the end of a log.
            files = {home.database: Path(scratch, home.database.name)}
            await copy_database(db, files[home.database])
            for community in list(communities):
                database = community.log.db
                files[database.path] = copy = Path(scratch, database.path.name)
                await copy_database(database, copy)
                files |= await trio.to_thread.run_sync(_media_of, copy, community.media.folder)
            await trio.to_thread.run_sync(_pack, home, files, vault, draft)
    return summary_of(db, path)


def _media_of(copy: Path, folder: Path) -> dict[Path, Path]:
    with closing(Connection(str(copy))) as db:
        paths = [folder / blob for (blob,) in fetch(db, "SELECT sha256 FROM media")]
    return {path: path for path in paths if path.exists()}


def _pack(home: Home, files: dict[Path, Path], vault: bytes, draft: Path) -> None:
    loose = {
        path: path for name in _PLAIN_FOLDERS for path in _files_under(home.path / name) if path != draft
    }
    with ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        archive.writestr(_MANIFEST, msgspec.json.encode(Manifest(VERSION, vault, len(files))))
        for place, path in (files | loose).items():
            trio.from_thread.check_cancelled()
            method = ZIP_STORED if path.parent.suffix == ".media" else ZIP_DEFLATED
            try:
                archive.write(path, place.relative_to(home.path), method)
            except (FileNotFoundError, PermissionError) as error:
                # A working agent may delete a file of its own meanwhile.
                if place in files or isinstance(error, PermissionError):
                    raise BuzzError(f"cannot read {place}: {error.strerror}") from None


def _files_under(top: Path) -> Iterator[Path]:
    """A git worktree is left out: it belongs to its repository, which a copy of it would confuse."""
    for folder, subfolders, names in os.walk(top):
        if ".git" in names:
            subfolders.clear()
        else:
            yield from (
                path for name in names if (path := Path(folder, name)).is_file() and not path.is_symlink()
            )


def summary_of(db: Database, path: Path) -> Summary:
    names = [name for (name,) in db.rows("SELECT name FROM communities ORDER BY rowid")]
    return Summary(str(path), names, db.value("SELECT count(*) FROM agents"))


def unpack(path: Path, folder: Path) -> Manifest:
    try:
        with ZipFile(path) as archive:
            with archive.open(_MANIFEST) as file:
                text = file.read(1 << 16)
            if (version := msgspec.json.decode(text, type=_Version).version) > VERSION:
                raise too_new(path, version)
            manifest = msgspec.json.decode(text, type=Manifest)
            entries = [entry for entry in archive.infolist() if entry.filename != _MANIFEST]
            if len(entries) < manifest.files:
                raise Damaged(path, "files are missing from it")
            if (size := sum(entry.file_size for entry in entries)) > shutil.disk_usage(folder).free:
                raise BuzzError(f"{path} unpacks to {size:,} bytes, and the disk has no room for that")
            for entry in entries:
                trio.from_thread.check_cancelled()
                unpacked = Path(archive.extract(entry, folder))
                with unpacked.open("r+b") as file:
                    os.fsync(file.fileno())
                unpacked.chmod(0o600 | entry.external_attr >> 16 & 0o155)
            return manifest
    except (
        BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        ValueError,
        RuntimeError,
        msgspec.MsgspecError,
    ) as error:
        raise Damaged(path, error) from None
