"""The pictures of people and agents: local media that a profile links to."""

import re
from io import BytesIO

import trio

from buzznode.chat.attachments import store_media
from buzznode.chat.directory import directory_of
from buzznode.chat.member import Member
from buzznode.community.community import Community
from buzznode.errors import BuzzError
from buzznode.store.media import Media
from buzznode.store.media_types import check_size, is_image, type_of

MAX_PICTURE_BYTES = 50 * 2**20
_SIDE_PIXELS = 768  # a card's window, with a little to spare
_BLOB = re.compile(r"/media/([0-9a-f]{64})\b")


def picture_of(community: Community, pubkey: str) -> Media | None:
    """Only an image that is stored here and that the member may read: naming a hash must not reveal it."""
    found = _BLOB.search(directory_of(community).profile(pubkey).picture)
    media = community.readable_media(pubkey, found[1]) if found else None
    return media if media and is_image(media.type) else None


async def set_picture(member: Member, data: bytes) -> Media:
    """Keep the middle square of an image, upright and without its metadata."""
    if not is_image(type_of(data)):
        raise BuzzError("a picture must be a PNG, JPEG, GIF or WebP image")
    check_size(type_of(data), len(data))
    return await _link(member, await trio.to_thread.run_sync(_square, data))


async def copy_picture(source: Community, member: Member) -> None:
    """Give a member the picture that they have in another community, if any."""
    if media := picture_of(source, member.pubkey):
        await _link(member, await trio.Path(media.path).read_bytes())
    elif (address := directory_of(source).profile(member.pubkey).picture).startswith("https://"):
        await member.update_profile(picture=address)


async def _link(member: Member, data: bytes) -> Media:
    media = await store_media(member.community, member.pubkey, data)
    await member.update_profile(picture=media.url)
    return media


def _square(data: bytes) -> bytes:
    from PIL import Image, ImageOps

    from buzznode.store.images import without_metadata

    with Image.open(BytesIO(without_metadata(data))) as image:
        side = min(_SIDE_PIXELS, *image.size)
        square = ImageOps.fit(image.convert("RGBA"), (side, side), Image.Resampling.LANCZOS)
    out = BytesIO()
    square.save(out, "WEBP", quality=90)
    return out.getvalue()
