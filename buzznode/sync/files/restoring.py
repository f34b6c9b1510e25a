"""Making a new node from a backup."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import trio

from buzznode.community.community import Community, open_community
from buzznode.custody.signer import Signer
from buzznode.custody.unlock import WrongPassphrase, open_vault
from buzznode.custody.vault import Vault
from buzznode.errors import BuzzError
from buzznode.home import Home
from buzznode.nostr import kinds
from buzznode.store import database
from buzznode.store.database import Connection, Database, open_database
from buzznode.store.entry import PURGED, entry_for
from buzznode.store.formats import NODE
from buzznode.store.identity import Identity, put_identity, read_identity
from buzznode.store.keys import Keys
from buzznode.store.transaction import Transaction
from buzznode.sync.files.backup import FOLDERS, Summary, is_backup, summary_of, unpack
from buzznode.sync.files.devices import devices_of, name_device
from buzznode.sync.files.disk import file_errors, head_of
from buzznode.sync.files.source import Damaged
from buzznode.sync.letters import forget_letters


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
        if home.database.exists() or any((home.path / name).exists() for name in FOLDERS):
            raise in_use
        with TemporaryDirectory(prefix="restore-", dir=home.path) as scratch:
            staged = Home(Path(scratch))
            manifest = await trio.to_thread.run_sync(unpack, path, staged.path)
            try:
                vault = await open_vault(manifest.vault, passphrase)
            except WrongPassphrase:
                raise WrongPassphrase(f"That is not the passphrase of {path}.") from None
            try:
                async with open_database(staged.database, NODE) as db:
                    if under:
                        await db.write(partial(Keys(db, vault).move_to, under))
                    await _become_new_node(staged, db, Keys(db, under or vault), path)
                    summary = summary_of(db, home.path)
            except (database.Damaged, *database.NONSENSE) as error:
                raise BuzzError(
                    f"{path} was made of a node that was damaged already: use an earlier backup"
                ) from error
            # A folder is a node once it has node.db, so that goes last.
            for name in (*FOLDERS, home.database.name):
                if (staged.path / name).exists():
                    (staged.path / name).replace(home.path / name)
    return summary


async def _become_new_node(staged: Home, db: Database, keys: Keys, path: Path) -> None:
    identity = read_identity(db)
    if identity is None:
        raise Damaged(path, "it holds no identity")
    owner, original, relay = keys.signer(identity.owner), identity.relay, Signer()

    def save(connection: Connection) -> None:
        keys.put(connection, relay)
        keys.erase(connection, original)
        put_identity(connection, Identity(keys.vault.header, owner.pubkey, relay.pubkey))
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
