"""Putting the owner's real node in place of an unused one: from a backup, a device link or a key.

`up` makes an identity before the browser can say that there is one already. So the successor is built beside
the running node, where a bad file or passphrase changes nothing, and the two are swapped between servings.
"""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, ExitStack
from pathlib import Path
from tempfile import mkdtemp
from typing import Literal, NamedTuple

import trio

from buzznode.custody.keyfile import MAX_FILE_BYTES, read_key_file
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.home import Home
from buzznode.nostr import kinds
from buzznode.nostr.filter import Filter
from buzznode.store.database import open_database
from buzznode.store.folders import sync_folder
from buzznode.store.formats import NODE
from buzznode.sync.files import backup, restoring
from buzznode.sync.files.bundle import is_link
from buzznode.sync.files.device_link import join_link, read_link
from buzznode.sync.files.disk import head_of
from buzznode.web import sessions
from buzznode.web.services import Services

#: Opens a new home for this owner, under the running node's vault. With `True`, it founds a community.
Create = Callable[[Home, Signer, bool], AbstractAsyncContextManager[Services]]


class Successor(NamedTuple):
    source: Literal["backup", "link", "key"]
    communities: list[str]
    agents: int = 0
    warnings: tuple[str, ...] = ()


def is_unused(node: Services) -> bool:
    """It has no agent, peer or message, and no community but the one that it began with."""
    communities = list(node.communities)
    if node.communities.set_aside or len(communities) != 1:
        return False
    if any(node.runner.agents) or node.sync.links():
        return False
    return not communities[0].log.newest(Filter(kinds=sorted(kinds.MESSAGES)))


class Succession:
    def __init__(self, node: Services, create: Create) -> None:
        self.due = trio.Event()  # once set, the node is to be closed, and `install` called
        self._node = node
        self._create = create
        self._staged: Home | None = None
        self._scratch = ExitStack()

    async def prepare(self, file: Path, passphrase: str) -> Successor:
        self._check_unused()
        with ExitStack() as scratch:
            staged = Home(Path(scratch.enter_context(self._node.communities.scratch())))
            successor = await self._build(staged, file, passphrase)
            async with open_database(staged.database, NODE) as db:
                await sessions.carry_over(self._node.db, db)
            self._check_unused()  # that may have taken minutes
            self._staged, self._scratch = staged, scratch.pop_all()
        return successor

    def begin(self) -> None:
        """Call this once the browser has its answer. It does nothing unless a successor is prepared."""
        if self._staged:
            self.due.set()

    def install(self) -> None:
        """The node that was there is kept, as a home of its own. A crash leaves one or the other working."""
        home, staged = self._node.home, self._staged
        assert staged
        with home.locked(), self._scratch:
            staying = {staged.path.name, *(path.name for path in staged.communities.iterdir())}
            outgoing = [path for path in home.communities.iterdir() if path.name not in staying]
            history = (path for path in home.communities.rglob("*") if not path.is_relative_to(staged.path))
            in_the_way = (home.path / path.relative_to(staged.path) for path in staged.path.glob("*/**/*"))
            _keep(home, {home.database, *history, *in_the_way})
            for folder in filter(Path.is_dir, list(staged.path.iterdir())):
                shutil.copytree(folder, home.path / folder.name, dirs_exist_ok=True, copy_function=os.replace)
            sync_folder(home.communities)
            staged.database.replace(home.database)
            sync_folder(home.path)
            for path in outgoing:
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _check_unused(self) -> None:
        if self._staged or not is_unused(self._node):
            raise BuzzError("this node is in use, so no other can take its place")

    async def _build(self, staged: Home, file: Path, passphrase: str) -> Successor:
        head = head_of(file)
        if backup.is_backup(head):
            # What unlocks this node now must still do so, rather than the backup's passphrase.
            restored = await restoring.restore(file, staged, passphrase, under=self._node.keys.vault)
            return Successor("backup", restored.communities, restored.agents)
        if is_link(head):
            owner, bundles = await trio.to_thread.run_sync(read_link, file, passphrase)
            async with self._create(staged, owner, False) as node:
                reports = await join_link(node.db, node.communities, bundles, None)
            warnings = dict.fromkeys(line for report in reports for line in report.warnings)
            return Successor("link", [report.community for report in reports], warnings=tuple(warnings))
        if file.stat().st_size > MAX_FILE_BYTES:
            raise BuzzError(
                f"{file} is not a backup, a device link or a key. An export is imported under Sync."
            )
        owner = await trio.to_thread.run_sync(read_key_file, file, passphrase or None)
        async with self._create(staged, owner, True) as node:
            return Successor("key", [node.communities.find().name])


def _keep(home: Home, paths: set[Path]) -> None:
    """Copy those that are files to a new home inside this one, where they outlast a power cut."""
    kept = Path(mkdtemp(prefix=time.strftime("replaced-%Y-%m-%d-"), dir=home.path))
    for path in filter(Path.is_file, paths):
        copy = kept / path.relative_to(home.path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
        with copy.open("r+b") as file:
            os.fsync(file.fileno())
        shutil.copymode(path, copy)
    for folder in (*filter(Path.is_dir, kept.rglob("*")), kept, home.path):
        sync_folder(folder)
