"""goose, which speaks ACP itself."""

from typing import Any, ClassVar

from buzznode.harness.adapter import Adapter, AgentType, count
from buzznode.harness.choices import MODE
from buzznode.harness.connection import Connection
from buzznode.harness.contract import Action, SessionSpec, TurnResult, Usage
from buzznode.harness.wire import INTERNAL_ERROR, MCP_SERVER, Json, RpcError, dig

_KINDS = {"shell": "execute", "write": "edit", "edit": "edit", "tree": "read"}
_FAILURE = "Ran into this error: "


class Goose(Adapter):
    capabilities: ClassVar[Json] = {"_meta": {"goose": {"customNotifications": True}}}
    compacts = True

    def __init__(self, spec: SessionSpec) -> None:
        super().__init__(spec)
        self._run_id: str | None = None
        self._requests: list[Any] = []  # the usage of each model request in this turn

    def takes_system_prompt(self) -> bool:
        return True

    async def opened(self, connection: Connection, session_id: str) -> None:
        persona = {"sessionId": session_id, "mode": "append", "key": "buzz", "text": self.spec.system_prompt}
        await connection.request("_goose/unstable/session/system-prompt/set", persona)

    def choices(self) -> dict[str, str]:
        provider = {"provider": name} if (name := self.spec.options.get("provider")) else {}
        return provider | {MODE: "auto" if self.spec.trusted else "approve"}

    def begin_turn(self) -> None:
        self._requests = []

    def observe(self, update: Json) -> None:
        if update.get("sessionUpdate") == "message_usage":
            self._requests.append(update.get("usage"))
        if isinstance(meta := dig(update, "_meta", "goose"), dict):
            self._run_id = meta.get("activeRunId", self._run_id)

    def is_buzz_tool(self, call: Json) -> bool:
        return bool(dig(call, "_meta", "goose", "toolCall", "extensionName") == MCP_SERVER)

    def is_private(self, call: Json) -> bool:
        return bool(dig(call, "_meta", "goose", "toolCall", "toolName") == "todo__todo_write")

    def action(self, call: Json) -> Action:
        tool = dig(call, "_meta", "goose", "toolCall")
        kind = _KINDS.get(dig(tool, "toolName")) if dig(tool, "extensionName") == "developer" else None
        return super().action(call | {"kind": kind})

    async def steer(self, connection: Connection, prompt: Json) -> bool:
        if not self._run_id:
            return False
        await connection.request("_goose/unstable/session/steer", prompt | {"expectedRunId": self._run_id})
        return True

    def usage(self, reply: Json) -> Usage:
        # The reply counts the last request alone, and may be left over from an earlier turn.
        if not self._requests:
            return Usage()
        prompt, output, read, written = (
            sum(count(dig(request, key)) or 0 for request in self._requests)
            for key in ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")
        )
        return Usage(
            input=max(0, prompt - read - written), output=output, cache_read=read, cache_write=written
        )

    def review(self, result: TurnResult) -> TurnResult:
        if _FAILURE in result.text and result.text.endswith("transient or recoverable error."):
            raise RpcError(INTERNAL_ERROR, result.text.rpartition(_FAILURE)[2].rpartition("\n\n")[0])
        return result


TYPE = AgentType(
    key="goose",
    title="goose",
    asks=True,
    adapter=Goose,
    command=("goose", "acp"),
    packages=("@aaif/goose-acp@1.50.0",),
    node=18,
    sign_in="Choose a provider and give its key with `goose configure`.",
    sign_in_arguments=("configure",),
)
