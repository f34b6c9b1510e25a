"""Writing what one member, or anyone, may read of a community to a file."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
import trio

from buzznode.community.community import Community
from buzznode.errors import BuzzError
from buzznode.store.database import Connection, fetch
from buzznode.store.entry import linked_media
from buzznode.sync.files.archive import is_archive, write_archive
from buzznode.sync.files.disk import replacing
from buzznode.sync.files.lines import is_lines, write_lines
from buzznode.sync.files.source import Blob, chunks_of
from buzznode.sync.sharing import Mark, Share


class Exported(msgspec.Struct):
    path: str
    community: str
    events: int = 0
    media: int = 0
    media_left_out: int = 0  # JSON Lines has no place for them
    private_channels: list[str] = []


async def export(community: Community, path: Path, member: str | None, *, jsonl: bool = False) -> Exported:
    """The file shows one moment, however busy the node is."""
    state = community.state
    if member and not state.admits(member) and member not in state.admitted_until:
        raise BuzzError(
            f"that key is not in {community.name}", in_terminal="add it first with `buzznode member add`"
        )
    report, linked = Exported(str(path), community.name), set[str]()

    async def begin(db: Connection) -> Share:
        async with community.control.lock:
            fetch(db, "SELECT max(seq) FROM events")  # fixes the snapshot
            await community.log.change(lambda transaction: None)  # so that the log's head has reached it
            return Share(community, member)

    def pages(db: Connection, share: Share) -> Iterator[list[bytes]]:
        if not share.admitted:  # a former member's notice still has to say which community it is of
            report.events += 1
            yield [msgspec.json.encode(community.founding)]
        after = 0
        while after < share.mark.seq:
            trio.from_thread.check_cancelled()
            entries, after = share.read_page(db, Mark(), after)
            page = [entry.json for entry in entries]
            report.events += len(page)
            linked.update(*map(linked_media, page))
            yield page

    def blobs(share: Share) -> Iterator[Blob]:
        for blob in sorted(linked):
            if shared := trio.from_thread.run_sync(share.media, blob):
                report.media += 1
                yield Blob(blob, shared.holders, chunks_of(shared.media.path))

    def work(db: Connection) -> Share:
        share = trio.from_thread.run(begin, db)
        if jsonl:
            write_lines(draft, pages(db, share))
            report.media_left_out, report.media = sum(1 for _ in blobs(share)), 0
        else:
            write_archive(draft, community.id, pages(db, share), blobs(share))
        return share

    async with replacing(path, is_lines if jsonl else is_archive) as draft:
        share = await community.log.db.read_in_thread(work)
    channels = filter(None, map(community.state.channels.get, share.mark.scopes))
    report.private_channels = sorted(channel.name for channel in channels if not channel.is_open)
    return report
