"""The fields of a watch as tool arguments, described once for the tools that share them."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

from msgspec import UNSET, Meta, UnsetType

F = TypeVar("F", bound=Callable[..., Any])

_TEXT = Meta(extra_json_schema={"type": "string"})
# Null is refused for a limit, since one caller would mean "none" by it and another "the default".
_Limit = int | Annotated[Literal["unbounded"], _TEXT]

_FIELDS: dict[str, tuple[Any, str]] = {
    "enabled": (bool, "Default true."),
    "channel": (
        str,
        "Where it wakes you, by id or name. Without it, each wake is a turn with no conversation.",
    ),
    "root": (str, "The thread in `channel` that it wakes you in."),
    "name": (str, "Event, source: a title for your owner."),
    "since": (int | Annotated[Literal["now"], _TEXT], 'Event, required: "now", or the earliest Unix time.'),
    "channels": (list[str] | Annotated[Literal["all"], _TEXT], 'Event, required: where to listen, or "all".'),
    "kinds": (list[int], "Event: 9 is a message, 7 a reaction, 40003 an edit. Empty means any."),
    "authors": (list[str], "Event: only these members."),
    "exclude_authors": (list[str], "Event: all but these members."),
    "tags": (
        dict[str, list[str]],
        'Event: each key needs one of its values. {"e": [ROOT]} follows a thread.',
    ),
    "is_reply": (bool, "Event: only replies, or only top-level events."),
    "debounce_secs": (float, "Event: matches share a turn until there has been this much quiet. Default 2."),
    "classifier": (
        dict[str, Any],
        'Event, source: {"questions": {NAME: {"question", "true"?, "false"?, "guidance"?, "threshold"?}}}. '
        "A small model answers first, and you wake only if some probability reaches its threshold (0.2).",
    ),
    "prompt": (str, "Timer, required: what to do when it falls due."),
    "interval_secs": (int, "Timer: the time to its first and between its occurrences, at least 60."),
    "cron": (str, "Timer, in place of `interval_secs`: five cron fields. Give `max_occurrences` too."),
    "timezone": (str, "Timer, with `cron`: such as Europe/Paris."),
    "max_occurrences": (_Limit, 'Timer: a count, or "unbounded". A new timer has 1.'),
    "expires_at": (_Limit, 'Timer: a Unix time, or "unbounded".'),
    "provider": (str, "Source, required: one that `attention_sources` lists."),
    "config": (dict[str, Any], "Source, required: the provider's own."),
}
TIMER_FIELDS = ("prompt", "interval_secs", "cron", "timezone", "max_occurrences", "expires_at")
Clearable = Literal["name", "channel", "root", "authors", "exclude_authors", "tags", "is_reply", "classifier"]


def with_fields(*names: str) -> Callable[[F], F]:
    """Spell out a tool's `**fields` as these optional arguments, or as all of them."""

    def extend(function: F) -> F:
        signature = inspect.signature(function)
        parameters = list(signature.parameters.values())[:-1]
        for name in names or _FIELDS:
            shape, description = _FIELDS[name]
            default, absent = (UNSET, UnsetType) if shape is _Limit else (None, None)
            function.__annotations__[name] = Annotated[shape | absent, Meta(description=description)]
            parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default))
        vars(function)["__signature__"] = signature.replace(parameters=parameters)
        return function

    return extend


def given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None and value is not UNSET}
