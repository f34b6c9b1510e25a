"""Uploads, attachments and members' pictures."""

from starlette.responses import FileResponse, Response

from buzznode.agents.life.pictures import picture_of
from buzznode.chat.attachments import attach
from buzznode.errors import BuzzError
from buzznode.relay.blossom import media_response
from buzznode.store.media_types import OPAQUE, check_size
from buzznode.web.pages import Page, Visit, json_response

page = Page()


@page.post("/uploads")
async def upload(visit: Visit, name: str) -> Response:
    check_size(OPAQUE, int(visit.request.headers.get("content-length", 0)))
    return json_response(await attach(visit.me, await visit.request.body(), name))


@page.file("/files/media/{name}")
async def file(visit: Visit, name: str) -> Response:
    return await media_response(visit.community, visit.request, visit.me.pubkey, name)


@page.file("/pictures/{pubkey}/{sha256}")
async def picture(visit: Visit, pubkey: str, sha256: str) -> Response:
    media = picture_of(visit.community, pubkey)
    if media is None or media.sha256 != sha256:
        raise BuzzError("there is no such picture")
    return FileResponse(
        media.path, headers={"Cache-Control": "private, max-age=86400"}, media_type=media.type
    )
