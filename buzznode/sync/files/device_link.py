"""One file that makes a second machine the same owner's: the key under a passphrase, then their history."""

from pathlib import Path

import trio

from buzznode.community.communities import Communities
from buzznode.custody.keyfile import export_key
from buzznode.custody.signer import Signer
from buzznode.custody.unlock import WrongPassphrase
from buzznode.errors import BuzzError
from buzznode.nostr import nip19, nip49
from buzznode.store.database import Database
from buzznode.sync.files.bundle import (
    LINK_MAGIC,
    VERSION,
    Bundle,
    NotOurs,
    check_first_line,
    is_link,
    write_bundle,
)
from buzznode.sync.files.devices import name_device
from buzznode.sync.files.disk import file_errors, head_of, replacing
from buzznode.sync.files.exchange import ROUTE
from buzznode.sync.files.importing import Imported, import_source, no_progress
from buzznode.sync.files.source import Damaged
from buzznode.sync.letters import Ledger, Recipient


async def write_link(db: Database, communities: Communities, path: Path, passphrase: str) -> list[str]:
    """Returns the names of the communities in it, the default first."""
    default = communities.find()
    owner = default.owner
    ours = [
        c for c in dict.fromkeys([default, *communities]) if c.state.admits(owner.pubkey) and not c.replica
    ]
    if not ours:
        raise BuzzError(
            "you are in no community that can be linked, so export your key instead",
            in_terminal="use `buzznode key export`",
        )
    key = await trio.to_thread.run_sync(export_key, owner, passphrase)
    async with replacing(path, is_link, mode=0o600) as draft:
        with draft.open("wb") as file:
            file.write(b"%s%d\n%d %s\n" % (LINK_MAGIC, VERSION, len(ours), key.encode()))
            for community in ours:
                await name_device(community)
                letter = await Ledger(db, community, ROUTE).write(Recipient(owner.pubkey))
                await write_bundle(file, owner, owner.pubkey, letter)
    return [community.name for community in ours]


def read_link(path: Path, passphrase: str) -> tuple[Signer, list[Bundle]]:
    """The owner and their bundles, checked. Blocks."""
    head_of(path)
    with file_errors("read", path), path.open("rb") as file:
        check_first_line(path, file, LINK_MAGIC)
        count, _, key = file.readline(4096).decode("ascii", "replace").strip().partition(" ")
        offset = file.tell()
    if not count.isdigit() or not int(count) or not (encrypted := nip19.decode("ncryptsec", key)):
        raise Damaged(path, "its key does not read")
    if not (secret := nip49.decrypt(encrypted, passphrase)):
        raise WrongPassphrase(f"That is not the passphrase of {path}.")
    owner, bundles = Signer(secret), list[Bundle]()
    with file_errors("read", path):
        size = path.stat().st_size
    while len(bundles) < int(count):
        try:
            if offset >= size:
                raise NotOurs
            bundles.append(Bundle(path, owner, offset))
        except NotOurs:
            raise Damaged(path, "a community is missing from it") from None
        bundles[-1].check()
        offset = bundles[-1].end
    return owner, bundles


async def join_link(
    db: Database, communities: Communities, bundles: list[Bundle], name: str | None
) -> list[Imported]:
    reports = []
    for bundle in bundles:
        reports.append(await import_source(communities, bundle, no_progress))
        community = communities.find(bundle.heading.community)
        await Ledger(db, community, ROUTE).read(bundle.sender, bundle.heading)
        await name_device(community, name)
    return reports
