"""Agents that come and go: files, cards in chat, and the catalog."""

from typing import Any

import msgspec
from starlette.responses import Response

from buzznode.agents.sharing.definition import Offer
from buzznode.agents.sharing.snapshot import MAX_CARD_BYTES
from buzznode.chat.reading import Message
from buzznode.web.pages import Command, Page, Visit
from buzznode.web.views.agents import channel_choices, model_types, type_labels
from buzznode.web.views.steps import uploaded

page = Page()
page.commands = lambda visit: [Command("Import an agent", "upload", {"data-dialog": "/dialogs/import-agent"})]

_CARD_NAMES = (".agent.png", ".agent.json")


@page.slot("message")
def import_button(visit: Visit, message: Message) -> str | None:
    details = (item for tag in message.event.tags if tag[0] == "imeta" for item in tag)
    has_card = any(item.startswith("filename ") and item.lower().endswith(_CARD_NAMES) for item in details)
    return visit.render("sharing/card_button.html", message=message.event.id) if has_card else None


@page.get("/dialogs/import-agent")
async def choose(visit: Visit, message: str = "", listing: str = "") -> str:
    if message:
        return _preview(visit, await visit.call("share.preview", message=message))
    if listing:
        return _preview(visit, (await visit.call("catalog.show", listing=listing))["offer"])
    return visit.render("sharing/import.html")


@page.post("/dialogs/import-agent")
async def preview_upload(visit: Visit) -> str:
    return _preview(visit, await visit.call("share.preview", data=await uploaded(visit, MAX_CARD_BYTES)))


def _preview(visit: Visit, offer: Offer) -> str:
    shown: Any = msgspec.to_builtins(offer)
    return visit.render(
        "sharing/offer.html", offer=shown, types=model_types(visit), channels=channel_choices(visit)
    )


@page.get("/dialogs/export-agent/{agent}")
async def export(visit: Visit, agent: str) -> str:
    made = await visit.call("share.export", agent=agent, format="json")
    return visit.render(
        "sharing/export.html",
        agent=agent,
        definition=made["definition"],
        stem=made["name"].removesuffix(".json"),
        listing=next((each for each in await visit.call("catalog.list") if each["agent"] == agent), None),
        channels=channel_choices(visit),
        types=type_labels(visit),
    )


@page.get("/agents/{agent}/file")
async def file(visit: Visit, agent: str, format: str) -> Response:
    made = await visit.call("share.export", agent=agent, format=format)
    return Response(made["data"], media_type="application/octet-stream")


@page.get("/agents/catalog")
async def catalog(visit: Visit) -> str:
    listings = await visit.call("catalog.list")
    return visit.render("sharing/catalog.html", listings=listings, types=type_labels(visit))
