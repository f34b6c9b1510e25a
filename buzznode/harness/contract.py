"""What the runner asks of an agent process, and what it hears back, whatever the agent's type."""

from pathlib import Path
from typing import Any, Literal, Protocol

import msgspec

from buzznode.errors import BuzzError

#: In an error, what comes before the end of the agent's own stderr, which may hold anything.
LAST_OUTPUT = " Its last output:\n"


class AgentError(BuzzError):
    """The agent could not start or finish a turn. The message names the cause and the way out."""

    def __init__(self, message: str, *, retryable: bool = False) -> None:
        super().__init__(message)
        self.retryable = retryable  # a crash may pass; a missing program or a sign-in will not


class NotReady(AgentError):
    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause} {fix}")
        self.cause, self.fix = cause, fix


class Missing(NotReady):
    """The agent's program, its adapter or its model server is not there."""


class SignedOut(NotReady):
    """The agent has no credentials that its model provider accepts."""


class Readiness(msgspec.Struct, frozen=True, kw_only=True):
    state: Literal["ready", "missing", "signed_out", "broken"]
    found: str  # a sentence on what is there, or on what went wrong
    fix: str = ""  # what to do, unless ready
    models: tuple[str, ...] = ()
    thinking: tuple[str, ...] = ()  # the levels of the default model


class StdioServer(msgspec.Struct, frozen=True):
    """An MCP server that the agent starts for itself."""

    name: str
    command: str
    args: tuple[str, ...]
    env: dict[str, str]


class SessionSpec(msgspec.Struct, frozen=True, kw_only=True):
    type: str
    cwd: Path
    state_dir: Path  # private to this conversation, and kept between sessions
    system_prompt: str
    mcp_url: str
    mcp_token: str
    trusted: bool = False  # whether the agent may run in a mode that never asks
    command: tuple[str, ...] = ()  # required by type `acp`; for other types it replaces discovery
    model: str | None = None
    thinking: str | None = None
    options: dict[str, str] = {}  # what only one type understands, such as goose's `provider`
    api_key: str | None = None  # for type `local`
    resume_id: str | None = None  # a session to reload; a new one opens if that fails
    env: dict[str, str] = {}  # added to the process's environment
    servers: tuple[StdioServer, ...] = ()  # besides the node's own


class Action(msgspec.Struct, frozen=True, kw_only=True):
    """Something that an agent asks leave to do, in the same terms for every type."""

    kind: Literal["buzz", "read", "edit", "execute", "other"]  # `buzz` is one of the node's own tools
    title: str
    paths: tuple[Path, ...] = ()  # absolute; everything that a read or an edit touches
    command: str | None = None  # the shell line of an `execute`
    cwd: Path | None = None  # where it would run, if the agent says
    detail: str = ""  # the diff or raw input, for the owner to read


class Usage(msgspec.Struct, frozen=True, kw_only=True):
    """One turn's use. `None` is unknown, not zero; `input` leaves out cached tokens."""

    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    cost_usd: float | None = None

    def __add__(self, other: "Usage") -> "Usage":
        """A figure stays unknown only if it is so in both."""
        totals: dict[str, Any] = {}
        for name in self.__struct_fields__:
            known = [value for value in (getattr(self, name), getattr(other, name)) if value is not None]
            totals[name] = sum(known) if known else None
        return Usage(**totals)


class TurnResult(msgspec.Struct, frozen=True, kw_only=True):
    stop_reason: str  # ACP's: end_turn, cancelled, refusal, max_tokens, max_turn_requests
    text: str  # what the agent said after its last tool call
    usage: Usage = Usage()
    model: str | None = None


CANCELLED = TurnResult(stop_reason="cancelled", text="")


class Listener(Protocol):
    def on_update(self, update: dict[str, Any]) -> None:
        """The `update` of one ACP `session/update`. History replayed by a load never comes here."""

    async def permit(self, action: Action) -> bool:
        """May take as long as the owner does. Cancelled if the turn is."""


class Session(Protocol):
    """One conversation in one process. It takes one prompt at a time."""

    id: str
    resumed: bool  # whether `resume_id` was reloaded, so that the agent remembers the conversation

    @property
    def context(self) -> tuple[int, int] | None:
        """The tokens used and the window's size, as last reported."""

    async def prompt(self, text: str, *, model: str | None = None, thinking: str | None = None) -> TurnResult:
        """Run a turn, with `model` and `thinking` for this turn alone if the agent lists them.

        Raises `AgentError` if the agent reports a failure, dies or stays silent too long.
        """

    def take_cost(self) -> float | None:
        """What the agent has said it spent, and no turn's result has carried."""

    def acts_unasked(self, update: dict[str, Any]) -> bool:
        """Whether this begins a tool call that may change something, and that `permit` may never hear of."""

    async def steer(self, text: str) -> bool:
        """Add text to the running turn. False if that did not happen, for whatever reason."""

    async def cancel(self) -> None:
        """Make the running `prompt` return `cancelled`, or raise if the agent has to be killed."""

    async def compact(self) -> None:
        """Have the agent shorten its context. Raises `AgentError`."""

    async def wait_closed(self) -> None:
        """Return when the process has ended."""
