"""A folder that a team passes round: each reads what is theirs, and leaves a bundle for the rest."""

from hashlib import sha256
from pathlib import Path

import msgspec
import trio

from buzznode.chat.directory import directory_of
from buzznode.community.communities import Communities
from buzznode.community.community import Community
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.store.database import Database, StorageError
from buzznode.sync.files.bundle import Bundle, NotOurs, write_bundle
from buzznode.sync.files.devices import devices_of
from buzznode.sync.files.disk import file_errors, head_of, replacing
from buzznode.sync.files.importing import Imported, OnProgress, import_source
from buzznode.sync.letters import Ledger, Recipient
from buzznode.sync.sharing import refuse_replica

ROUTE = "files"
SUFFIX = ".bundle"


class Received(msgspec.Struct):
    sender: str
    report: Imported


class Sent(msgspec.Struct):
    community: str
    member: str
    events: int  # that they have not acknowledged


class Exchanged(msgspec.Struct):
    received: list[Received] = []
    sent: list[Sent] = []
    problems: list[str] = []  # bundles that were passed over; their senders will send the same again


class Visit:
    """The folder's time at this node: `read`, then `write`."""

    def __init__(
        self, db: Database, communities: Communities, owner: Signer, folder: Path, only: Community | None
    ) -> None:
        # A folder is never made: a stick that is not mounted must not pass for an empty one.
        if not folder.is_dir():
            raise BuzzError(f"{folder} is not a folder; is the stick mounted?")
        if only:
            refuse_replica(only)
        self._db = db
        self._communities = communities
        self._owner = owner
        self._folder = folder
        self._only = only
        self._outcome = Exchanged()

    async def read(self, on_progress: OnProgress) -> None:
        outcome = self._outcome
        for bundle in await trio.to_thread.run_sync(
            _bundles_for, self._owner, self._folder, outcome.problems
        ):
            if self._only is None or bundle.community == self._only.id:
                try:
                    outcome.received += await _read(self._db, self._communities, bundle, on_progress)
                except StorageError:
                    raise
                except BuzzError as error:
                    outcome.problems.append(str(error))

    async def write(self) -> Exchanged:
        for community in [self._only] if self._only else [c for c in self._communities if not c.replica]:
            self._outcome.sent += await _write(self._db, community, self._folder)
        return self._outcome


def _bundles_for(owner: Signer, folder: Path, problems: list[str]) -> list[Bundle]:
    """Those that begin a correspondence come first, since they can bring the community itself."""
    found = []
    with file_errors("read", folder):
        # macOS leaves a `._` file beside each file on a stick, and some systems change a name's case.
        paths = [p for p in folder.iterdir() if p.suffix.lower() == SUFFIX and not p.name.startswith(".")]
    for path in sorted(paths):
        try:
            head_of(path)
            found.append(Bundle(path, owner))
        except NotOurs:
            continue
        except BuzzError as error:
            problems.append(str(error))
    return sorted(found, key=lambda bundle: (bundle.heading.follows > 0, bundle.heading.written_at))


async def _read(
    db: Database, communities: Communities, bundle: Bundle, on_progress: OnProgress
) -> list[Received]:
    communities.require_open([bundle.heading.community])
    heading, community = bundle.heading, communities.get(bundle.heading.community)
    if community:
        ledger = Ledger(db, community, ROUTE)
        if not ledger.is_for_here(heading):
            return []
        if ledger.is_known(bundle.sender, heading):
            await ledger.read(bundle.sender, heading)
            return []
    elif heading.follows:
        raise BuzzError(
            f"{bundle.path} continues a community that another of your machines has and this one lacks;"
            " ask a member for an export of all that you may read, and import that",
            in_terminal="`buzznode db export --for` makes one",
        )
    await trio.to_thread.run_sync(bundle.check)
    report = await import_source(communities, bundle, on_progress)
    community = communities.find(heading.community)
    await Ledger(db, community, ROUTE).read(bundle.sender, heading)
    return [Received(directory_of(community).label(bundle.sender), report)]


async def _write(db: Database, community: Community, folder: Path) -> list[Sent]:
    """Each bundle replaces this node's last one for the same recipient."""
    ledger, directory = Ledger(db, community, ROUTE), directory_of(community)
    prefix = _disguise(community, Recipient(""))
    sent, names = [], set()
    for recipient in ledger.recipients(devices_of(community)):
        path = folder / f"{prefix}-{_disguise(community, recipient)}{SUFFIX}"
        async with replacing(path, lambda head: True) as draft:  # the name is ours, and it may be damaged
            with draft.open("wb") as file:
                letter = await ledger.write(recipient)
                events = await write_bundle(file, community.owner, recipient.member, letter)
        sent.append(Sent(community.name, directory.label(recipient.member), events))
        names.add(path.name)
    with file_errors("write", folder):
        for path in list(folder.glob(f"{prefix}-*{SUFFIX}")):
            if path.name not in names:
                path.unlink()
    return sent


def _disguise(community: Community, recipient: Recipient) -> str:
    """The same each time, and no use to someone who finds the stick and knows the members' keys."""
    secret = community.relay.engram_address(community.owner.pubkey, "bundle")
    return sha256(" ".join([secret, community.id, *recipient]).encode()).hexdigest()[:12]
