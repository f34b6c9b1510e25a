"""What can be done with one message."""

from starlette.responses import Response

from buzznode.chat import reading
from buzznode.community.live_content import speaks_for
from buzznode.community.roles import is_admin
from buzznode.errors import BuzzError
from buzznode.web.pages import Page, Visit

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


async def _message(visit: Visit, message: str) -> reading.Message:
    return (await reading.with_edits(visit.me, [visit.me.message(message)]))[0]
