"""What can be done with one message, and the files that messages carry."""

from starlette.responses import FileResponse, Response

from buzznode.agents.life.pictures import picture_of
from buzznode.chat import reading
from buzznode.chat.attachments import attach
from buzznode.community.live_content import speaks_for
from buzznode.community.roles import is_admin
from buzznode.errors import BuzzError
from buzznode.relay.blossom import media_response
from buzznode.store.media_types import OPAQUE, check_size
from buzznode.web.pages import Page, Visit, json_response

page = Page()

_EMOJI = "👍 ✅ 👀 🎉 ❤️ 😄 🙏 🔥 🚀 💯 🤔 😮 😢 👎 ❌ ⚠️ 🐛 💡 👏 🙌 ⏳ 📌 🐝 🍯"


@page.get("/messages/{message}/menu")
async def menu(visit: Visit, message: str) -> str:
    me, state = visit.me, visit.community.state
    found = await _message(visit, message)
    is_own = speaks_for(state, me.pubkey, found.event.pubkey)
    moderates = is_admin(me.channel(found.channel).members.get(me.pubkey))
    return visit.render("chat/message_menu.html", message=found, is_own=is_own, moderates=moderates)


@page.get("/messages/{message}/reactions")
async def reactions(visit: Visit, message: str) -> str:
    return visit.render("chat/reactions.html", message=message, emoji=_EMOJI.split())


@page.get("/messages/{message}/edit")
async def edit(visit: Visit, message: str) -> str:
    found = await _message(visit, message)
    if not speaks_for(visit.community.state, visit.me.pubkey, found.event.pubkey):
        raise BuzzError("you can edit only your own messages and your agents'")
    return visit.render("chat/edit.html", message=found)


@page.get("/messages/{message}/text")
async def text(visit: Visit, message: str) -> Response:
    return Response((await _message(visit, message)).text, media_type="text/plain")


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


async def _message(visit: Visit, message: str) -> reading.Message:
    return (await reading.with_edits(visit.me, [visit.me.message(message)]))[0]
