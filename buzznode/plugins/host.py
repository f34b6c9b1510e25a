"""The node, as one plugin sees it."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial, wraps
from typing import Any, TypeVar

import msgspec

from buzznode.agents.activity import TurnRecord
from buzznode.agents.registry import Agent
from buzznode.agents.runner import Runner
from buzznode.attention.desk import Desk
from buzznode.attention.objects import PROVIDER_PATTERN
from buzznode.attention.service import Attention
from buzznode.chat import channels
from buzznode.chat.member import Member
from buzznode.community.community import Community
from buzznode.errors import BuzzError
from buzznode.harness.adapter import AgentType
from buzznode.harness.connection import Disconnected
from buzznode.harness.wire import RpcError
from buzznode.plugins.calls import ToolCall
from buzznode.plugins.discovery import BUNDLED
from buzznode.plugins.processes import Processes
from buzznode.plugins.registrations import SWITCHED_OFF, Operation, Registrations, Task
from buzznode.plugins.sources import Source, provider_of
from buzznode.plugins.storage import Settings, Store
from buzznode.plugins.tabs import Tab
from buzznode.tools import table

S = TypeVar("S", bound=msgspec.Struct)

_TOOL_NAME = re.compile(r"[a-z]+(_[a-z]+)*")  # what the harness knows for one of the node's own tools


@dataclass(frozen=True, kw_only=True)
class Plugin:
    """A plugin's module holds one of these, called `PLUGIN`."""

    description: str
    setup: Callable[["Host"], None]  # registers things and returns; lasting work goes in `Host.add_task`
    processes: tuple[str, ...] = ()  # the programs that it may start


class Host:
    """Call the `add_` methods during `setup`. All that they add goes when the plugin is unloaded."""

    def __init__(
        self, plugin: Plugin, own: Registrations, runner: Runner, toolbox: table.Toolbox, attention: Attention
    ) -> None:
        self.name = own.name
        self.store = Store(runner.db, own.name)
        self.processes = Processes(runner.launcher.supervisor, plugin.processes)
        self._own = own
        self._runner = runner
        self._toolbox = toolbox
        self._attention = attention

    # Adding to the node

    def add_tool(self, function: Callable[..., Awaitable[str]], *, acts: bool = False) -> None:
        """Give every agent a tool, named and described as the function is.

        Its first parameter is a `ToolCall`, and the rest are its typed arguments. It refuses by raising
        `BuzzError`. With `acts`, a turn that called it is not run again unasked after a crash.
        """
        name = function.__name__
        if not _TOOL_NAME.fullmatch(name):
            raise BuzzError(f"a tool's name is lowercase words joined by underscores, not {name!r}")

        @wraps(function)
        async def contained(call: table.ToolCall, **arguments: Any) -> str:
            async def answer() -> str:
                text = await function(self._tool_call(call), **arguments)
                if not isinstance(text, str):
                    raise TypeError(f"a tool returns text, not {type(text).__name__}")
                return text

            return await self._own.containment.call(f"the tool {name}", answer)

        tool = table.Tool(contained, name, acts=acts)
        self._toolbox.add(tool)
        self._own.undo.callback(self._toolbox.remove, name)

    def add_agent_type(self, kind: AgentType) -> None:
        adapter = self._own.containment.subclass(
            kind.adapter, f"the agent type {kind.key}", RpcError, Disconnected
        )
        self._register(self._runner.launcher.types, kind.key, replace(kind, adapter=adapter), "an agent type")

    def add_source(self, source: Source[Any]) -> None:
        is_bundled = self._own.origin == BUNDLED
        provider = provider_of(source, self._own.containment, self.processes, is_bundled=is_bundled)
        if not re.fullmatch(PROVIDER_PATTERN, provider.name):
            raise BuzzError(f"a source's name has only a-z, 0-9, dots, _ and -, not {source.name!r}")
        self._register(self._attention.providers, provider.name, provider, "a source")

    def add_guide(self, topic: str, markdown: str) -> None:
        """A topic for the agents' `buzz_help`. Its first line is its title."""
        self._register(self._toolbox.guides, topic.lower(), markdown.strip() or topic, "a guide topic")

    def show_attention(self) -> None:
        """Say that this plugin shows the owner what agents watch. Without one that does, no watch runs."""
        self._attention.shown_by.add(self.name)
        self._own.undo.callback(self._attention.shown_by.discard, self.name)

    def add_operation(self, function: Operation) -> None:
        """Let the owner call it: `buzznode plugin call PLUGIN NAME`, or the operation `plugin.call`.

        Its first parameter is an `OwnerCall`, and the rest are its typed arguments. It returns anything
        that msgspec can encode. It is called whether or not the node is serving.
        """
        self._register(self._own.operations, function.__name__.rstrip("_"), function, "an operation")

    def add_task(self, task: Task) -> None:
        """Run it while the node serves and the plugin is on."""
        self._own.tasks.append(task)

    def add_meter(self, meter: Callable[[TurnRecord], Awaitable[None]]) -> None:
        """See each finished turn, and correct its `usage` and `model` before they count against a budget."""

        async def contained(record: TurnRecord) -> None:
            await self._own.containment.attempt("a meter", partial(meter, record))

        self._runner.hooks.meters.append(contained)
        self._own.undo.callback(self._runner.hooks.meters.remove, contained)

    def add_tab(self, tab: Tab) -> None:
        self._own.tabs.append(tab)

    def settings(self, shape: type[S], check: Callable[[S], object] = lambda settings: None) -> Settings[S]:
        """Every field needs a default. `check` refuses by raising `BuzzError`. A `Tab` shows them."""
        shape()
        return Settings(Store(self._runner.db, f"{self.name}/settings"), shape, check)

    def announce(self) -> None:
        """Say that the plugin's data has changed. Open pages that show it are drawn again."""
        self._runner.changes.notify(f"plugin:{self.name}", None)

    # Agents

    def agents(self, community: str | None = None) -> list[Agent]:
        """The owner's agents on this node, or those of them that are in a community."""
        return [agent for agent in self._runner.agents if community is None or community in agent.communities]

    def agent(self, reference: str) -> Agent:
        """By name, hex key or npub."""
        return self._runner.agents.find(reference)

    async def turns(self, agent: Agent, *, since: float = 0) -> list[TurnRecord]:
        """Those that began at that Unix time or later, newest first."""
        return await self._runner.activity.many_turns(agent.pubkey, since)

    def place_names(self, community: str, channel: str | None, root: str | None) -> tuple[str, str]:
        """A channel's title and a thread's first words. Each is empty if the owner cannot read it."""
        owner = Member(self._runner.communities.find(community), self._runner.owner)
        found = next((each for each in owner.channels() if each.id == channel), None)
        first = owner.community.log.get(root) if found and root else None
        opening = " ".join(first.event.content[:200].split())[:80] if first else ""
        return channels.title(owner, found) if found else "", opening

    def attention(self, agent: Agent, community: str | None = None) -> Desk:
        """An agent's Interests and watches. In a tool, use `ToolCall.attention`."""
        return Desk(self._attention, agent, self._runner.communities.find(community))

    async def wake(
        self, agent: Agent, text: str, *, channel: str, root: str | None = None, community: str | None = None
    ) -> int:
        """Queue a turn in a conversation, with no message, and return the wake's id.

        Raises `LaneFull` when the agent has too many waiting.
        """
        agent, within, channel = self._reach(agent, community, channel)
        source = self._own.wake_source
        wake = await self._runner.wake(agent, within, source=source, text=text, channel=channel, root=root)
        if self._own.containment.is_closed:  # while the wake was being written
            self._runner.withdraw([wake], SWITCHED_OFF)
        return wake.id

    async def note(
        self, agent: Agent, text: str, *, channel: str, root: str | None = None, community: str | None = None
    ) -> None:
        """Leave context for the agent's next turn in a conversation, without waking it."""
        agent, within, channel = self._reach(agent, community, channel)
        await self._runner.note(agent, within, source=self.name, text=text, channel=channel, root=root)

    def _reach(self, agent: Agent, community: str | None, channel: str) -> tuple[Agent, Community, str]:
        if self._own.containment.is_closed:
            raise self._own.containment.closed()
        agents, within = self._runner.agents, self._runner.communities.find(community)
        agent = agents.find(agent.pubkey)
        if not agents.runs_here(agent, within):
            raise BuzzError(f"{agent.config.name} does not run on this node in {within.name}")
        return agent, within, agents.member(agent, within).channel(channel).id

    def _tool_call(self, call: table.ToolCall) -> ToolCall:
        place, community = call.grant.place, call.member.community
        agent, workspace = call.agent, call.grant.workspace
        desk = Desk(self._attention, agent, community, call.grant)
        return ToolCall(agent, community.id, place.scope, place.channel, place.root, workspace, desk)

    def _register(self, registry: dict[str, Any], name: str, value: object, what: str) -> None:
        if name in registry:
            raise BuzzError(f"there is already {what} called {name}")
        registry[name] = value
        self._own.undo.callback(registry.pop, name)
