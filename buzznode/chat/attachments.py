"""Files that members attach to messages."""

import re
from typing import NamedTuple

import trio

from buzznode.chat.member import Member
from buzznode.community.community import Community
from buzznode.community.media_rules import MAX_FILENAME_BYTES, NOT_IN_A_FILENAME, imeta_fields
from buzznode.nostr.event import Event, Tag
from buzznode.store.media import Media
from buzznode.store.media_types import check_size, is_image, type_of

_BLOB_URL = re.compile(r"/media/([0-9a-f]{64})(?![0-9a-f])")


class Attachment(NamedTuple):
    name: str
    sha256: str
    media: Media | None  # `None` until its bytes reach this node


async def store_media(community: Community, holder: str, data: bytes) -> Media:
    """Return once it is on disk. A video that Buzz clients would not play is kept as a plain file."""
    media_type = type_of(data)
    check_size(media_type, len(data))
    if is_image(media_type):
        from buzznode.store.images import without_metadata

        data = await trio.to_thread.run_sync(without_metadata, data)
    async with community.media.receiving() as upload:
        await upload.write(data)
        return await community.media.keep(upload, [holder], lenient=not is_image(media_type))


def imeta_tag(media: Media, filename: str | None) -> Tag:
    # Its end is kept, for the extension.
    name = NOT_IN_A_FILENAME.sub("_", filename or "").encode(errors="replace")[-MAX_FILENAME_BYTES:]
    fields = {
        "url": media.url,
        "m": media.type,
        "x": media.sha256,
        "size": media.size,
        "dim": media.dim,
        "thumb": media.thumbnail_url,
        "filename": name.decode(errors="ignore"),
    }
    return ["imeta", *(f"{key} {value}" for key, value in fields.items() if value)]


async def attach(member: Member, data: bytes, filename: str | None) -> Tag:
    """Store a file, and return the tag that attaches it to a message."""
    return imeta_tag(await store_media(member.community, member.pubkey, data), filename)


def blob_in(url: str) -> str | None:
    """The hash in a media URL, whatever its host."""
    found = _BLOB_URL.search(url)
    return found[1] if found else None


def attachments_of(reader: Member, message: Event, limit: int | None = None) -> list[Attachment]:
    """A type and a size come from the stored blob, never from what the author claimed."""
    found = []
    for tag in [tag for tag in message.tags if tag[0] == "imeta"][:limit]:
        fields = imeta_fields(tag)
        if blob := blob_in(fields.get("url", "")):
            name = NOT_IN_A_FILENAME.sub("_", fields.get("filename", ""))[-MAX_FILENAME_BYTES:]
            media = reader.community.readable_media(reader.pubkey, blob)
            found.append(Attachment(name or blob[:12], blob, media))
    return found
