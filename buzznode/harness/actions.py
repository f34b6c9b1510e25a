"""Reading an ACP tool call as an `Action`. Whatever is in doubt becomes `other`, which the owner decides."""

import difflib
import json
import shlex
from pathlib import Path
from typing import Any

from buzznode.harness.contract import Action
from buzznode.harness.wire import Json, dig, objects

MAX_DETAIL_CHARS = 20_000
MAX_DIFFED_CHARS = 200_000  # difflib is quadratic at worst

_PATH_ARGUMENTS = ("path", "file_path", "filePath", "filepath", "notebook_path")


def describe(call: Json, workspace: Path, *, buzz: bool) -> Action:
    title = str(call.get("title") or call.get("name") or "Use a tool")
    arguments, kind, detail = call.get("rawInput"), call.get("kind"), _detail(call)
    if buzz:
        return Action(kind="buzz", title=title, detail=detail)
    if kind == "execute" and (command := _command(dig(arguments, "command"))):
        folder = dig(arguments, "cwd") or dig(arguments, "workdir")
        cwd = _absolute(folder, workspace)
        if cwd or not folder:
            return Action(kind="execute", title=title, command=command, cwd=cwd, detail=detail)
    if kind in ("read", "edit"):
        named = [item.get("path") for item in objects(call.get("locations")) + diffs_in(call)]
        named += [dig(arguments, key) for key in _PATH_ARGUMENTS if dig(arguments, key) is not None]
        paths = [path for name in named if (path := _absolute(name, workspace))]
        if paths and len(paths) == len(named):
            return Action(kind=kind, title=title, paths=tuple(dict.fromkeys(paths)), detail=detail)
    return Action(kind="other", title=title, detail=detail)


def _command(value: Any) -> str | None:
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return shlex.join(value)
    return value if isinstance(value, str) else None


def _absolute(name: Any, workspace: Path) -> Path | None:
    # Agents differ on whether `~`, `$HOME` and `file:` are expanded, so such a path is not known.
    if not isinstance(name, str) or not name or "\0" in name or name.strip().startswith(("~", "$", "file:")):
        return None
    return workspace / name


def diffs_in(call: Json) -> list[Json]:
    return [item for item in objects(call.get("content")) if item.get("type") == "diff"]


def _detail(call: Json) -> str:
    if diffs := diffs_in(call):
        detail = "\n".join(map(unified, diffs))
    else:
        detail = json.dumps(call["rawInput"], indent=2, ensure_ascii=False) if call.get("rawInput") else ""
    if len(detail) > MAX_DETAIL_CHARS:
        return f"{detail[:MAX_DETAIL_CHARS]}\n[{len(detail) - MAX_DETAIL_CHARS} more characters]"
    return detail


def unified(diff: Json) -> str:
    path, old, new = (str(diff.get(key) or "") for key in ("path", "oldText", "newText"))
    if len(old) + len(new) > MAX_DIFFED_CHARS:
        return f"{path} is too long to compare. It becomes:\n{new}"
    return "\n".join(difflib.unified_diff(old.splitlines(), new.splitlines(), path, path, lineterm=""))
