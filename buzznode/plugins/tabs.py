"""What a plugin shows the owner. It is data, which the UI and the command line draw as plain text."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from buzznode.agents.registry import Agent
from buzznode.plugins.storage import Settings


class Button(msgspec.Struct, frozen=True):
    label: str
    operation: str  # any owner operation; `plugin.call` reaches the plugin's own
    arguments: dict[str, Any] = {}
    confirm: str = ""  # a question to ask first


class Item(msgspec.Struct, frozen=True):
    title: str
    status: str = ""
    facts: dict[str, str] = {}  # by label; a value may have several lines
    buttons: Sequence[Button] = ()


class Section(msgspec.Struct, frozen=True):
    title: str
    text: str = ""
    items: Sequence[Item] = ()
    buttons: Sequence[Button] = ()


#: Gets the agent, or `None` on the plugin's own tab, and the id of the selected community.
View = Callable[[Agent | None, str], Awaitable[Sequence[Section]]]


@dataclass(frozen=True)
class Tab:
    title: str
    per_agent: bool = False  # among each agent's settings, rather than the plugin's
    settings: Settings[Any] | None = None  # drawn as a form
    view: View | None = None


class ShownTab(msgspec.Struct):
    plugin: str
    title: str
    sections: list[Section] = []
    fields: dict[str, Any] = {}  # the JSON Schema of each setting
    values: dict[str, Any] = {}
    error: str = ""


async def draw_tab(plugin: str, tab: Tab, agent: Agent | None, community: str) -> ShownTab:
    shown = ShownTab(plugin, tab.title)
    if tab.view:
        shown.sections = msgspec.convert(msgspec.to_builtins(await tab.view(agent, community)), list[Section])
    if tab.settings:
        _, definitions = msgspec.json.schema_components([tab.settings.shape])
        shown.fields = definitions[tab.settings.shape.__name__]["properties"]
        shown.values = msgspec.structs.asdict(tab.settings.get(agent))
    return shown
