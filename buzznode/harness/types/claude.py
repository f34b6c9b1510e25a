"""Claude Code, through claude-agent-acp."""

import os

from msgspec.structs import replace

from buzznode.harness.adapter import Adapter, AgentType, Launch
from buzznode.harness.choices import MODE
from buzznode.harness.connection import Connection
from buzznode.harness.contract import TurnResult
from buzznode.harness.wire import MCP_SERVER, Json, dig

# An `ask` rule beats any `allow` rule in the user's or the workspace's settings, and also covers
# the commands that Claude would judge harmless by itself.
_ASK_FIRST = ["Bash", "PowerShell", "Monitor", "Edit", "Write", "NotebookEdit", "WebFetch", "WebSearch"]


class Claude(Adapter):
    compacts = True
    _model: str | None = None

    def launch(self, found: Launch) -> Launch:
        # Left alone it retries for three minutes in silence, even after a 401. The node has its own retries.
        return found.with_env(CLAUDE_CODE_MAX_RETRIES=os.environ.get("CLAUDE_CODE_MAX_RETRIES", "2"))

    def takes_system_prompt(self) -> bool:
        return True

    def session_params(self) -> Json:
        options: Json = {"allowedTools": [f"mcp__{MCP_SERVER}"]}
        if not self.spec.trusted:
            options["settings"] = {
                "permissions": {"ask": _ASK_FIRST},
                "sandbox": {"autoAllowBashIfSandboxed": False},
            }
        meta: Json = {"claudeCode": {"options": options}}
        if not super().takes_system_prompt():  # an older adapter
            meta["systemPrompt"] = {"append": self.spec.system_prompt}
        return super().session_params() | {"_meta": meta}

    def choices(self) -> dict[str, str]:
        return {MODE: "acceptEdits" if self.spec.trusted else "default"}

    def observe(self, update: Json) -> None:
        self._model = dig(update, "_meta", "_claude/model") or self._model

    def review(self, result: TurnResult) -> TurnResult:
        return replace(result, model=self._model or result.model)  # the choice itself is an alias

    def is_buzz_tool(self, call: Json) -> bool:
        return bool(dig(call, "_meta", "claudeCode", "mcpServer", "name") == MCP_SERVER)

    async def signed_in(self, connection: Connection) -> bool:
        if not self.can("auth", "status"):
            return True
        return (await connection.request("auth/status", {})).get("state") != "unauthenticated"


TYPE = AgentType(
    key="claude",
    title="Claude Code",
    asks=True,
    adapter=Claude,
    command=("claude-agent-acp",),
    packages=("@agentclientprotocol/claude-agent-acp@0.117.1",),
    node=22,
    cli="claude",
    sign_in="Sign in with `claude auth login`, or set ANTHROPIC_API_KEY.",
    sign_in_arguments=("--cli", "auth", "login"),
    signs_in_by_browser=True,
)
