"""Rendering that leaves the event loop free, and is done once for each text."""

from collections.abc import Callable, Hashable
from typing import Any

import trio
from markupsafe import Markup

_QUICK_CHARACTERS = 400  # with no code to highlight, at most a few milliseconds however it is written
_KEPT_CHARACTERS = 4_000_000
_ENTRY_CHARACTERS = 500  # what an entry costs besides its texts


class _Recent:
    """The latest results, up to a total size."""

    def __init__(self) -> None:
        self.entries: dict[Hashable, tuple[Markup, int]] = {}
        self._size = 0

    def add(self, key: Hashable, html: Markup, size: int) -> None:
        if key not in self.entries:
            self.entries[key] = (html, size)
            self._size += size
        while self._size > _KEPT_CHARACTERS:
            self._size -= self.entries.pop(next(iter(self.entries)))[1]


_recent = _Recent()


async def rendered(render: Callable[..., Markup], text: str, *arguments: Any) -> Markup:
    key = (render, text, arguments)
    if known := _recent.entries.get(key):
        return known[0]
    if len(text) <= _QUICK_CHARACTERS and "```" not in text and "~~~" not in text:
        await trio.lowlevel.checkpoint()
        html = render(text, *arguments)
    else:
        html = await trio.to_thread.run_sync(render, text, *arguments)
    _recent.add(key, html, len(text) + len(html) + _ENTRY_CHARACTERS)
    return html
