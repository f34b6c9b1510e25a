"""What an agent asks the owner to approve, shown so that nothing in it can hide."""

import json


def visible(text: str) -> str:
    """Characters that would hide or reorder it are spelled out."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def says_more(detail: str) -> bool:
    """Whether a command's raw arguments hold anything besides the command, its folder and a caption."""
    try:
        return bool(json.loads(detail or "{}").keys() - {"command", "cwd", "workdir", "description"})
    except (ValueError, AttributeError, RecursionError):
        return True
