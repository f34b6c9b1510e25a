"""Loads and unloads plugins, and passes the owner's requests to them."""

from collections.abc import Mapping
from functools import partial
from inspect import iscoroutinefunction
from typing import Any

import msgspec
import trio

from buzznode.agents.registry import Agent
from buzznode.agents.runner import Runner
from buzznode.attention.service import Attention
from buzznode.errors import BuzzError
from buzznode.plugins.calls import OwnerCall
from buzznode.plugins.containment import Containment
from buzznode.plugins.discovery import BUNDLED, Found, discover
from buzznode.plugins.host import Host, Plugin
from buzznode.plugins.registrations import SWITCHED_OFF, WAKE_PREFIX, Registrations
from buzznode.plugins.tabs import ShownTab, draw_tab
from buzznode.store.settings import put_setting, read_setting
from buzznode.tools.signature import checked_arguments
from buzznode.tools.table import Toolbox

_DISABLED = "disabled_plugins"


class PluginStatus(msgspec.Struct):
    name: str
    origin: str
    state: str  # `on`, `off`, or `failed` if it could not be loaded
    description: str = ""
    processes: tuple[str, ...] = ()
    error: str = ""  # its latest fault


class Plugins:
    def __init__(self, runner: Runner, toolbox: Toolbox, attention: Attention) -> None:
        self._runner = runner
        self._attention = attention
        self._is_settled = False
        self._toolbox = toolbox
        self._disabled = read_setting(runner.db, _DISABLED, set[str], self._not_bundled) or set()
        self._found: dict[str, Found] | None = None
        self._tried: dict[str, Registrations] = {}  # those that are on, and those that failed to load
        self._plugins: dict[str, Plugin] = {}
        self._nursery: trio.Nursery | None = None
        self._switching = trio.Lock()

    def _not_bundled(self) -> set[str]:
        """Code that the owner may have switched off must not run because that was forgotten."""
        return {found.name for found in discover(self._runner.home).values() if found.origin != BUNDLED}

    def load(self) -> dict[str, Found]:
        """Load the enabled plugins, once. A command that needs none of them never calls this."""
        if self._found is None:
            self._found = discover(self._runner.home)
            for found in self._found.values():
                if found.name not in self._disabled:
                    self._load(found)
        return self._found

    async def ready(self) -> None:
        """Load, and bring wakes and watches into line with what is loaded, once."""
        if not self._is_settled:
            self.load()
            await self._settle()

    async def run(self, task_status: trio.TaskStatus[None]) -> None:
        """For as long as the node serves. It has started once the enabled plugins are loaded."""
        await self.ready()
        try:
            async with trio.open_nursery() as self._nursery:
                for own in self._loaded():
                    self._start_tasks(own)
                task_status.started()
                await trio.sleep_forever()
        finally:
            self._nursery = None

    def statuses(self) -> list[PluginStatus]:
        return [self._status(found) for found in (discover(self._runner.home) | self.load()).values()]

    async def switch(self, name: str, *, on: bool) -> PluginStatus:
        """Switching on also loads a plugin that is new in the folder, or that failed to load."""
        async with self._switching:
            found = discover(self._runner.home).get(name) or (self._found or {}).get(name)
            if found is None:
                raise _unknown(name)
            disabled = self._disabled - {name} if on else self._disabled | {name}
            await self._runner.db.write(lambda db: put_setting(db, _DISABLED, disabled))
            self._disabled = disabled
            self.load()[name] = found  # only now, so that a plugin that hangs can still be switched off
            if not on and name in self._tried:
                self._tried.pop(name).unload()
                self._attention.reconcile()  # at once, or its sources' ends would count as failures
            elif on and name not in [own.name for own in self._loaded()]:
                self._start_tasks(self._load(found))
            await self._settle()
            self._runner.changes.notify("plugin", name)
            return self._status(found)

    async def call(self, name: str, operation: str, arguments: object, community: str) -> Any:
        await self.ready()
        own = self._require(name)
        if operation not in own.operations:
            known = ", ".join(own.operations) or "none"
            raise BuzzError(f"the plugin {name} has no operation {operation!r}; it has: {known}")
        function = own.operations[operation]

        async def perform() -> Any:
            checked = checked_arguments(function, arguments)
            return msgspec.to_builtins(await function(OwnerCall(community), **checked))

        return await own.containment.call(f"the operation {operation}", perform)

    async def tabs(self, agent: Agent | None, community: str, name: str | None = None) -> list[ShownTab]:
        """An agent's, or with `None`, the plugins' own."""
        await self.ready()
        shown = []
        for own in [self._require(name)] if name else self._loaded():
            for tab in own.tabs:
                if tab.per_agent == (agent is not None):
                    try:
                        draw = partial(draw_tab, own.name, tab, agent, community)
                        shown.append(await own.containment.call(f"the tab {tab.title}", draw))
                    except BuzzError as error:
                        shown.append(ShownTab(own.name, tab.title, error=str(error)))
        return shown

    async def configure(
        self, name: str, values: Mapping[str, Any], agent: Agent | None, title: str | None = None
    ) -> Any:
        """Change the settings of the tab with this title, or else of the first that has all of these."""
        own = self._require(name)
        forms = [
            tab.settings
            for tab in own.tabs
            if tab.settings and tab.per_agent == (agent is not None) and title in (None, tab.title)
        ]
        if not forms:
            raise BuzzError(f"the plugin {name} has no settings for {'an agent' if agent else 'the device'}")
        form = next((f for f in forms if values.keys() <= set(f.shape.__struct_encode_fields__)), forms[0])
        changed = await own.containment.call("its settings", partial(form.change, values, agent))
        self._runner.changes.notify("plugin", name)
        return changed

    def _loaded(self) -> list[Registrations]:
        return [own for own in self._tried.values() if not own.containment.is_closed]

    def _require(self, name: str) -> Registrations:
        if name not in self.load():
            raise _unknown(name)
        own = self._tried.get(name)
        if own is None:
            raise BuzzError(
                f"the plugin {name} is off", in_terminal=f"`buzznode plugin enable {name}` switches it on"
            )
        if own.containment.is_closed:
            raise BuzzError(f"the plugin {name} failed in {own.containment.fault}")
        return own

    def _load(self, found: Found) -> Registrations:
        containment = Containment(found.name, partial(self._runner.changes.notify, "plugin", found.name))
        own = self._tried[found.name] = Registrations(found.name, found.origin, containment)
        try:
            plugin = found.load()
            plugin = getattr(plugin, "PLUGIN", plugin)  # an entry point may name the module
            if not isinstance(plugin, Plugin):
                raise BuzzError("it does not define `PLUGIN = Plugin(...)`")
            self._plugins[found.name] = plugin
            if iscoroutinefunction(plugin.setup):
                raise BuzzError("`setup` must not be async; give `host.add_task` what has to wait")
            plugin.setup(Host(plugin, own, self._runner, self._toolbox, self._attention))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            own.unload()
            containment.report("loading", error)
        return own

    def _start_tasks(self, own: Registrations) -> None:
        if self._nursery:
            for task in own.tasks:
                self._nursery.start_soon(own.containment.attempt, "a task", task)

    async def _settle(self) -> None:
        """End what was left by plugins that are no longer loaded."""
        loaded = {own.wake_source for own in self._loaded()}
        orphans = [
            wake
            for wake in self._runner.wakes.open.values()
            if wake.source.startswith(WAKE_PREFIX) and wake.source not in loaded
        ]
        if orphans:
            self._runner.withdraw(orphans, SWITCHED_OFF)
            await self._runner.wakes.save(orphans)
        await self._attention.follow_plugins()
        self._is_settled = True

    def _status(self, found: Found) -> PluginStatus:
        own, plugin = self._tried.get(found.name), self._plugins.get(found.name)
        state = "off" if own is None else "failed" if own.containment.is_closed else "on"
        status = PluginStatus(found.name, found.origin, state, error=own.containment.fault if own else "")
        if plugin:
            status.description, status.processes = plugin.description, plugin.processes
        return status


def _unknown(name: str) -> BuzzError:
    return BuzzError(f"there is no plugin called {name!r}", in_terminal="`buzznode plugin list` shows them")
