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


def checked_arguments(
    function: Callable[..., Any], arguments: object, *, strict: bool = True
) -> dict[str, Any]:
    try:
        return msgspec.structs.asdict(msgspec.convert(arguments, arguments_of(function), strict=strict))
    except msgspec.ValidationError as error:
        raise BuzzError(f"invalid arguments: {error}") from None


def schema_of(function: Callable[..., Any]) -> dict[str, Any]:
    (_,), definitions = msgspec.json.schema_components([arguments_of(function)])
    schema: dict[str, Any] = definitions.pop(function.__name__)
    del schema["title"]
    schema["properties"] = {name: _plain(field) for name, field in schema["properties"].items()}
    return schema | ({"$defs": definitions} if definitions else {})


def _plain(field: dict[str, Any]) -> dict[str, Any]:
    """Every turn pays for these, and several model providers refuse unions and untyped enums."""
    # Null may go unsaid only where leaving the argument out means the same.
    is_optional = field.get("default", True) is None
    field = {key: value for key, value in field.items() if key != "default" or value}
    choices = [choice for choice in field.get("anyOf", ()) if choice != {"type": "null"}]
    if is_optional and len(choices) == 1:
        del field["anyOf"]
        field |= choices[0]
    if "enum" in field and all(isinstance(value, str) for value in field["enum"]):
        field["type"] = "string"
    if isinstance(field.get("items"), dict):
        field["items"] = _plain(field["items"])
    return field
