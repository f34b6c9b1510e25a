"""Bringing an identity to an unused node: a backup, a device link or a key."""

from contextlib import AsyncExitStack

from starlette.responses import Response

from buzznode.errors import BuzzError
from buzznode.web.api import Call
from buzznode.web.operations_route import WorkResponse
from buzznode.web.pages import Command, Page, Visit
from buzznode.web.succession import is_unused
from buzznode.web.views.steps import fields, spooled

page = Page()
page.commands = lambda visit: (
    [Command("Restore a backup, or use your key", "upload", {"data-dialog": "/dialogs/succession"})]
    if _is_offered(visit)
    else []
)


@page.slot("identity")
def offer(visit: Visit, subject: None) -> str | None:
    return visit.render("succession/offer.html") if _is_offered(visit) else None


@page.get("/dialogs/succession")
async def choose(visit: Visit) -> str:
    return visit.render("succession/choose.html")


@page.post("/dialogs/succession")
async def take_over(visit: Visit) -> Response:
    if (succession := visit.node.succession) is None:
        raise BuzzError("this node is temporary, so no other can take its place")
    passphrase, upload = str((await fields(visit)).get("passphrase", "")), AsyncExitStack()
    path = await upload.enter_async_context(spooled(visit))

    async def work(call: Call) -> str:
        async with upload:
            successor = await succession.prepare(path, passphrase)
        return str(visit.render("succession/done.html", successor=successor))

    return WorkResponse(visit.node, visit.request, "succession", work, succession.begin)


def _is_offered(visit: Visit) -> bool:
    return visit.node.succession is not None and is_unused(visit.node)
