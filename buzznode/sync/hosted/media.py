"""Attachments, both ways. A file is asked of the relay alone, by its hash, whatever a link says."""

import logging
import re
from collections.abc import Collection

from buzznode.community.media_rules import imeta_fields
from buzznode.errors import Refused
from buzznode.nostr.event import Event, Tag, encode, is_hex32
from buzznode.store.database import Connection, fetch
from buzznode.store.entry import Origin, linked_media
from buzznode.store.media import IS_MEDIA_LINK, LINKED_BLOB, THUMBNAIL_SUFFIX
from buzznode.store.media_types import OPAQUE, TYPES, InvalidMedia, MediaTooLarge, is_image
from buzznode.sync.hosted.bridge import Descriptor, Identity, RateLimited, RelayFault
from buzznode.sync.hosted.session import Session

#: A link to this node's own copy: a bare path, or one on loopback.
_LOCAL_LINK = re.compile(
    r"(?:https?://(?:localhost|127\.0\.0\.1|\[::1\])(?::[0-9]+)?(?:/c/[0-9a-f]{64})?|(?<![\w/.:\]-]))"
    r"/media/([0-9a-f]{64})((?:\.[a-z0-9]+)*)"
)

logger = logging.getLogger(__name__)


def local_imeta(tag: Tag) -> Tag:
    """The tag as it would be had the file been attached here, so that it points at our copy."""
    fields = imeta_fields(tag)
    if not is_hex32(blob := fields.get("x", "")):
        return tag
    media_type = fields["m"] if fields.get("m") in TYPES else OPAQUE
    fields |= {"url": f"/media/{blob}.{TYPES[media_type].extension}", "m": media_type}
    if fields.pop("thumb", None) and is_image(media_type):
        fields["thumb"] = f"/media/{blob}{THUMBNAIL_SUFFIX}"
    return ["imeta", *(f"{key} {value}" for key, value in fields.items() if key not in ("image", "fallback"))]


async def upload_attachments(session: Session, who: Identity, event: Event) -> tuple[list[Tag], str]:
    """The event's tags and content, with the relay's links in place of ours. Raises `Refused`."""
    uploaded: dict[str, Descriptor] = {}
    for blob in sorted(linked_media(encode(event))):
        if media := session.community.readable_media(event.pubkey, blob):
            uploaded[blob] = await session.bridge.upload(who, media)

    def link(found: re.Match[str]) -> str:
        if (stored := uploaded.get(found[1])) is None:
            return found[0]
        return (found[2] == THUMBNAIL_SUFFIX and stored.thumb) or stored.url

    def imeta(tag: Tag) -> Tag:
        if (stored := uploaded.get(imeta_fields(tag).get("x", ""))) is None:
            return tag
        # The relay judges a file's type for itself, and may have made no thumbnail.
        theirs = {"url": stored.url, "m": stored.type, "thumb": stored.thumb}
        fields = (item.partition(" ")[::2] for item in tag[1:])
        kept = ((key, theirs.get(key, _LOCAL_LINK.sub(link, value))) for key, value in fields)
        return ["imeta", *(f"{key} {value}" for key, value in kept if value)]

    tags = [imeta(tag) if tag[0] == "imeta" else tag for tag in event.tags]
    return tags, _LOCAL_LINK.sub(link, event.content) if uploaded else event.content


class Downloads:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._store = session.community.media
        self.unavailable: set[str] = set()  # not asked for again on this connection
        self._position = 0

    async def fetch_missing(self) -> None:
        log = self._session.log
        self._position = log.head
        for blob in await log.db.read(_missing):
            await self._fetch_linked(blob)

    async def follow(self) -> None:
        """Until cancelled, fetch what has come since `fetch_missing`."""
        while True:
            entries, self._position = await self._session.log.after(self._position)
            for blob in {blob for entry in entries for blob in linked_media(entry.json)}:
                await self._fetch_linked(blob)

    async def fetch(self, blob: str, holders: Collection[str]) -> None:
        """The relay gives a file to any member who knows its hash, so a link counts as holding it."""
        while blob not in self.unavailable and not self._store.get(blob):
            try:
                async with self._store.receiving() as upload:
                    await self._session.bridge.download(self._session.owner, blob, upload)
                    if upload.sha256 != blob:
                        raise InvalidMedia("its bytes do not match its hash")
                    await self._store.keep(upload, holders, lenient=True)
            except RateLimited as limit:
                await limit.wait()
            except (Refused, RelayFault, InvalidMedia, MediaTooLarge) as error:
                logger.warning("could not fetch the attachment %s: %s", blob, error)
                self.unavailable.add(blob)

    async def _fetch_linked(self, blob: str) -> None:
        if holders := {link.event.pubkey for link in self._store.links(blob) if link.origin != Origin.LIVE}:
            await self.fetch(blob, holders)


def _missing(db: Connection) -> list[str]:
    sql = (
        f"SELECT blob FROM (SELECT {LINKED_BLOB} AS blob, max(created_at) AS linked FROM tags"
        f" WHERE {IS_MEDIA_LINK} GROUP BY key) WHERE blob NOT IN (SELECT sha256 FROM media)"
        " ORDER BY linked DESC"
    )
    return [blob for (blob,) in fetch(db, sql)]
