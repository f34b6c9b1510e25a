"""Finding, creating and running channels: their members, settings, folder and canvas."""

from buzznode.chat import canvas
from buzznode.community.roles import RANKS, is_admin
from buzznode.community.state import Channel
from buzznode.web.markup.background import rendered
from buzznode.web.markup.prose import markdown
from buzznode.web.pages import Command, Page, Visit
from buzznode.web.views.people import Person, listed, person
from buzznode.web.views.rooms import room

page = Page()
page.commands = lambda visit: [
    Command("New channel", "plus", {"data-dialog": "/dialogs/new-channel"}),
    Command("New message", "plus", {"data-dialog": "/dialogs/new-message"}),
    Command("New Solo chat", "plus", {"data-dialog": "/dialogs/new-solo"}),
    Command("All channels", "hash", {"href": visit.link("/channels")}),
]

_REVISIONS = 10


@page.get("/channels")
async def browse(visit: Visit) -> str:
    shared = sorted((c for c in visit.me.channels() if not c.is_dm), key=lambda channel: channel.archived)
    return visit.render("channels/browse.html", channels=[(c, room(visit, c)) for c in shared])


@page.get("/dialogs/new-channel")
async def new_channel(visit: Visit) -> str:
    return visit.render("channels/new.html", people=[each for each in _others(visit) if each.is_agent])


@page.get("/dialogs/new-message")
async def new_message(visit: Visit) -> str:
    return visit.render("channels/new_message.html", people=_others(visit))


@page.get("/dialogs/new-solo")
async def new_solo(visit: Visit) -> str:
    return visit.render("channels/new_solo.html", people=[each for each in _others(visit) if each.is_agent])


@page.get("/chat/{channel}/add")
async def add_member(visit: Visit, channel: str) -> str:
    found = visit.me.channel(channel)
    outsiders = [each for each in _others(visit) if each.pubkey not in found.members]
    return visit.render("channels/add.html", channel=found, people=outsiders)


@page.get("/chat/{channel}/members")
async def members(visit: Visit, channel: str) -> str:
    found = visit.me.channel(channel)
    people = sorted(listed(visit, found.members), key=lambda each: -RANKS[found.members[each.pubkey]])
    return _pane(visit, "members", found, people=people)


@page.get("/chat/{channel}/members/{pubkey}")
async def member_menu(visit: Visit, channel: str, pubkey: str) -> str:
    return _pane(visit, "member_menu", visit.me.channel(channel), person=person(visit, pubkey))


@page.get("/chat/{channel}/settings")
async def settings(visit: Visit, channel: str) -> str:
    found = visit.me.channel(channel)
    binding = visit.node.runner.folders.binding(visit.community.id, found.id)
    return _pane(visit, "settings", found, binding=binding)


@page.get("/chat/{channel}/canvas")
async def show_canvas(visit: Visit, channel: str, revision: str = "", edit: bool = False) -> str:
    me = visit.me
    found = me.channel(channel)
    history = await canvas.history(me, found, _REVISIONS)
    shown = canvas.revision(me, found, revision) if revision else next(iter(history), None)
    body = await rendered(markdown, shown.content) if shown and not edit else ""
    return _pane(visit, "canvas", found, shown=shown, body=body, history=history, edit=edit)


def _pane(visit: Visit, name: str, channel: Channel, **context: object) -> str:
    runs_it = is_admin(channel.members.get(visit.me.pubkey))
    return visit.render(
        f"channels/{name}.html", channel=channel, room=room(visit, channel), runs_it=runs_it, **context
    )


def _others(visit: Visit) -> list[Person]:
    return listed(visit, (key for key in visit.me.directory.choosable() if key != visit.me.pubkey))
