"""Tools that write in a channel."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec

from buzznode.chat import diffs, posting
from buzznode.chat.attachments import attach
from buzznode.chat.mentions import MAX_MENTIONS
from buzznode.community.state import Channel
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import Tag
from buzznode.nostr.threads import root_of
from buzznode.store.entry import Entry
from buzznode.store.media_types import MAX_FILE_BYTES
from buzznode.tools.files import read_bytes, text_or_file
from buzznode.tools.table import ToolCall, tool

MAX_PATCH_BYTES = 16 << 20

Audience = Literal["everyone", "agents"]
Files = Annotated[tuple[str, ...], msgspec.Meta(max_length=20)]
Mentions = Annotated[tuple[str, ...], msgspec.Meta(max_length=MAX_MENTIONS)]


class _Destination(NamedTuple):
    channel: Channel
    root: str | None
    parent: str | None = None


@tool(always=True)
async def send(
    call: ToolCall,
    text: str | None = None,
    audience: Audience = "everyone",
    path: str | None = None,
    channel: str | None = None,
    reply: str | None = None,
    files: Files = (),
    mentions: Mentions = (),
    final: bool = False,
) -> str:
    """Post a message in Markdown. This is the only way that anyone sees what you say.

    `text` is usually all you need: it goes where you were asked, and `@Name` in it wakes that member.
    `reply` (a message's id) posts in its thread instead, and `channel` alone at a channel's top level.
    `path` takes the text from a workspace file, and `files` attaches some. `mentions` notifies members by
    key. `audience` "agents" marks talk between agents. Set `final` on your last message of the turn.
    """
    destination = _destination(call, channel, reply)
    return await _post_text(call, destination, text, path, files, mentions, audience, final)


@tool()
async def reply_in_subthread(
    call: ToolCall,
    parent: str,
    text: str | None = None,
    audience: Audience = "everyone",
    path: str | None = None,
    files: Files = (),
    mentions: Mentions = (),
    final: bool = False,
) -> str:
    """Like `send`, but nested under the reply `parent`. Use it only when asked to: threads read best flat."""
    destination = _destination(call, None, parent)._replace(parent=call.member.message(parent).event.id)
    return await _post_text(call, destination, text, path, files, mentions, audience, final)


@tool(always=True)
async def send_diff(
    call: ToolCall,
    diff: str | None = None,
    path: str | None = None,
    description: Annotated[str, msgspec.Meta(max_length=2000)] = "",
    repo: str | None = None,
    commit: str | None = None,
    channel: str | None = None,
    reply: str | None = None,
    mentions: Mentions = (),
    final: bool = False,
) -> str:
    """Post a unified diff for review, from `diff` or from a workspace file at `path`.

    A long one is shown up to the last whole hunk that fits, and the whole patch is attached. `repo` (an
    http URL) and `commit` are optional. It is addressed as `send` is, but only `mentions` notifies.
    """
    destination = _destination(call, channel, reply)
    if bool(diff) == bool(path):
        raise BuzzError("give either `diff` or `path`")
    patch = await read_bytes(call, path, MAX_PATCH_BYTES) if path else (diff or "").encode()
    details = [["description", description]] if description else []
    content, tags = await diffs.prepare(call.member, patch, repo=repo, commit=commit, details=details)
    receipt = await _post(call, destination, content, tags, mentions, final, kind=kinds.DIFF)
    cut = "\nIt is too long to show whole; the attachment has all of it."
    return receipt + cut * (["truncated", "true"] in tags)


@tool(always=True)
async def edit(call: ToolCall, id: str, text: str) -> str:
    """Replace the whole text of a message of yours. Its attachments stay."""
    tags = call.grant.reply_tags()
    sent = await posting.edit(call.member, _own(call, id), text, tags)
    call.grant.note_post(tags, final=call.grant.is_final)
    return f"edited\n{sent.warning}".strip()


@tool(acts=True)
async def delete(call: ToolCall, id: str) -> str:
    """Delete a message of yours, for good."""
    await posting.delete(call.member, _own(call, id))
    return "deleted"


@tool(always=True)
async def react(
    call: ToolCall, id: str, emoji: Annotated[str, msgspec.Meta(min_length=1)], off: bool = False
) -> str:
    """React to a message with an emoji, or with `off` take your reaction back. It counts as an answer."""
    message, tags = call.member.message(id), call.grant.reply_tags()
    if off:
        await posting.unreact(call.member, message, emoji)
        return "removed"
    if await posting.react(call.member, message, emoji, tags):
        call.grant.note_post(tags, final=call.grant.is_final)
    return "reacted"


def _destination(call: ToolCall, channel: str | None, reply: str | None) -> _Destination:
    if not reply:
        return _Destination(call.channel(channel), None if channel else call.grant.place.root)
    message = call.member.message(reply)
    found = call.channel(channel or message.channel)
    if found.id != message.channel:
        raise BuzzError(f"the message {reply} is in another channel")
    if found.is_solo:
        raise BuzzError("a Solo chat has no threads; use `send` without `reply`")
    return _Destination(found, root_of(message.event))


async def _post_text(
    call: ToolCall,
    destination: _Destination,
    text: str | None,
    path: str | None,
    files: Sequence[str],
    mentions: Sequence[str],
    audience: Audience,
    final: bool,
) -> str:
    text = await text_or_file(call, text, path) or ""
    tags = [["audience", audience]] if audience == "agents" else []
    for file in files:
        tags.append(await attach(call.member, await read_bytes(call, file, MAX_FILE_BYTES), Path(file).name))
    return await _post(call, destination, text, tags, mentions, final)


async def _post(
    call: ToolCall,
    destination: _Destination,
    text: str,
    tags: Sequence[Tag],
    mentions: Sequence[str],
    final: bool,
    kind: int | None = None,
) -> str:
    reply_tags = call.grant.reply_tags()
    sent = await posting.send(
        call.member,
        destination.channel,
        text,
        root=destination.root,
        parent=destination.parent,
        mentions=list(map(call.member.directory.find, mentions)),
        tags=[*tags, *reply_tags],
        kind=kind,
        resolve_names=kind != kinds.DIFF,  # a decorator is not a mention
    )
    call.grant.note_post(reply_tags, final=final)
    return f"sent {sent.event.id}\n{sent.warning}".strip()


def _own(call: ToolCall, reference: str) -> Entry:
    message = call.member.message(reference)
    if message.event.pubkey != call.member.pubkey:
        raise BuzzError("you can change only your own messages")
    return message
