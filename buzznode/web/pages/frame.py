"""What surrounds every page: the sidebar, its menus and the command palette."""

from starlette.responses import Response

from buzznode.chat.member import Member
from buzznode.community.community import Community
from buzznode.errors import BuzzError
from buzznode.web import unread
from buzznode.web.pages import Command, Link, Page, Visit, pages, redirect, repair
from buzznode.web.views import rooms
from buzznode.web.views.people import person

page = Page()

_THEMES = [
    Command("Light theme", "sun", {"data-theme": "light"}),
    Command("Dark theme", "moon", {"data-theme": "dark"}),
    Command("System theme", "screen", {"data-theme": "system"}),
]
page.commands = lambda visit: [
    *_THEMES,
    Command("Desktop notifications on or off", "bell", {"data-notifications": ""}),
    Command("Keyboard shortcuts", "keyboard", {"data-dialog": "/shortcuts"}),
]


@page.get("/")
async def landing(visit: Visit) -> Response | str:
    if visit.community_name:
        try:
            visit.node.communities.id_of(visit.community_name)
        except BuzzError:  # it was renamed or replaced since the tab was opened
            return redirect("/")
    if visit.is_set_aside:
        return redirect(visit.link("/repair"))
    if path := next(filter(None, (each.landing(visit) for each in pages())), None):
        return redirect(path)
    if not any(visit.node.communities):
        return visit.render("frame/no_community.html")
    listed = [room for section in rooms.sections(visit, {}) for room in section.rooms]
    first = min(listed, key=lambda room: room.title != "general", default=None)
    return redirect(visit.link(f"/chat/{first.id}" if first else "/channels"))


@page.get("/sidebar")
async def sidebar(visit: Visit) -> str:
    if _lacks_community(visit):
        return visit.render("frame/sidebar.html", links=_links(visit), sections=[], me=None, elsewhere=0)
    others = [community for community in visit.node.communities if community is not visit.community]
    return visit.render(
        "frame/sidebar.html",
        sections=rooms.sections(visit, await unread.tallies(visit.node.db, visit.me)),
        elsewhere=sum([await _mentions(visit, community) for community in others]),
        links=_links(visit),
        me=person(visit, visit.me.pubkey),
    )


@page.get("/communities")
async def communities(visit: Visit) -> str:
    if visit.is_set_aside:
        return visit.render("repair/others.html")
    listed = [(community, await _mentions(visit, community)) for community in list(visit.node.communities)]
    return visit.render("frame/communities.html", communities=listed)


@page.get("/preferences")
async def preferences(visit: Visit) -> str:
    return visit.render("frame/preferences.html", themes=_THEMES)


@page.get("/shortcuts")
async def shortcuts(visit: Visit) -> str:
    return visit.render("frame/shortcuts.html")


@page.get("/palette")
async def palette(visit: Visit) -> str:
    links = [Command(link.label, link.icon, {"href": visit.link(link.path)}) for link in _links(visit)]
    if _lacks_community(visit):
        return visit.render("frame/palette.html", commands=[*links, *page.commands(visit)])
    places = [
        Command(room.title, room.icon, {"href": visit.link(f"/chat/{room.id}")}, section.title)
        for section in rooms.sections(visit, {})
        for room in section.rooms
    ]
    places += links
    places += [
        Command(community.name, "people", {"href": f"/?community={community.id}"}, "Communities")
        for community in visit.node.communities
        if community is not visit.community
    ]
    commands = [command for each in pages() for command in each.commands(visit)]
    return visit.render("frame/palette.html", commands=places + commands)


def _lacks_community(visit: Visit) -> bool:
    return visit.is_set_aside or not any(visit.node.communities)


def _links(visit: Visit) -> list[Link]:
    offering = [repair.page] if visit.is_set_aside else pages()
    return sorted((link for each in offering for link in each.links(visit)), key=lambda link: link.order)


async def _mentions(visit: Visit, community: Community) -> int:
    tallies = await unread.tallies(visit.node.db, Member(community, visit.node.owner))
    return sum(tally.mentions for tally in tallies.values())
