"""The one table of the `buzz` tools, from which their schemas, their loading and their dispatch all come.

A tool is an async function. Its docstring is its description, its first parameter is a `ToolCall`, and the
rest are its arguments. It returns text, or MCP content blocks, and refuses by raising `BuzzError`.
"""

import inspect
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from buzznode.agents.grants import Grant
from buzznode.agents.policy import is_inside
from buzznode.agents.registry import Agent
from buzznode.agents.runner import Runner
from buzznode.chat.member import Member
from buzznode.community.state import Channel
from buzznode.errors import BuzzError, Coded
from buzznode.tools.signature import checked_arguments, schema_of

Content = list[dict[str, Any]]
ToolFunction = Callable[..., Awaitable[str | Content]]


@dataclass
class ToolCall:
    runner: Runner
    grant: Grant
    guides: Mapping[str, str]  # plugins' topics for `buzz_help`
    folder: Path  # where a relative path starts, itself relative to the workspace

    @property
    def member(self) -> Member:
        return self.grant.member

    @property
    def agent(self) -> Agent:
        return self.runner.agents.find(self.member.pubkey)

    def channel(self, reference: str | None) -> Channel:
        """The one named, else this conversation's."""
        if not (reference := reference or self.grant.place.channel):
            raise BuzzError("this turn has no conversation, so name a `channel`")
        return self.member.channel(reference)

    def file(self, path: str) -> Path:
        """The node reads with the user's rights, so a path must not lead out of the agent's workspace."""
        file = self.grant.workspace / self.folder / path
        if "\0" in path or not is_inside(file, self.grant.workspace, self.runner.home):
            raise BuzzError(f"{path} is outside your workspace")
        return Path(os.path.realpath(file))


@dataclass(frozen=True)
class Tool:
    function: ToolFunction
    name: str
    always: bool = False  # loaded up front, rather than when the model searches for it
    acts: bool = False  # has an effect that the log would not show as an answer after a crash

    @cached_property
    def listing(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "description": inspect.getdoc(self.function) or "",
            "inputSchema": schema_of(self.function),
            # Otherwise Codex has a second model review each call.
            "annotations": {"destructiveHint": False, "openWorldHint": False},
            "_meta": {"anthropic/alwaysLoad": self.always},
        }


def tool(*, always: bool = False, acts: bool = False) -> Callable[[ToolFunction], Tool]:
    return lambda function: Tool(function, function.__name__, always, acts)


class Toolbox:
    def __init__(self, runner: Runner, bundled: Callable[[], Iterable[Tool]]) -> None:
        self.runner = runner
        self.guides: dict[str, str] = {}  # topic -> Markdown, with its title on the first line
        self._bundled = bundled
        self._added: dict[str, Tool] = {}
        runner.hooks.tools_version = lambda: ",".join(self._added)

    @cached_property
    def _own(self) -> dict[str, Tool]:
        return {each.name: each for each in self._bundled()}

    def all(self) -> list[Tool]:
        return [*self._own.values(), *self._added.values()]

    def add(self, added: Tool) -> None:
        if added.name in self._own or added.name in self._added:
            raise BuzzError(f"there is already a tool called {added.name}")
        schema_of(added.function)  # a signature with no schema must fail here, and not in every agent's list
        self._added[added.name] = added

    def remove(self, name: str) -> None:
        del self._added[name]

    def find(self, name: str) -> Tool:
        found = self._own.get(name) or self._added.get(name)
        if found is None:
            raise BuzzError(f"there is no tool called {name!r}")
        return found

    async def call(self, grant: Grant, name: str, arguments: object, folder: Path = Path()) -> Content:
        found = self.find(name)
        # Models often write a number or a boolean as a string.
        checked = checked_arguments(found.function, arguments, strict=False)
        if found.acts:
            await grant.note_action()
        try:
            result = await found.function(ToolCall(self.runner, grant, self.guides, folder), **checked)
        except Coded as error:
            raise BuzzError(f"{error.code}: {error}") from None
        return [{"type": "text", "text": result}] if isinstance(result, str) else result
