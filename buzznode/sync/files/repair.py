"""Putting a rebuilt file in the place of a community's damaged one, which is kept."""

import shutil
from contextlib import ExitStack, closing, suppress
from hashlib import file_digest
from pathlib import Path
from tempfile import mkdtemp

import trio

from buzznode.community.communities import Communities
from buzznode.community.community import Community
from buzznode.community.rebuilding import Rebuilder, Rebuilt
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, is_hex32, parse_event
from buzznode.store.database import Connection, Database, fetch
from buzznode.store.folders import sync_folder
from buzznode.store.media import IS_MEDIA_LINK, LINKED_BLOB
from buzznode.store.salvage import Remains
from buzznode.sync.files.backup import is_backup, unpack
from buzznode.sync.files.disk import file_errors, head_of
from buzznode.sync.files.importing import open_source

#: The highest `seq` of a community's log that anything in node.db names.
_HIGHEST_SEQ = """
    WITH records (json) AS (
        SELECT json FROM agents
        UNION ALL SELECT json FROM wakes WHERE community = ?1
        UNION ALL SELECT progress FROM watches WHERE community = ?1
        UNION ALL SELECT options FROM peers WHERE community = ?1
        UNION ALL SELECT mark FROM letters WHERE community = ?1
        UNION ALL SELECT mark FROM correspondents WHERE community = ?1
    )
    SELECT coalesce(max(seq), 0) FROM (
        SELECT seq FROM positions WHERE community = ?1
        UNION ALL SELECT value FROM records, json_tree(CAST(records.json AS TEXT))
            WHERE type = 'integer' AND key IN (?1, 'seq', 'let_through_at', 'through')
    )"""


async def rebuild(
    db: Database, communities: Communities, community_id: str, file: Path | None, *, may_reopen: bool
) -> tuple[Rebuilt, Path | None]:
    """For one that is set aside. Also returns the folder to which its old file has gone, if it had one.

    `file` is this node's backup, or any member's export.
    """
    backup = file if file and is_backup(head_of(file)) else None
    exported = await trio.to_thread.run_sync(_control_in, file, community_id) if file and not backup else []
    path, relay = communities.path_of(community_id), communities.relay
    founding = parse_event(db.value("SELECT founding FROM communities WHERE id = ?", community_id))
    at_least = await db.read(lambda connection: fetch(connection, _HIGHEST_SEQ, community_id)[0][0])
    with file_errors("write", path.parent), communities.scratch() as scratch, ExitStack() as stack:
        new, earlier = Path(scratch, path.name), Path(scratch, "unpacked", "communities", path.name)

        def write() -> Rebuilder:
            sources = [stack.enter_context(closing(Remains(path, Path(scratch, "damaged"))))]
            if backup:
                earlier.parent.mkdir(parents=True)
                unpack(backup, earlier.parents[1])
            if earlier.exists():  # else the backup is from before the node had it
                sources.append(stack.enter_context(closing(Remains(earlier, Path(scratch, "backup")))))
                if relay.pubkey not in (name for _, name in sources[1].rows("names")):
                    raise BuzzError(f"{backup} is another node's backup: give one of this node's, or none")
            rebuilder = Rebuilder(sources, founding, relay.pubkey, at_least)
            rebuilder.write(new)
            _mend_media(new, path.with_suffix(".media"), earlier.with_suffix(".media"))
            return rebuilder

        rebuilder = await trio.to_thread.run_sync(write)
        async with communities.open_file(new) as community:
            await rebuilder.settle(community, exported)
            if rebuilder.outcome.reopens and not may_reopen:
                raise BuzzError(
                    f"{communities.set_aside[community_id].name} is left as it was: a change to its channels"
                    " or members cannot be read, and without it someone could read what they were shut out"
                    " of. Give a later backup, or an export that another member has made for you",
                    in_terminal="if there is neither, add --allow-reopening",
                )
            await _list_media_again(community, path.with_suffix(".media"))
        return rebuilder.outcome, _swap(path, new)


def _control_in(export: Path, community_id: str) -> list[Event]:
    with closing(open_source(export)) as source:
        if source.community != community_id:
            raise BuzzError(f"{export} is neither a backup nor an export of the damaged community")
        return [event for batch in source.batches() for event in batch if event.kind in kinds.CONTROL]


def _mend_media(new: Path, folder: Path, earlier: Path) -> None:
    """One that is gone or changed comes from the backup, or is forgotten so that sync fetches it.

    One that nothing links to stays gone, since its message may have been deleted after the backup.
    """
    with closing(Connection(str(new))) as db, db:
        linked = {blob for (blob,) in fetch(db, f"SELECT {LINKED_BLOB} FROM tags WHERE {IS_MEDIA_LINK}")}
        for (blob,) in fetch(db, "SELECT sha256 FROM media"):
            if not _is_whole(folder, blob):
                if blob in linked and _is_whole(earlier, blob):
                    folder.mkdir(exist_ok=True)
                    shutil.move(earlier / blob, folder / blob)
                else:
                    fetch(db, "DELETE FROM media WHERE sha256 = ?", blob)


async def _list_media_again(community: Community, folder: Path) -> None:
    """Those whose rows were lost. Whoever first linked to one is taken to have held it."""
    sql = f"""
        SELECT {LINKED_BLOB} AS blob, min(seq) FROM tags WHERE {IS_MEDIA_LINK} GROUP BY blob
        HAVING blob NOT IN (SELECT sha256 FROM media JOIN media_holders USING (sha256))"""
    for blob, seq in await community.log.db.read(lambda db: fetch(db, sql)):
        if await trio.to_thread.run_sync(_is_whole, folder, blob):
            holders = community.media.holders(blob) or [community.log.where("seq = ?", seq)[0].event.pubkey]
            async with (
                community.media.receiving() as upload,
                await trio.open_file(folder / blob, "rb") as file,
            ):
                while chunk := await file.read(2**20):
                    await upload.write(chunk)
                await community.media.keep(upload, holders, lenient=True)


def _is_whole(folder: Path, blob: str) -> bool:
    with suppress(OSError), (folder / (blob if is_hex32(blob) else "")).open("rb") as file:
        return file_digest(file, "sha256").hexdigest() == blob
    return False


def _swap(path: Path, new: Path) -> Path | None:
    """The old WAL goes first, since SQLite would lay it over the new file."""
    olds = [old for suffix in ("-wal", "-shm", "") if (old := Path(f"{path}{suffix}")).exists()]
    kept_in = Path(mkdtemp(prefix="damaged-", dir=path.parent)) if olds else None
    for old in olds:
        old.replace(Path(kept_in or "", old.name))
    new.replace(path)
    sync_folder(path.parent)
    return kept_in
