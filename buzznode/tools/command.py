"""The `buzz` command's grammar. Its flags are the tools' own arguments, read from their schemas."""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from buzznode.errors import BuzzError
from buzznode.tools.table import Tool, Toolbox

USAGE = """\
buzz tools                     list the tools
buzz TOOL --help               describe one
buzz TOOL --field VALUE ...    call it; repeat a flag for a list, and give - to read standard input
buzz call TOOL '{"field": 1}'  call it with JSON"""


class Invocation(NamedTuple):
    tool: str
    arguments: object
    folder: Path  # relative paths start here


def interpret(toolbox: Toolbox, body: bytes) -> Invocation | str:
    """What the shim's request asks for: a call, or only some text."""
    try:
        folder, count, rest = body.decode().split("\0", 2)
        *words, stdin = rest.split("\0", int(count))
    except UnicodeDecodeError:
        raise BuzzError("the arguments or the input are not UTF-8 text") from None
    except (ValueError, OverflowError):
        raise BuzzError("this request did not come from the `buzz` command") from None
    match words:
        case [] | ["--help" | "-h" | "help"]:
            return USAGE
        case ["tools"]:
            return "\n".join(f"{each.name:20} {_summary(each)}" for each in toolbox.all())
        case ["help", name] | [name, "--help" | "-h"]:
            return _described(toolbox.find(name))
        case ["call", name, *given] if len(given) < 2:
            text = stdin if given == ["-"] else "".join(given) or "{}"
            return Invocation(name, _json("the arguments", text), Path(folder))
        case ["call" | "tools", *_]:
            raise BuzzError(f"usage:\n{USAGE}")
    found = toolbox.find(words[0])
    return Invocation(found.name, _flags(found, words[1:], stdin), Path(folder))


def _flags(tool: Tool, words: list[str], stdin: str) -> dict[str, Any]:
    fields = _fields(tool)
    arguments: dict[str, Any] = {}
    words = words[::-1]
    while words:
        flag, has_value, value = words.pop().partition("=")
        name = next((name for name in fields if _flag(name) == flag.replace("_", "-")), None)
        if name is None:
            raise BuzzError(f"{tool.name} does not take {flag!r}; see `buzz {tool.name} --help`")
        kind = fields[name].get("type")
        if not has_value:
            if kind == "boolean" and words[-1:] not in (["true"], ["false"]):
                value = "true"
            elif not words:
                raise BuzzError(f"{flag} needs a value")
            elif (value := words.pop()) == "-":
                value = stdin
        if kind == "array":
            arguments.setdefault(name, []).append(_typed(flag, fields[name].get("items", {}), value))
        elif name in arguments:
            raise BuzzError(f"{flag} is given twice")
        else:
            arguments[name] = _typed(flag, fields[name], value)
    return arguments


def _typed(flag: str, schema: dict[str, Any], value: str) -> object:
    if schema.get("type") == "string":
        return value
    try:
        return _json(flag, value)
    except BuzzError:
        return value  # the tool's own check then says what it wanted


def _json(subject: str, text: str) -> object:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError) as error:
        raise BuzzError(f"{subject} must be JSON: {error}") from None


def _fields(tool: Tool) -> dict[str, dict[str, Any]]:
    return dict(tool.listing["inputSchema"].get("properties", {}))


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _summary(tool: Tool) -> str:
    return str(tool.listing["description"]).partition("\n")[0]


def _described(tool: Tool) -> str:
    lines = [tool.listing["description"], ""]
    for name, schema in _fields(tool).items():
        is_list = schema.get("type") == "array"
        each = schema.get("items", {}) if is_list else schema
        value = "|".join(map(str, each.get("enum", ()))) or str(each.get("type", "json")).upper()
        required = name in tool.listing["inputSchema"].get("required", ())
        flag = (
            f"{_flag(name)}{f' {value}' * (value != 'BOOLEAN')}{' ...' * is_list}{' (required)' * required}"
        )
        lines.append(f"  {flag}  {schema.get('description', '')}".rstrip())
    return "\n".join(lines).strip()
