"""A reason that was kept as text may hold advice for a terminal, where a page has a button instead."""

import re

from buzznode.harness.types import bundled_types

#: A sentence of its own, or what `BuzzError` adds for a terminal.
_COMMAND = re.compile(r" ?Run `buzznode [^`]+`[^.]*\.|; [^;`]*`buzznode [^`]+`[^.;]*")


def for_browser(reason: str) -> str:
    for kind in bundled_types():
        if kind.sign_in_arguments:
            reason = reason.replace(f" {kind.sign_in}", "")
    return _COMMAND.sub("", reason).strip()
