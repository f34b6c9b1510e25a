"""Marking messages as read."""

from buzznode.web import unread
from buzznode.web.api import Call, operation


@operation
async def clear(call: Call, channel: str, thread: str | None = None, upto: int | None = None) -> None:
    """`thread` is a root, or empty for the top level; with none, the whole channel. `upto` is a `seq`."""
    me, upto = call.me, call.community.log.head if upto is None else upto
    if await unread.mark_read(call.node.db, me, me.channel(channel).id, thread, upto):
        call.node.runner.changes.notify("unread", None)
