"""A function's typed parameters as a record, which checks incoming JSON and yields a schema."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, get_type_hints

import msgspec

from buzznode.errors import BuzzError


@cache
def arguments_of(function: Callable[..., Any]) -> type[msgspec.Struct]:
    """Every parameter but the first, which is the caller's context."""
    hints = get_type_hints(function, include_extras=True)
    fields: list[Any] = [
        (name, hints[name])
        if parameter.default is parameter.empty
        else (name, hints[name], parameter.default)
        for name, parameter in list(inspect.signature(function).parameters.items())[1:]
    ]
    return msgspec.defstruct(function.__name__, fields, kw_only=True, forbid_unknown_fields=True)


def checked_arguments(function: Callable[..., Any], arguments: object) -> dict[str, Any]:
    try:
        return msgspec.structs.asdict(msgspec.convert(arguments, arguments_of(function)))
    except msgspec.ValidationError as error:
        raise BuzzError(f"invalid arguments: {error}") from None
