"""Tools for finding people and agents, and for who is in a channel."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, Literal

import msgspec

from buzznode.chat import channels
from buzznode.chat.directory import fold_name
from buzznode.errors import BuzzError
from buzznode.tools.table import ToolCall, tool
from buzznode.tools.text import Count, Natural, fitting, listed, next_page, said, who

_ABOUT_CHARACTERS = 120

Keys = Annotated[tuple[str, ...], msgspec.Meta(min_length=1, max_length=50)]


@tool()
async def users(
    call: ToolCall, ids: Annotated[tuple[str, ...], msgspec.Meta(max_length=100)] = (), q: str = ""
) -> str:
    """Look up members of the community by key (`ids`) or by part of a name (`q`). Neither lists them all."""
    me, directory, wanted = call.member, call.member.directory, fold_name(q.removeprefix("@"))
    keys = list(map(directory.find, ids)) or [
        key
        for key in directory.choosable(viewer=me.pubkey)
        if any(wanted in alias for alias in directory.aliases(key))
    ]
    lines = [f"{who(me, key)} about {said(directory.profile(key).about, _ABOUT_CHARACTERS)}" for key in keys]
    return listed(lines, "Nobody matches.")


@tool()
async def member_list(
    call: ToolCall, channel: str | None = None, limit: Count = 100, offset: Natural = 0
) -> str:
    """List a channel's members and their roles."""
    found = call.channel(channel)
    page = sorted(found.members.items())[offset : offset + min(limit, 500)]
    lines = fitting(f"{who(call.member, key)} role {role}" for key, role in page)
    if (end := offset + len(lines)) < len(found.members):
        lines.append(next_page(channel=found.id, limit=limit, offset=end))
    return "\n".join(lines) or "There are no more members."


@tool(acts=True)
async def member_add(
    call: ToolCall,
    pubkeys: Keys,
    channel: str | None = None,
    role: Literal["owner", "admin", "member", "guest", "bot"] | None = None,
) -> str:
    """Add members of the community to a channel, or change their role. They can then read all its history."""
    found = call.channel(channel)
    return await _each(call, pubkeys, "added", lambda key: channels.add_member(call.member, found, key, role))


@tool(acts=True)
async def member_remove(call: ToolCall, pubkeys: Keys, channel: str | None = None) -> str:
    """Remove members from a channel, as its admin."""
    found = call.channel(channel)
    return await _each(call, pubkeys, "removed", lambda key: channels.remove_member(call.member, found, key))


async def _each(
    call: ToolCall, named: Sequence[str], done: str, change: Callable[[str], Awaitable[None]]
) -> str:
    """A line for each key. It is a refusal only if nothing changed."""
    keys = list(dict.fromkeys(map(call.member.directory.find, named)))
    if call.member.pubkey in keys:
        raise BuzzError("for yourself, use `channel_join` or `channel_leave`")
    outcomes = {}
    for key in keys:
        try:
            await change(key)
            outcomes[key] = done
        except BuzzError as error:
            outcomes[key] = f"not {done}: {said(str(error))}"
    report = "\n".join(f"{key} {outcome}" for key, outcome in outcomes.items())
    if done not in outcomes.values():
        raise BuzzError(report)
    return report
