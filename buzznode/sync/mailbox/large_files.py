"""Telling both ends of the attachments that a mailbox does not carry."""

from collections.abc import Iterator

from buzznode.community.community import Community
from buzznode.community.media_rules import imeta_fields
from buzznode.nostr.event import Event
from buzznode.store.database import fetch
from buzznode.store.media import IS_MEDIA_LINK, LINKED_BLOB
from buzznode.sync.mailbox.parts import MAX_FILE_BYTES

_LIMIT = f"over {MAX_FILE_BYTES >> 20} MiB"
_OTHER_ROUTES = "a node link or an exchange by folder"
_LINKS = f"FROM tags WHERE {IS_MEDIA_LINK}"
_LATEST = 256  # of the messages whose files are not here


def warning_for(message: Event) -> str:
    """For whoever has just posted it in a community that has a mailbox."""
    if not any(_large_files(message)):
        return ""
    return f"a mailbox carries no attachment {_LIMIT}, so others get this one only by {_OTHER_ROUTES}"


async def remarks(community: Community) -> list[str]:
    linked = f"SELECT {LINKED_BLOB} {_LINKS}"
    held = f"SELECT count(*) FROM media WHERE size > {MAX_FILE_BYTES} AND sha256 IN ({linked})"
    lacking = f"SELECT seq {_LINKS} AND {LINKED_BLOB} NOT IN (SELECT sha256 FROM media) ORDER BY seq DESC"
    [(here,)], seqs = await community.log.db.read(
        lambda db: (fetch(db, held), fetch(db, f"{lacking} LIMIT {_LATEST}"))
    )
    entries = community.log.where(f"seq IN ({','.join(str(seq) for (seq,) in seqs)})")
    missing = {
        blob for entry in entries for blob in _large_files(entry.event) if not community.media.get(blob)
    }
    return [
        f"attachments {_LIMIT} need {_OTHER_ROUTES}: {count} {outcome}"
        for count, outcome in ((here, "not sent"), (len(missing), "not received"))
        if count
    ]


def _large_files(message: Event) -> Iterator[str]:
    """Their hashes, by the sizes that its author gave."""
    for tag in message.tags:
        fields = imeta_fields(tag) if tag[0] == "imeta" else {}
        if (size := fields.get("size", "")).isdecimal() and int(size[:16]) > MAX_FILE_BYTES:
            yield fields.get("x", "")
