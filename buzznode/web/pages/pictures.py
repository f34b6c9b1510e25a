"""Changing the picture of the owner, or of one of their agents."""

from buzznode.agents.life.pictures import MAX_PICTURE_BYTES, picture_of
from buzznode.web.pages import Page, Visit
from buzznode.web.views.steps import uploaded

page = Page()


@page.slot("profile")
def own_button(visit: Visit, pubkey: str) -> str | None:
    return visit.render("people/picture_button.html") if pubkey == visit.me.pubkey else None


@page.get("/dialogs/picture/{pubkey}")
async def picture(visit: Visit, pubkey: str) -> str:
    others = (each for each in visit.node.communities if each is not visit.community)
    sources = [community for community in others if picture_of(community, pubkey)]
    return visit.render("people/picture.html", pubkey=pubkey, agent=_agent(visit, pubkey), sources=sources)


@page.post("/dialogs/picture/{pubkey}")
async def set_picture(visit: Visit, pubkey: str) -> str:
    data = await uploaded(visit, MAX_PICTURE_BYTES)
    await visit.call("picture.set", agent=_agent(visit, pubkey), data=data)
    return ""


def _agent(visit: Visit, pubkey: str) -> str | None:
    return None if pubkey == visit.me.pubkey else pubkey
