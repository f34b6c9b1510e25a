"""A whole node as one zip file, and a new node made from one."""

import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import msgspec
import trio

from buzznode.community.communities import Communities
from buzznode.community.community import Community, open_community
from buzznode.custody.signer import Signer
from buzznode.custody.unlock import WrongPassphrase, open_vault
from buzznode.custody.vault import Vault
from buzznode.errors import BuzzError
from buzznode.home import Home
from buzznode.nostr import kinds
from buzznode.store.database import Connection, Database, fetch, open_database
from buzznode.store.entry import PURGED, entry_for
from buzznode.store.formats import NODE
from buzznode.store.keys import Keys
from buzznode.store.settings import put_setting, read_setting
from buzznode.store.transaction import Transaction
from buzznode.sync.files.devices import devices_of, name_device
from buzznode.sync.files.disk import copy_database, file_errors, head_of, replacing
from buzznode.sync.files.source import Damaged, too_new
from buzznode.sync.letters import forget_letters

VERSION = 1
_MANIFEST = "buzznode-backup.json"  # the first entry, so that its name is among the file's first bytes
_FOLDERS = ("communities", "workspaces", "plugins")
_NAME_OFFSET = 30


class _Version(msgspec.Struct):
    version: int


class _Manifest(_Version):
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
    return _summary(db, path)


def _media_of(copy: Path, folder: Path) -> dict[Path, Path]:
    with closing(Connection(str(copy))) as db:
        paths = [folder / blob for (blob,) in fetch(db, "SELECT sha256 FROM media")]
    return {path: path for path in paths if path.exists()}


def _pack(home: Home, files: dict[Path, Path], vault: bytes, draft: Path) -> None:
    loose = {path: path for name in _FOLDERS[1:] for path in _files_under(home.path / name) if path != draft}
    with ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        archive.writestr(_MANIFEST, msgspec.json.encode(_Manifest(VERSION, vault, len(files))))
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


def _summary(db: Database, path: Path) -> Summary:
    names = [name for (name,) in db.rows("SELECT name FROM communities ORDER BY rowid")]
    return Summary(str(path), names, db.value("SELECT count(*) FROM agents"))


async def restore(path: Path, home: Home, passphrase: str, *, under: Vault | None = None) -> Summary:
    """Make a node in an unused home. It gets an id of its own, so no agent takes it for its home.

    Its keys stay under the backup's passphrase, unless another vault is given.
    """
    if not is_backup(head_of(path)):
        raise BuzzError(f"{path} is not a buzznode backup")
    in_use = BuzzError(f"{home.path} already holds a node; restore into another folder with --home")
    if home.database.exists():
        raise in_use
    with home.locked(), file_errors("write", home.path):
        if home.database.exists() or any((home.path / name).exists() for name in _FOLDERS):
            raise in_use
        with TemporaryDirectory(prefix="restore-", dir=home.path) as scratch:
            staged = Home(Path(scratch))
            manifest = await trio.to_thread.run_sync(_unpack, path, staged.path)
            try:
                vault = await open_vault(manifest.vault, passphrase)
            except WrongPassphrase:
                raise WrongPassphrase(f"That is not the passphrase of {path}.") from None
            async with open_database(staged.database, NODE) as db:
                if under:
                    await db.write(partial(Keys(db, vault).move_to, under))
                await _become_new_node(staged, db, Keys(db, under or vault), path)
                summary = _summary(db, home.path)
            # A folder is a node once it has node.db, so that goes last.
            for name in (*_FOLDERS, home.database.name):
                if (staged.path / name).exists():
                    (staged.path / name).replace(home.path / name)
    return summary


def _unpack(path: Path, folder: Path) -> _Manifest:
    try:
        with ZipFile(path) as archive:
            with archive.open(_MANIFEST) as file:
                text = file.read(1 << 16)
            if (version := msgspec.json.decode(text, type=_Version).version) > VERSION:
                raise too_new(path, version)
            manifest = msgspec.json.decode(text, type=_Manifest)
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


async def _become_new_node(staged: Home, db: Database, keys: Keys, path: Path) -> None:
    identity = read_setting(db, "identity", dict[str, Any])
    if identity is None:
        raise Damaged(path, "it holds no identity")
    owner, original, relay = keys.signer(identity["owner"]), identity["relay"], Signer()

    def save(connection: Connection) -> None:
        keys.put(connection, relay)
        keys.erase(connection, original)
        put_setting(connection, "identity", identity | {"vault": keys.vault.header, "relay": relay.pubkey})
        forget_letters(connection)
        # Listening beyond loopback was agreed to for another machine.
        connection.execute("DELETE FROM settings WHERE name = 'listening'")

    await db.write(save)
    for (community_id,) in db.rows("SELECT id FROM communities"):
        async with open_community(staged.communities / f"{community_id}.db", owner, relay) as community:
            await _sign_views_again(community, original)
            if not devices_of(community).get(original):
                await name_device(community, "original", original)
            await name_device(community)


async def _sign_views_again(community: Community, original: str) -> None:
    """Clients would otherwise be served two descriptions of each channel, one of them stale."""
    stale = community.log.where("author = ? AND address IS NOT NULL", community.log.names.number(original))
    kept = [
        entry_for(community.relay.sign(view.event.kind, view.event.tags), view.channel)
        for view in stale
        if view.event.kind == kinds.HIDDEN_DMS  # which nothing else records
    ]

    def work(transaction: Transaction) -> None:
        for view in stale:
            transaction.set_state(view, PURGED)
        transaction.append(kept)

    async with community.control.lock:
        await community.log.change(work)
        await community.control.refresh(list(community.state.channels))
