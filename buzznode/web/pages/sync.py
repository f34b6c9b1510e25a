"""Peers, invites, the hosted outbox and the owner's devices."""

import socket

from buzznode.agents.life import moving
from buzznode.sync.listening import PUBLIC_PORT
from buzznode.web.pages import Command, Link, Page, Visit
from buzznode.web.views.agents import channel_choices
from buzznode.web.views.steps import fields

page = Page()
page.links = lambda visit: [Link("Sync", "/sync", "sync", 70, _refused(visit))]
page.commands = lambda visit: [
    Command("Invite someone", "link", {"data-dialog": "/dialogs/invite"}),
    Command("Add a peer, or join a community", "sync", {"data-dialog": "/dialogs/add-peer"}),
]

_LISTED_UNSENT = 100


def _refused(visit: Visit) -> int:
    replica = visit.community.replica if any(visit.node.communities) else None
    return replica.outbox.count("refused") if replica else 0


@page.get("/sync")
async def sync(visit: Visit) -> str:
    community = visit.community if any(visit.node.communities) else None
    unsent = await visit.call("outbox.list") if community and community.replica else []
    return visit.render(
        "sync/sync.html",
        community=community,
        peers=await visit.call("peer.list"),
        incoming=await visit.call("peer.incoming"),
        unsent=sorted(unsent, key=lambda item: item["state"] != "refused")[:_LISTED_UNSENT],
        unsent_count=len(unsent),
        devices=await visit.call("device.list") if community else [],
        arrivals=moving.arrivals(visit.node.runner),
    )


@page.get("/dialogs/add-peer")
async def add_peer(visit: Visit) -> str:
    return visit.render("sync/add_peer.html", channels=channel_choices(visit))


@page.get("/dialogs/join-hosted")
async def join_hosted(visit: Visit) -> str:
    return visit.render("sync/join_hosted.html")


@page.get("/dialogs/listen")
async def listen(visit: Visit) -> str:
    return visit.render("sync/listen.html", host=socket.gethostname(), port=PUBLIC_PORT)


@page.get("/dialogs/invite")
async def invite(visit: Visit) -> str:
    mailboxes = [link.peer for link in visit.node.sync.links(visit.community) if link.peer.kind == "mailbox"]
    return visit.render("sync/invite.html", mailboxes=mailboxes)


@page.post("/dialogs/invite")
async def make_invite(visit: Visit) -> str:
    given = await fields(visit)
    invite = await visit.call("peer.invite", **given)
    return visit.render("sync/invite_link.html", invite=invite, is_enrolled="member" in given)


@page.get("/dialogs/name-device")
async def name_device(visit: Visit) -> str:
    here = next((device for device in await visit.call("device.list") if device["here"]), None)
    return visit.render("sync/name_device.html", name=here["name"] if here else "")
