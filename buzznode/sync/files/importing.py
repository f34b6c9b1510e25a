"""Taking in a file that anyone may have written."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, closing, nullcontext
from pathlib import Path

import msgspec
import trio

from buzznode.chat.directory import directory_of
from buzznode.chat.member import Member
from buzznode.community import waiting
from buzznode.community.checkers import open_checkers
from buzznode.community.communities import Communities
from buzznode.community.community import Community
from buzznode.community.replication import Intake
from buzznode.community.shape import checked_entry
from buzznode.errors import BuzzError, Refused
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, verify
from buzznode.nostr.nip19 import npub
from buzznode.store.database import StorageError, fetch
from buzznode.store.entry import MEDIA_TAG, Origin, tag_key
from buzznode.sync.arrival import introduce_owner
from buzznode.sync.clocks import SKEW_SECONDS, span
from buzznode.sync.files import archive, backup, bundle
from buzznode.sync.files.adoption import Adoption
from buzznode.sync.files.disk import copy_database, file_errors, head_of
from buzznode.sync.files.lines import MAX_PROBLEMS, Lines
from buzznode.sync.files.source import Blob, Damaged, Source
from buzznode.sync.sharing import refuse_replica

MANY_EVENTS = 10_000  # enough to pay for starting processes
_HAS_BLOB = "SELECT 1 FROM media WHERE sha256 = ?"  # a dry run's copy has the rows without the files
#: In `waiting`, an owner may follow the author, and what would purge something has 0 for its date.
_AHEAD = """
    SELECT author, count(*), max(dated) FROM (
        SELECT (SELECT value FROM names WHERE n = author) AS author, created_at AS dated
            FROM events NOT INDEXED WHERE seq > ?1 AND created_at > ?2 AND origin = ?3
        UNION ALL
        SELECT substr(author, 1, 64), iif(created_at, created_at, CAST(json AS TEXT) ->> 'created_at')
            FROM waiting WHERE ?4 AND origin = ?3
    ) WHERE dated > ?2 GROUP BY author ORDER BY 3 DESC LIMIT 5"""
#: Told how many of how many events have been read.
OnProgress = Callable[[int, int], Awaitable[None]]


class Imported(msgspec.Struct, kw_only=True):
    community: str  # its name on this node
    joined: bool = False  # whether the community is new to this node
    dry_run: bool = False
    new: int = 0
    known: int = 0
    waiting: int = 0
    refused: int = 0
    waiting_for: dict[str, int] = {}
    refused_for: dict[str, int] = {}
    problems: list[str] = []  # where the first refused ones are
    media: int = 0
    vouched: int = 0  # authors of history from elsewhere
    adopted: list[str] = []  # the names of its channels
    warnings: list[str] = []


async def no_progress(done: int, total: int) -> None:
    pass


async def import_file(
    communities: Communities, selected: Community, path: Path, on_progress: OnProgress, *, dry_run: bool
) -> Imported:
    """`selected` matters only for history that names no community."""
    with closing(await trio.to_thread.run_sync(open_source, path)) as source:
        if not dry_run:
            return await import_source(communities, source, on_progress, selected)
        here, founding = _destination(communities, source, selected)
        async with _rehearsal(communities, here, founding) as copy:
            copy.name = here.name if here else communities.free_name(founding)
            report = await _take(copy, source, on_progress, joined=here is None, with_media=False)
            _warn_if_outside(copy, report)
        report.dry_run = True
        return report


async def import_source(
    communities: Communities, source: Source, on_progress: OnProgress, selected: Community | None = None
) -> Imported:
    here, founding = _destination(communities, source, selected)
    community = here or await communities.add(founding)
    report = await _take(community, source, on_progress, joined=here is None, with_media=True)
    await introduce_owner(communities, community)
    _warn_if_outside(community, report)
    return report


def open_source(path: Path) -> Source:
    head = head_of(path)
    if head and archive.MAGIC.startswith(head[: len(archive.MAGIC)]):
        with file_errors("read", path):
            return archive.Archive(path, head)
    for is_kind, what, command in (
        (bundle.is_bundle, "a bundle, for an exchange through its folder", "db exchange"),
        (bundle.is_link, "a device link, which only a new node can take", "device join"),
        (backup.is_backup, "a backup, which only a new node can take", "db restore"),
    ):
        if is_kind(head):
            raise BuzzError(f"{path} is not an export, but {what}", in_terminal=f"use `buzznode {command}`")
    return Lines(path)


def _destination(
    communities: Communities, source: Source, selected: Community | None
) -> tuple[Community | None, Event]:
    """The community, if this node has it, and its founding event."""
    if here := selected if source.community is None else communities.get(source.community):
        refuse_replica(here)
        return here, here.founding
    founding = source.founding
    if founding is None:
        raise BuzzError(
            f"{source.path} is part of a community that this node does not have, and lacks its founding"
            " event: ask for a whole export"
        )
    try:
        verify(founding)
        checked_entry(founding, Origin.IMPORTED)
        if (founding.kind, founding.id) != (kinds.FOUNDING, source.community) or founding.has("hosted"):
            raise Refused("it is not this community's")
    except Refused as refusal:
        raise Damaged(source.path, f"its founding event is refused: {refusal}") from None
    return None, founding


@asynccontextmanager
async def _rehearsal(
    communities: Communities, here: Community | None, founding: Event
) -> AsyncIterator[Community]:
    """A throwaway copy. What an import does depends on all that is stored, so a dry run really does it."""
    with communities.scratch() as folder:
        path = Path(folder, "copy.db")
        if here:
            await copy_database(here.log.db, path)
        async with communities.open_file(path, founding) as copy:
            yield copy


async def _take(
    community: Community, source: Source, on_progress: OnProgress, *, joined: bool, with_media: bool
) -> Imported:
    start, refusals, done = community.log.head, dict[str, str](), 0
    report = Imported(community=community.name, joined=joined)

    def on_refusal(event: Event, reason: str) -> None:
        if len(refusals) < MAX_PROBLEMS:
            refusals[event.id] = reason

    adoption = None
    if isinstance(source, Lines) and source.community is None:
        adoption = Adoption(Member(community, community.owner), source.survey)
        await adoption.prepare()
    left_out: list[tuple[Event, str]] = []

    def batches() -> Iterator[list[Event]]:
        nonlocal done
        for batch in source.batches():
            done += len(batch)
            if adoption and (found := adoption.left_out(batch)):
                left_out.extend(found)
                unwanted = {event.id for event, _ in found}
                batch = [event for event in batch if event.id not in unwanted]
            yield batch

    checking = open_checkers() if source.total >= MANY_EVENTS else nullcontext()
    with community.log.indexing_later(), checking as checkers:
        intake = Intake(community, Origin.IMPORTED, on_refusal, checkers)
        await intake.take_all(batches(), lambda: on_progress(done, source.total))
    for event, reason in left_out:
        intake.refuse(event, reason)
    tally = await intake.tally()
    if source.unreadable:
        tally.refused["invalid: not an event"] += source.unreadable
    report.new, report.known = tally.new + joined, tally.known - joined
    report.waiting, report.waiting_for = tally.waiting, dict(tally.waiting_for)
    report.refused, report.refused_for = tally.refused.total(), dict(tally.refused)
    report.problems = await trio.to_thread.run_sync(source.problems, refusals)
    if adoption:
        channels = filter(None, map(community.state.channels.get, adoption.channels))
        readable = (c.name if c.may_read(community.owner.pubkey) else "(private)" for c in channels)
        report.vouched, report.adopted = adoption.vouched, sorted(readable)
    await _take_media(community, source, report, keep=with_media)
    report.warnings += await _skew(community, source, start, any_wait=bool(report.waiting))
    return report


async def _take_media(community: Community, source: Source, report: Imported, *, keep: bool) -> None:
    """Only what a stored event links to: a deleted message's files must not come back."""
    db, store, blobs = community.log.db, community.media, source.blobs()
    awaited = None
    while blob := await trio.to_thread.run_sync(next, blobs, None):
        if not db.rows("SELECT 1 FROM tags WHERE key = ? LIMIT 1", tag_key(MEDIA_TAG, blob.sha256)):
            awaited = await db.read(waiting.awaited_media) if awaited is None else awaited
            if blob.sha256 not in awaited:
                continue
        is_new = not (store.get(blob.sha256) if keep else db.rows(_HAS_BLOB, blob.sha256))
        try:
            if keep and (is_new or not store.holders(blob.sha256).issuperset(blob.holders)):
                await _keep(community, blob)
            report.media += is_new
        except (StorageError, Damaged):
            raise
        except BuzzError as error:
            report.warnings.append(f"The attachment {blob.sha256[:12]} was left out: {error}.")


async def _keep(community: Community, blob: Blob) -> None:
    async with community.media.receiving() as upload:
        while chunk := await trio.to_thread.run_sync(next, blob.chunks, None):
            await upload.write(chunk)
        if upload.sha256 != blob.sha256:
            raise BuzzError("its bytes do not match its hash")
        await community.media.keep(upload, blob.holders, lenient=True)


async def _skew(community: Community, source: Source, start: int, *, any_wait: bool) -> list[str]:
    """Only a clock that is ahead shows. One that is behind looks like a slow courier."""
    now = int(time.time())
    values = (start, now + SKEW_SECONDS, Origin.IMPORTED.value, any_wait)
    ahead = await community.log.db.read_in_thread(lambda db: fetch(db, _AHEAD, *values))
    name = directory_of(community).label
    warnings = [
        f"{count:,} of {name(author)}'s events are dated up to {span(latest - now)} ahead of this"
        " machine's clock. Check both clocks."
        for author, count, latest in ahead
    ]
    if not warnings and source.written_at > now + SKEW_SECONDS:
        lead = span(source.written_at - now)
        warnings.append(f"The file was written {lead} ahead of this machine's clock. Check both clocks.")
    return warnings


def _warn_if_outside(community: Community, report: Imported) -> None:
    if not community.state.admits(community.owner.pubkey):
        report.warnings.append(
            f"You are not a member of {community.name}, so you cannot post there. Give an admin your npub,"
            f" {npub(community.owner.pubkey)}, and import their next file."
        )
