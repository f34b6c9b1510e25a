"""Files that members attach to messages."""

import trio

from buzznode.community.community import Community
from buzznode.community.media_rules import MAX_FILENAME_BYTES, NOT_IN_A_FILENAME
from buzznode.nostr.event import Tag
from buzznode.store.media import Media
from buzznode.store.media_types import check_size, is_image, type_of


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


def readable_media(community: Community, reader: str, sha256: str) -> Media | None:
    """`None` alike for a blob that is not stored and one that is not this reader's to see."""
    return community.readable_media(reader, sha256)
