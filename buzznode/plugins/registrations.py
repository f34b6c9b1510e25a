"""What one loaded plugin has added to the node, for the loader to use and to undo."""

from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from buzznode.plugins.containment import Containment
from buzznode.plugins.tabs import Tab

Task = Callable[[], Awaitable[object]]
Operation = Callable[..., Awaitable[Any]]

WAKE_PREFIX = "plugin:"
SWITCHED_OFF = "Its plugin was switched off."  # why its wakes were ended


@dataclass
class Registrations:
    name: str
    origin: str  # `bundled`, a path, or a package's name
    containment: Containment
    undo: ExitStack = field(default_factory=ExitStack)
    tasks: list[Task] = field(default_factory=list)
    operations: dict[str, Operation] = field(default_factory=dict)
    tabs: list[Tab] = field(default_factory=list)

    @property
    def wake_source(self) -> str:
        return WAKE_PREFIX + self.name

    def unload(self) -> None:
        self.containment.close()
        self.undo.close()
