"""Media over HTTP (Blossom), by Buzz's rules."""

import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Any

import trio
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import BaseRoute, Route

from buzznode.community.community import Community
from buzznode.errors import BuzzError, Refused
from buzznode.nostr.auth import BlossomVerb, check_blossom_auth
from buzznode.nostr.event import is_hex32
from buzznode.relay.access import admit, header_attestation
from buzznode.relay.rates import RateLimited, Rates, account_of
from buzznode.store.media import THUMBNAIL_SUFFIX, Media, Upload
from buzznode.store.media_types import (
    VIDEO,
    InvalidMedia,
    MediaTooLarge,
    UnsupportedMedia,
    check_size,
    is_image,
)
from buzznode.store.mp4 import checked_video

MAX_RANGE_BYTES = 16 * 2**20
MAX_UPLOADS_PER_MEMBER = 8
UPLOAD_SILENCE_SECONDS = 60
_STATUSES = {Refused: 401, RateLimited: 429, MediaTooLarge: 413, UnsupportedMedia: 415, InvalidMedia: 422}
_RANGE = re.compile(r"bytes=([0-9]{0,18})-([0-9]{0,18})")
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'none'",
    "Cache-Control": "private, max-age=31536000, immutable",
}


def routes(community_of: Callable[[Request], Community], rates: Rates) -> list[BaseRoute]:
    uploading: Counter[str] = Counter()

    async def upload(request: Request) -> Response:
        community, blob = community_of(request), request.headers.get("x-sha-256", "")
        if not is_hex32(blob):
            raise Refused("the X-SHA-256 header must hold the file's hash")
        member = await _member(community, request, "upload", blob, rates)
        account = account_of(community, member)
        if uploading[account] >= MAX_UPLOADS_PER_MEMBER:
            raise HTTPException(429, "rate-limited: too many concurrent requests")
        uploading[account] += 1
        try:
            media = await _receive(community, request, member, blob)
        finally:
            uploading[account] -= 1
        origin = f"{request.url.scheme}://{request.url.netloc}"
        community.origins.add(origin)
        return JSONResponse(await _descriptor(media, origin + request.scope.get("root_path", "")))

    async def download(request: Request) -> Response:
        community, name = community_of(request), request.path_params["name"]
        member = await _member(community, request, "get", name.partition(".")[0], rates)
        return await media_response(community, request, member, name)

    return [
        *(Route(path, _answering_errors(upload), methods=["PUT"]) for path in ("/upload", "/media/upload")),
        Route("/media/{name}", _answering_errors(download), methods=["GET"]),
    ]


async def media_response(community: Community, request: Request, reader: str, name: str) -> Response:
    """The answer to `GET /media/<name>` for a reader who has proved who they are."""
    media = community.readable_media(reader, name.partition(".")[0])
    if media is None or f"/media/{name}" not in (media.url, media.thumbnail_url, f"/media/{media.sha256}"):
        return _error(404, "not found")
    if name.endswith(THUMBNAIL_SUFFIX):
        return FileResponse(await community.media.thumbnail(media), headers=_HEADERS, media_type="image/jpeg")
    _narrow_range(request, media.size)
    disposition = "inline" if is_image(media.type) or media.type == VIDEO else "attachment"
    headers = _HEADERS | {"Content-Disposition": disposition, "ETag": f'"{media.sha256}"'}
    return FileResponse(media.path, headers=headers, media_type=media.type)


def _narrow_range(request: Request, size: int) -> None:
    """Leave `FileResponse` one range of bounded length. HTTP lets a server ignore any other."""
    headers = [header for header in request.scope["headers"] if header[0] != b"range"]
    asked = _RANGE.fullmatch(request.headers.get("range", ""))
    if asked and any(asked.groups()):
        start = int(asked[1]) if asked[1] else max(size - int(asked[2]), 0)
        last = int(asked[2]) if all(asked.groups()) else max(size, start)
        if start <= last:
            headers.append((b"range", f"bytes={start}-{min(last, start + MAX_RANGE_BYTES - 1)}".encode()))
    request.scope["headers"][:] = headers


async def _member(community: Community, request: Request, verb: BlossomVerb, blob: str, rates: Rates) -> str:
    event = check_blossom_auth(
        request.headers.get("authorization"), verb, blob, str(request.url), time.time()
    )
    attestation = header_attestation(request.headers)
    if request.state.public:
        rates.spend_sign_in(community, event, attestation)
    try:
        await admit(community, event, attestation)
    except Refused:
        raise HTTPException(403, "relay_membership_required") from None
    return event.pubkey


async def _receive(community: Community, request: Request, member: str, blob: str) -> Media:
    length = request.headers.get("content-length", "")
    declared = int(length) if length.isdecimal() else 0
    check_size(VIDEO, declared)  # the highest cap
    async with community.media.receiving() as upload:
        await _copy_body(request, upload)
        if upload.sha256 != blob:
            raise Refused("the file does not have the hash that was signed")
        return await community.media.keep(upload, [member])


async def _copy_body(request: Request, upload: Upload) -> None:
    with trio.move_on_after(UPLOAD_SILENCE_SECONDS) as silence:
        try:
            async with aclosing(request.stream()) as chunks:
                async for chunk in chunks:
                    await upload.write(chunk)
                    silence.relative_deadline = UPLOAD_SILENCE_SECONDS
            return
        except ClientDisconnect:
            pass
    raise HTTPException(408, "the upload stopped before its end")


async def _descriptor(media: Media, base: str) -> dict[str, Any]:
    fields = {
        "url": base + media.url,
        "sha256": media.sha256,
        "size": media.size,
        "type": media.type,
        "uploaded": media.uploaded,
        "dim": media.dim,
        "thumb": media.thumbnail_url and base + media.thumbnail_url,
    }
    if media.type == VIDEO:
        fields["duration"] = (await trio.to_thread.run_sync(checked_video, media.path)).seconds
    return {name: value for name, value in fields.items() if value}


def _answering_errors(
    handler: Callable[[Request], Awaitable[Response]],
) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        try:
            return await handler(request)
        except HTTPException as error:
            return _error(error.status_code, error.detail)
        except BuzzError as error:
            if status := _STATUSES.get(type(error)):
                return _error(status, str(error))
            raise

    return endpoint


def _error(status: int, text: str) -> Response:
    return JSONResponse({"error": text}, status)
