"""The pictures of people and agents: local media that a profile links to."""

import re
from io import BytesIO

import trio

from buzznode.chat.directory import directory_of
from buzznode.chat.member import Member
from buzznode.chat.presence import check_picture, set_picture
from buzznode.community.community import Community
from buzznode.store.media import Media
from buzznode.store.media_types import is_image

MAX_PICTURE_BYTES = 50 * 2**20
_SIDE_PIXELS = 768  # a card's window, with a little to spare
_BLOB = re.compile(r"/media/([0-9a-f]{64})\b")


def picture_of(community: Community, pubkey: str) -> Media | None:
    """Only an image that is stored here and that the member may read: naming a hash must not reveal it."""
    found = _BLOB.search(directory_of(community).profile(pubkey).picture)
    media = community.readable_media(pubkey, found[1]) if found else None
    return media if media and is_image(media.type) else None


async def set_square_picture(member: Member, data: bytes) -> None:
    """Keep the middle square of an image, upright and without its metadata."""
    check_picture(data)
    await set_picture(member, await trio.to_thread.run_sync(_square, data))


async def copy_picture(source: Community, member: Member) -> None:
    """Give a member the picture that they have in another community, if any."""
    if media := picture_of(source, member.pubkey):
        await set_picture(member, await trio.Path(media.path).read_bytes())
    elif (address := directory_of(source).profile(member.pubkey).picture).startswith("https://"):
        await member.update_profile(picture=address)


def _square(data: bytes) -> bytes:
    from PIL import Image, ImageOps

    from buzznode.store.images import without_metadata

    with Image.open(BytesIO(without_metadata(data))) as image:
        side = min(_SIDE_PIXELS, *image.size)
        square = ImageOps.fit(image.convert("RGBA"), (side, side), Image.Resampling.LANCZOS)
    out = BytesIO()
    square.save(out, "WEBP", quality=90)
    return out.getvalue()
