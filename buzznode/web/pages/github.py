"""Pull requests: their state under a message that links them, and their side pane.

No request here waits for GitHub. The plugin answers with what it has, and announces what it then reads.
"""

from typing import Any

from buzznode.chat.reading import Message
from buzznode.errors import BuzzError
from buzznode.plugins.github.links import links_in
from buzznode.web.pages import Command, Page, Visit

page = Page()
page.commands = lambda visit: [
    Command("GitHub comment authors", "pull", {"href": visit.link("/settings/plugins/github")}, "Settings")
]

_MAX_LINKS = 5  # under one message


@page.slot("message")
def under_message(visit: Visit, message: Message) -> str | None:
    links = links_in(message.text)[:_MAX_LINKS] if "/pull/" in message.text else []
    return visit.render("github/region.html", links=links) if links else None


@page.get("/github/links")
async def links(visit: Visit, urls: str) -> str:
    try:
        pulls = await _glance(visit, urls.split()[:_MAX_LINKS], details=False)
    except BuzzError:  # the plugin is off, and the message's own links still work
        pulls = []
    return visit.render("github/links.html", pulls=pulls)


@page.get("/github/pull")
async def pull(visit: Visit, url: str) -> str:
    (shown,) = await _glance(visit, [url], details=True)
    return visit.render("github/pull.html", pull=shown)


async def _glance(visit: Visit, urls: list[str], *, details: bool) -> Any:
    arguments = {"urls": urls, "details": details}
    return await visit.call("plugin.call", plugin="github", operation="glance", arguments=arguments)
