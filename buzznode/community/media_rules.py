"""Who may read a blob, and what an `imeta` tag may say of one."""

import re
from collections.abc import Callable, Collection

from buzznode.community.shape import require
from buzznode.errors import Refused
from buzznode.nostr.event import Event, Tag
from buzznode.store.media import THUMBNAIL_SUFFIX, Media, MediaStore
from buzznode.store.media_types import VIDEO, is_image
from buzznode.store.query import Scope

MAX_FILENAME_BYTES = 255
NOT_IN_A_FILENAME = re.compile(r"[/\\\x00-\x1f\x7f-\x9f]")
_REQUIRED = {"url", "m", "x", "size"}
_FOR_VIDEO = {"duration", "bitrate", "image"}
_KEYS = _REQUIRED | _FOR_VIDEO | {"dim", "blurhash", "alt", "thumb", "fallback", "filename"}
_URL = re.compile(r"(?:(https?://[^/]+)(?:/c/[0-9a-f]{64})?)?(/media/([0-9a-f]{64})\.[a-z0-9.]{1,9})")
_LOOPBACK = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:[0-9]+)?")

Find = Callable[[str], Media | None]


def may_read_blob(store: MediaStore, scope_of: Callable[[str], Scope], reader: str, blob: str) -> bool:
    """The right starts with those who hold the bytes, and passes to whoever can read a link of theirs."""
    entitled = store.holders(blob)
    if reader in entitled:
        return True
    links = store.links(blob)
    while passing := [link for link in links if link.event.pubkey in entitled]:
        links = [link for link in links if link.event.pubkey not in entitled]
        for candidate in {reader, *(link.event.pubkey for link in links)}:
            scope = scope_of(candidate)
            if any(scope.admits(link.event, link.channel) for link in passing):
                entitled.add(candidate)
        if reader in entitled:
            return True
    return False


def imeta_fields(tag: Tag) -> dict[str, str]:
    """As its author gave them, unchecked."""
    return dict(item.partition(" ")[::2] for item in tag[1:])


def check_imeta(event: Event, find: Find, origins: Collection[str]) -> None:
    """`find` gives only what the author may read, so that a refusal does not say what else is stored."""
    for tag in event.tags:
        if tag[0] == "imeta":
            _check_tag(_checked_fields(tag), find, origins)


def _checked_fields(tag: Tag) -> dict[str, str]:
    fields: dict[str, str] = {}
    for item in tag[1:]:
        key, _, value = item.partition(" ")
        require(key in _KEYS, f"disallowed imeta key: {key[:32]}")
        require(key not in fields or key == "fallback", f"duplicate imeta key: {key}")
        fields[key] = value
    require(fields.keys() >= _REQUIRED, "imeta tag must include url, m, x, and size")
    return fields


def _check_tag(fields: dict[str, str], find: Find, origins: Collection[str]) -> None:
    def local(key: str) -> tuple[str, str]:
        """The path and the hash in a URL."""
        url = _URL.fullmatch(fields[key])
        if not url or (url[1] and url[1] not in origins and not _LOOPBACK.fullmatch(url[1])):
            raise Refused(f"invalid: imeta {key} must be a local /media/ path")
        return url[2], url[3]

    path, blob = local("url")
    require(blob == fields["x"], "imeta url hash does not match x")
    media = find(blob)
    if media is None:
        raise Refused(f"invalid: imeta references nonexistent blob: {blob}")
    require(fields["m"] == media.type, f"imeta m does not match stored MIME ({media.type})")
    require(fields["size"] == str(media.size), f"imeta size does not match stored size ({media.size})")
    require(path == media.url, "imeta url extension does not match m")
    require(
        media.type == VIDEO or _FOR_VIDEO.isdisjoint(fields),
        "imeta duration, bitrate and image are only valid for video/mp4",
    )
    if "thumb" in fields:
        require(
            local("thumb")[0] == media.thumbnail_url, f"imeta thumb must be this image's {THUMBNAIL_SUFFIX}"
        )
    if "image" in fields:
        path, blob = local("image")
        poster = find(blob)
        require(poster and is_image(poster.type) and path == poster.url, "imeta image must be a stored image")
    if (name := fields.get("filename")) is not None:
        require(
            0 < len(name.encode()) <= MAX_FILENAME_BYTES and not NOT_IN_A_FILENAME.search(name),
            f"imeta filename must be 1 to {MAX_FILENAME_BYTES} bytes, with no slash or control character",
        )
