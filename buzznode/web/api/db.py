"""History as files: export, import, the exchange stick and backups. Paths are on the node's machine."""

from pathlib import Path

from buzznode.errors import BuzzError
from buzznode.sync.files import backup as backups
from buzznode.sync.files import exchange as stick
from buzznode.sync.files import exporting, importing
from buzznode.web.api import Call, operation


def full_path(text: str) -> Path:
    if not Path(text).is_absolute() or "\0" in text:
        raise BuzzError(f"{text!r} is not a full path")
    return Path(text)


def _progress(call: Call) -> importing.OnProgress:
    return lambda done, total: call.emit({"done": done, "total": total})


async def _record_wakes(call: Call) -> None:
    """So that whoever looks next sees the mentions that have just arrived."""
    for community in list(call.node.communities):
        await call.node.runner.catch_up(community)


@operation
async def export(call: Call, path: str, member: str | None = None, jsonl: bool = False) -> exporting.Exported:
    """With no member, only what is open to all of them."""
    pubkey = None if member is None else call.me.directory.find(member)
    return await exporting.export(call.community, full_path(path), pubkey, jsonl=jsonl)


@operation
async def import_(call: Call, path: str, dry_run: bool = False) -> importing.Imported:
    """Emits `{done, total}` as it goes. A dry run gives the same report, and keeps nothing."""
    report = await importing.import_file(
        call.node.communities, call.community, full_path(path), _progress(call), dry_run=dry_run
    )
    await _record_wakes(call)
    return report


@operation
async def exchange(call: Call, folder: str) -> stick.Exchanged:
    """For every community, unless one is selected by name."""
    node, only = call.node, call.community if call.community_name else None
    visit = stick.Visit(node.db, node.communities, node.owner, full_path(folder), only)
    await visit.read(_progress(call))
    await _record_wakes(call)  # first, so that senders see on this same trip that a mention is held
    return await visit.write()


@operation
async def backup(call: Call, path: str, passphrase: str) -> backups.Summary:
    node = call.node
    return await backups.back_up(node.home, node.db, node.keys, node.communities, full_path(path), passphrase)
