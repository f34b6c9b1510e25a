"""History as files: export, import with a preview, the exchange folder, backups and device links."""

from collections.abc import Iterator
from contextlib import AsyncExitStack
from datetime import date
from pathlib import Path
from typing import Literal

from starlette.responses import Response

from buzznode.relay.streaming import ClosingResponse
from buzznode.web.api import Call, perform
from buzznode.web.operations_route import WorkResponse
from buzznode.web.pages import Command, Page, Visit
from buzznode.web.views.steps import fields, spooled

page = Page()
page.commands = lambda visit: [
    Command("Export history", "download", {"data-dialog": "/dialogs/export-history"}),
    Command("Import history", "upload", {"data-dialog": "/dialogs/import-history"}),
]

_CHUNK_BYTES = 2**20


@page.get("/dialogs/export-history")
async def export(visit: Visit) -> str:
    members = [each for each in await visit.call("member.list") if each["role"] != "agent"]
    return visit.render("sync/export.html", members=members)


@page.get("/sync/export")
async def download(visit: Visit, format: Literal["db", "jsonl"], member: str = "") -> Response:
    folder = visit.node.communities.scratch()
    path = Path(folder.name, "export")
    try:
        await visit.call("db.export", path=str(path), member=member or None, jsonl=format == "jsonl")
    except BaseException:
        folder.cleanup()
        raise

    def chunks() -> Iterator[bytes]:
        with folder, path.open("rb") as file:
            yield from iter(lambda: file.read(_CHUNK_BYTES), b"")

    # With its length given, a download that is cut short fails rather than saving half a file.
    length = {"Content-Length": str(path.stat().st_size)}
    return ClosingResponse(chunks(), headers=length, media_type="application/octet-stream")


@page.get("/dialogs/import-history")
async def choose(visit: Visit) -> str:
    return visit.render("sync/import.html")


@page.post("/dialogs/import-history")
async def import_(visit: Visit, apply: bool = False) -> Response:
    """The browser sends the file again to apply it, so that nothing waits on disk after a preview."""
    upload = AsyncExitStack()
    path = await upload.enter_async_context(spooled(visit))

    async def work(call: Call) -> str:
        async with upload:
            report = await perform(call, "db.import", {"path": str(path), "dry_run": not apply})
        return str(visit.render("sync/imported.html", report=report))

    return WorkResponse(visit.node, visit.request, "db.import", work)


@page.get("/dialogs/exchange")
async def exchange(visit: Visit) -> str:
    return visit.render("sync/exchange.html")


@page.post("/dialogs/exchange")
async def do_exchange(visit: Visit) -> str:
    return visit.render("sync/exchanged.html", done=await visit.call("db.exchange", **await fields(visit)))


@page.get("/dialogs/backup")
async def backup(visit: Visit) -> str:
    return visit.render("sync/backup.html", path=Path.home() / f"buzznode-backup-{date.today()}.zip")


@page.get("/dialogs/link-device")
async def link_device(visit: Visit) -> str:
    return visit.render("sync/link_device.html", path=Path.home() / "buzznode-device.link")
