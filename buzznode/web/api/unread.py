"""Marking messages as read."""

from buzznode.web import unread
from buzznode.web.api import Call, operation


@operation
async def clear(call: Call, channel: str, seqs: list[int] | None = None) -> None:
    """The messages with these numbers in the log, or else all of the channel's."""
    await unread.mark_read(call.node.db, call.me, call.me.channel(channel).id, seqs)
    call.node.runner.changes.notify("unread", None)
