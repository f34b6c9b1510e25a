"""How one type of agent differs from plain ACP. Each module in `types` overrides what it must."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from buzznode.harness import actions
from buzznode.harness.connection import Connection
from buzznode.harness.contract import Action, AgentError, Missing, SessionSpec, SignedOut, TurnResult, Usage
from buzznode.harness.environment import internal_command
from buzznode.harness.wire import AUTH_REQUIRED, MCP_SERVER, NO_MODEL_SERVER, Json, dig, text_blocks

MAX_ERROR_CHARS = 1500

_REJECTED_KEY = re.compile(
    r"(?<![\w/.-])401\b|\bunauthorized\b|authentication (error|failed)|not found: \w+_(PROVIDER|API_KEY)",
    re.I,
)
_PASSING = re.compile(
    r"\b(429|50[0234]|529)\b|rate.?limit|overload|high demand|server error|timed out|connect", re.I
)


@dataclass(frozen=True)
class Launch:
    command: tuple[str, ...]
    env: dict[str, str]  # on top of the user's

    def with_env(self, **variables: str) -> "Launch":
        return Launch(self.command, self.env | variables)


class Adapter:
    """Plain ACP, as an unknown agent speaks it. An instance serves one session."""

    capabilities: ClassVar[Json] = {}  # what else the client offers in `initialize`
    compacts = False  # whether `/compact` is known to work even if the agent does not list it

    def __init__(self, spec: SessionSpec) -> None:
        self.spec = spec
        self.hello: Json = {}  # the reply to `initialize`

    def launch(self, found: Launch) -> Launch:
        """Adjust the command and its environment."""
        return found

    def write(self, name: str, text: str) -> Path:
        """Make a file or a script for the agent, away from the user's settings and the workspace."""
        file = self.spec.state_dir / name
        file.write_text(text, "utf-8")
        file.chmod(0o700)
        return file

    def can(self, *capability: str) -> bool:
        return dig(self.hello, "agentCapabilities", *capability) not in (None, False)

    def takes_system_prompt(self) -> bool:
        """If not, the persona goes ahead of the first prompt."""
        return self.can("sessionCapabilities", "systemPrompt")

    def mcp_headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.spec.mcp_token}"}

    def mcp_servers(self) -> list[Json]:
        if not self.can("mcpCapabilities", "http"):
            program, *arguments = *internal_command("bridge"), self.spec.mcp_url
            env = [{"name": "BUZZ_MCP_TOKEN", "value": self.spec.mcp_token}]
            return [{"name": MCP_SERVER, "command": program, "args": arguments, "env": env}]
        headers = [{"name": name, "value": value} for name, value in self.mcp_headers().items()]
        return [{"type": "http", "name": MCP_SERVER, "url": self.spec.mcp_url, "headers": headers}]

    def other_servers(self) -> list[Json]:
        return [
            {
                "name": server.name,
                "command": server.command,
                "args": server.args,
                "env": [{"name": name, "value": value} for name, value in server.env.items()],
            }
            for server in self.spec.servers
        ]

    def session_params(self) -> Json:
        """For `session/new`, `session/load` and `session/resume`."""
        params: Json = {
            "cwd": str(self.spec.cwd),
            "mcpServers": [*(self.mcp_servers() if self.spec.mcp_url else ()), *self.other_servers()],
        }
        if self.can("sessionCapabilities", "systemPrompt"):
            params["systemPrompt"] = {"mode": "append", "content": text_blocks(self.spec.system_prompt)}
        return params

    async def opened(self, connection: Connection, session_id: str) -> None:
        """Called after every new, load and resume."""

    async def signed_in(self, connection: Connection) -> bool:
        """For an agent that opens a session even without credentials. It must not call the model."""
        return True

    def choices(self) -> dict[str, str]:
        """Settings that must hold for every turn, by category. The asking mode is one."""
        return {}

    def begin_turn(self) -> None:
        """Called as each prompt is sent."""

    def observe(self, update: Json) -> None:
        """Called with each update during a turn, and with those of the agent's own extensions."""

    def is_buzz_tool(self, call: Json) -> bool:
        # The model chooses a call's arguments and often its title, but never its name.
        return re.fullmatch(rf"mcp__{MCP_SERVER}__[a-z]+(_[a-z]+)*", str(call.get("name"))) is not None

    def is_private(self, call: Json) -> bool:
        """Whether the call touches only the agent's own notes, so that there is nothing to decide."""
        return False

    def action(self, call: Json) -> Action:
        return actions.describe(call, self.spec.cwd, buzz=self.is_buzz_tool(call))

    async def steer(self, connection: Connection, prompt: Json) -> bool:
        if not dig(self.hello, "_meta", "steering", "supported"):
            return False
        # Without this, a message that comes just too late would start a turn that nobody waits for.
        only_if_busy = {"_meta": {"steering": {"idleBehavior": "promptRequired"}}}
        reply = await connection.request("_session/steering", prompt | only_if_busy)
        return reply.get("outcome") == "injected"

    def usage(self, reply: Json) -> Usage:
        """The tokens of the turn that `reply` ended."""
        keys = ("inputTokens", "outputTokens", "cachedReadTokens", "cachedWriteTokens")
        fresh, output, read, written = (count(dig(reply, "usage", key)) for key in keys)
        if not (fresh or output or read or written):
            return Usage()  # agents report zeros for a cancelled turn, which was not free
        return Usage(input=fresh, output=output, cache_read=read, cache_write=written)

    def review(self, result: TurnResult) -> TurnResult:
        """Raise `RpcError` for a failure that the agent passed off as a finished turn."""
        return result


def count(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value < 2**53 else None


@dataclass(frozen=True, kw_only=True)
class AgentType:
    key: str
    title: str
    asks: bool | None  # whether it has a mode that asks before acting; None if nobody knows
    adapter: type[Adapter] = Adapter
    command: tuple[str, ...] = ()  # a bare program name is searched for
    packages: tuple[str, ...] = ()  # the tested npm packages that provide the command
    binaries: tuple[str, ...] = (".bin",)  # patterns for the command's folder, under node_modules
    node: int | None = None  # the oldest major version of Node that they run on
    cli: str | None = None  # the agent's own program, where the command is only an adapter for it
    sign_in: str = "Sign in with the agent's own program."
    sign_in_arguments: tuple[str, ...] = ()  # with these, the command's program runs the agent's own sign-in
    signs_in_by_browser: bool = False  # whether that needs no terminal

    def explain(self, code: int, message: str) -> AgentError:
        """An error that the agent reported, in words for its owner."""
        message = message.strip().rstrip(".")[:MAX_ERROR_CHARS]
        if code == NO_MODEL_SERVER:
            cause, _, fix = message.partition("\n")
            return Missing(cause, f"{fix}.")
        if code == AUTH_REQUIRED or _REJECTED_KEY.search(message):
            return SignedOut(
                f"{self.title} is not signed in, or its key was refused ({message}).", self.sign_in
            )
        return AgentError(f"{self.title} failed: {message}.", retryable=bool(_PASSING.search(message)))
