"""What an agent may do without asking, under the policy `ask`."""

import os
import re
import shlex
from pathlib import Path

from buzznode.harness.contract import Action
from buzznode.home import Home

#: Whoever writes to these can have git or a harness run a program, or stop a harness from asking.
_PROTECTED = frozenset(
    {
        *(".git", ".claude", ".claude.json", ".codex", ".agents", ".mcp.json", ".gemini"),
        *(".goose", ".pi", ".opencode", "opencode.json", "opencode.jsonc", ".config"),
    }
)
# With any of these, the shell may run or write more than the words say.
_SHELL_SYNTAX = re.compile(r"[;&|<>`$(){}\\\n\r]")


def is_inside(path: Path, workspace: Path, home: Home) -> bool:
    """Links are followed. A workspace that contains the node's home does not give access to it."""
    real, workspace, private = (Path(os.path.realpath(each)) for each in (path, workspace, home.path))
    return real.is_relative_to(workspace) and not (_is_below(private, workspace) and _is_below(real, private))


def needs_no_approval(action: Action, workspace: Path, home: Home) -> bool:
    if action.kind == "buzz":
        return True
    if action.kind not in ("read", "edit") or not action.paths:
        return False
    return all(
        (is_inside(path, workspace, home) or _is_skill(path, home))
        if action.kind == "read"
        else (is_inside(path, workspace, home) and not _is_protected(path, workspace))
        for path in action.paths
    )


def command_words(command: str | None) -> list[str]:
    """The words of a plain command. Empty for anything that a rule must not be matched against."""
    try:
        return [] if not command or _SHELL_SYNTAX.search(command) else shlex.split(command)
    except ValueError:
        return []


def _is_below(path: Path, folder: Path) -> bool:
    """In any case of letters, as macOS would open it."""
    return Path(str(path).casefold()).is_relative_to(str(folder).casefold())


def _is_skill(path: Path, home: Home) -> bool:
    """Whether it is in the `skills` folder of an installed pack."""
    real, packs = Path(os.path.realpath(path)), Path(os.path.realpath(home.packs))
    return real.is_relative_to(packs) and real.relative_to(packs).parts[1:2] == ("skills",)


def _is_protected(path: Path, workspace: Path) -> bool:
    # Both as it is named and as it really is: `.claude` may be a link to a folder with a harmless name.
    named = os.path.relpath(path, workspace)
    real = os.path.relpath(os.path.realpath(path), os.path.realpath(workspace))
    return any(part.casefold() in _PROTECTED for part in (*Path(named).parts, *Path(real).parts))
