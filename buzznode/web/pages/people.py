"""The community's members, and each one's profile."""

from buzznode.chat.presence import status_of
from buzznode.community.roles import is_admin
from buzznode.nostr.nip19 import npub
from buzznode.web.pages import Command, Page, Visit
from buzznode.web.views.people import listed, person
from buzznode.web.views.rooms import room

page = Page()
page.commands = lambda visit: [Command("Members", "people", {"href": visit.link("/members")})]


@page.get("/members")
async def members(visit: Visit) -> str:
    people = listed(visit, visit.me.directory.everyone())
    return visit.render("people/members.html", people=people, is_admin=_is_admin(visit))


@page.get("/people/{member}")
async def profile(visit: Visit, member: str) -> str:
    me = visit.me
    pubkey = me.directory.find(member)
    return visit.render(
        "people/profile.html",
        person=person(visit, pubkey),
        profile=me.directory.profile(pubkey),
        status=status_of(me, pubkey),
        npub=npub(pubkey),
        agent=visit.node.runner.agents.get(pubkey),
        rooms=[room(visit, each) for each in me.channels() if pubkey in each.members and not each.is_dm],
        is_admin=_is_admin(visit),
    )


@page.get("/dialogs/add-member")
async def add_member(visit: Visit) -> str:
    return visit.render("people/add.html")


def _is_admin(visit: Visit) -> bool:
    return is_admin(visit.community.state.roster.get(visit.me.pubkey))
