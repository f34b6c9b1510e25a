"""The tools by which an agent keeps its Interests and watches."""

from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any, Literal

import msgspec

from buzznode.plugins.api import BuzzError, ToolCall
from buzznode.plugins.attention.arguments import TIMER_FIELDS, Clearable, given, with_fields

Json = dict[str, Any]
WatchType = Literal["event", "timer", "source"]
Status = Literal["enabled", "disabled", "completed", "armed", "inactive", "spent"]

TOOLS: list[Callable[..., Awaitable[str]]] = []


def _tool(function: Callable[..., Awaitable[Json]]) -> None:
    """Every answer, and every refusal, also says whether there is a classifier."""

    @wraps(function)
    async def answer(call: ToolCall, **arguments: Any) -> str:
        try:
            await call.attention.require_on()
            result = await function(call, **arguments)
        except BuzzError as error:
            error.args = (f"{error} (classifier: {call.attention.classifier})",)  # it keeps its code
            raise
        return msgspec.json.encode({"classifier": call.attention.classifier} | result).decode()

    TOOLS.append(answer)


@_tool
async def interest_set(call: ToolCall, id: str, instructions: str, expected_state: str) -> Json:
    """Create or replace an Interest: an ongoing duty, which watches and timers wake you for.

    Its instructions come with each such wake, perhaps with nothing else of this conversation, so say what to
    do, where to report and when it is finished. `expected_state` is "object-v1:absent" to create, and
    otherwise the one that the last show or write gave.
    """
    await call.attention.set_interest(id, instructions, expected=expected_state)
    return call.attention.show_interest(id)


@_tool
async def interest_show(call: ToolCall, id: str) -> Json:
    """Read an Interest's instructions and its `expected_state`."""
    return call.attention.show_interest(id)


@_tool
async def interest_list(call: ToolCall, search: str = "") -> Json:
    """List your Interests, or those whose ids contain `search`."""
    return {"interests": [key for key in call.attention.interests() if search in key]}


@_tool
async def interest_remove(call: ToolCall, id: str, expected_state: str) -> Json:
    """Remove a finished Interest, once its watches are gone."""
    await call.attention.remove_interest(id, expected=expected_state)
    return call.attention.show_interest(id)


@_tool
@with_fields()
async def watch_add(
    call: ToolCall, interest: str, id: str, type: WatchType, expected_state: str, **fields: Any
) -> Json:
    """Have something wake you later for an Interest, so that you need not wait or poll.

    An `event` watch wakes you on what is posted in your channels, a `timer` by interval or cron (a reminder
    or a schedule), and a `source` on the output of a command or a plugin. `expected_state` is
    "object-v1:absent". To be woken in this conversation, give its `channel` and `root`.
    """
    await call.attention.add_watch(id, interest, given(fields) | {"type": type}, expected=expected_state)
    return call.attention.show_watch(id)


@_tool
@with_fields()
async def watch_update(
    call: ToolCall,
    id: str,
    expected_state: str,
    interest: str | None = None,
    clear: list[Clearable] | None = None,
    **fields: Any,
) -> Json:
    """Change these fields of a watch, and remove those in `clear`. Its queued wakes are voided."""
    await call.attention.update_watch(
        id, given(fields), clear or (), expected=expected_state, interest=interest
    )
    return call.attention.show_watch(id)


@_tool
async def watch_enable(call: ToolCall, id: str, expected_state: str, interest: str | None = None) -> Json:
    """Turn an event watch on from now, or run a source again. For a timer, use `watch_rearm`."""
    await call.attention.update_watch(id, {"enabled": True}, expected=expected_state, interest=interest)
    return call.attention.show_watch(id)


@_tool
async def watch_disable(call: ToolCall, id: str, expected_state: str, interest: str | None = None) -> Json:
    """Pause a watch or a timer, and keep it."""
    await call.attention.update_watch(id, {"enabled": False}, expected=expected_state, interest=interest)
    return call.attention.show_watch(id)


@_tool
async def watch_remove(call: ToolCall, id: str, expected_state: str, interest: str | None = None) -> Json:
    """Remove a watch or a timer."""
    await call.attention.remove_watch(id, expected=expected_state, interest=interest)
    return call.attention.show_watch(id)


@_tool
@with_fields(*TIMER_FIELDS)
async def watch_rearm(
    call: ToolCall,
    id: str,
    expected_state: str,
    interest: str | None = None,
    at: int | None = None,
    **fields: Any,
) -> Json:
    """Turn a timer on, counting from the Unix time `at` or from now. Its used occurrences still count."""
    await call.attention.rearm_timer(id, given(fields), at=at, expected=expected_state, interest=interest)
    return call.attention.show_watch(id)


@_tool
async def watch_show(call: ToolCall, id: str, interest: str | None = None) -> Json:
    """Read a watch, its `expected_state`, and whatever keeps it from waking you."""
    return call.attention.show_watch(id, interest=interest)


@_tool
async def watch_list(
    call: ToolCall,
    interest: str | None = None,
    type: WatchType | None = None,
    status: Status | None = None,
    search: str = "",
) -> Json:
    """List your watches and timers. `search` looks in their ids and names."""
    watches = (call.attention.show_watch(key)["object"] for key in call.attention.watches())
    wanted = given({"interest_id": interest, "type": type, "status": status})
    return {
        "watches": [
            {name: watch[name] for name in ("id", "interest_id", "name", "type", "status") if name in watch}
            | ({"classified": True} if "classifier" in watch else {})
            for watch in watches
            if all(watch[name] == value for name, value in wanted.items())
            and (search in watch["id"] or search in watch.get("name", ""))
        ]
    }


@_tool
async def attention_sources(call: ToolCall) -> Json:
    """List the providers for a `source` watch, each with an example of its `config`."""
    return {"providers": call.attention.providers()}
