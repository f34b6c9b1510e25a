"""Tools for reading and writing messages."""

from buzznode.chat import posting, reading
from buzznode.nostr.threads import root_of
from buzznode.tools.table import ToolCall, tool


@tool(always=True)
async def send(
    call: ToolCall,
    text: str,
    audience: str = "everyone",
    channel: str | None = None,
    reply: str | None = None,
    final: bool = False,
) -> str:
    """Post a message. This is the only way that anyone sees what you say."""
    root = root_of(call.member.event(reply).event) if reply else None if channel else call.grant.place.root
    tags = call.grant.reply_tags()
    sent = await posting.send(call.member, call.channel(channel), text, root=root, tags=tags)
    call.grant.note_post(tags, final=final)
    return f"sent {sent.event.id}\n{sent.warning}".strip()


@tool(always=True)
async def read(call: ToolCall, channel: str | None = None, limit: int = 30) -> str:
    """Read a channel."""
    page = await reading.read_channel(call.member, call.channel(channel).id, limit)
    return "\n".join(f"{message.event.id}: {message.text}" for message in page.messages)
