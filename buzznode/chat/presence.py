"""What a member says of themselves: their picture, their status, and that they are here or typing."""

from typing import Literal, NamedTuple

from buzznode.chat.attachments import store_media
from buzznode.chat.member import Member
from buzznode.community.state import Channel
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.threads import reply_tags
from buzznode.store.media_types import is_image, type_of

Presence = Literal["online", "away", "offline"]
MAX_STATUS_CHARACTERS = 280
_STATUS_ADDRESS = "general"


class Status(NamedTuple):
    text: str
    emoji: str


async def announce(member: Member, presence: Presence) -> None:
    """It lapses after three minutes, so repeat it every minute."""
    await member.publish(kinds.PRESENCE, [["status", presence]], presence)


async def typing(member: Member, channel: Channel, root: str | None = None) -> None:
    await member.publish(kinds.TYPING, [["h", channel.id], *(reply_tags(root) if root else ())])


async def set_status(member: Member, status: Status) -> None:
    if len(status.text + status.emoji) > MAX_STATUS_CHARACTERS:
        raise BuzzError(f"a status has at most {MAX_STATUS_CHARACTERS} characters")
    tags = [["emoji", status.emoji]] if status.emoji else []
    await member.replace(kinds.STATUS, _STATUS_ADDRESS, tags, status.text)


def status_of(viewer: Member, pubkey: str) -> Status:
    stored = viewer.community.log.current(pubkey, kinds.STATUS, _STATUS_ADDRESS)
    said = (stored.event.content, stored.event.tag("emoji") or "") if stored else ("", "")
    return Status(*(each[:MAX_STATUS_CHARACTERS] for each in said))


def check_picture(image: bytes) -> None:
    if not is_image(type_of(image)):
        raise BuzzError("a picture must be a PNG, JPEG, GIF or WebP image")


async def set_picture(member: Member, image: bytes | None) -> None:
    url = None
    if image is not None:
        check_picture(image)
        url = (await store_media(member.community, member.pubkey, image)).url
    await member.update_profile(picture=url)
