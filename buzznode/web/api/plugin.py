"""Plugins: their switches, their tabs and settings, and their own operations."""

from typing import Any

from buzznode.plugins.loader import PluginStatus
from buzznode.plugins.tabs import ShownTab
from buzznode.web.api import Call, operation


@operation
async def list_(call: Call) -> list[PluginStatus]:
    return call.node.plugins.statuses()


@operation
async def enable(call: Call, plugin: str) -> PluginStatus:
    return await call.node.plugins.switch(plugin, on=True)


@operation
async def disable(call: Call, plugin: str) -> PluginStatus:
    return await call.node.plugins.switch(plugin, on=False)


@operation
async def call_(call: Call, plugin: str, operation: str, arguments: dict[str, Any] | None = None) -> Any:
    return await call.node.plugins.call(plugin, operation, arguments or {}, call.community.id)


@operation
async def tabs(call: Call, agent: str | None = None, plugin: str | None = None) -> list[ShownTab]:
    """The tabs that plugins add to an agent's settings, or without `agent`, to their own."""
    found = call.node.runner.agents.find(agent) if agent else None
    return await call.node.plugins.tabs(found, call.community.id, plugin)


@operation
async def configure(
    call: Call, plugin: str, values: dict[str, Any], agent: str | None = None, tab: str | None = None
) -> Any:
    found = call.node.runner.agents.find(agent) if agent else None
    return await call.node.plugins.configure(plugin, values, found, tab)
