"""OpenCode, which speaks ACP itself."""

import json
import os
from contextlib import closing

import msgspec
import trio

from buzznode.harness.adapter import Adapter, AgentType, Launch
from buzznode.harness.choices import MODE
from buzznode.harness.connection import Connection
from buzznode.harness.contract import Action, AgentError, Usage
from buzznode.harness.wire import MCP_SERVER, Json, dig, objects

_CONFIG = "OPENCODE_CONFIG_CONTENT"  # merged over the user's and the workspace's files

# The named ones replace any rule of the user's for the same tool. Reads outside the workspace
# still ask, under `external_directory`.
_PERMISSIONS = {
    **dict.fromkeys(("*", "bash", "edit", "task", "webfetch", "websearch", "external_directory"), "ask"),
    **dict.fromkeys(("glob", "grep", "list", "todowrite"), "allow"),
    "read": {"*": "allow", "*.env": "ask", "*.env.*": "ask"},
}


class OpenCode(Adapter):
    compacts = True
    _buzz_tools: frozenset[str] = frozenset()
    _used_tools = False

    def launch(self, found: Launch) -> Launch:
        try:
            config = msgspec.json.decode(os.environ.get(_CONFIG) or "{}", type=Json)
        except msgspec.DecodeError as error:
            raise AgentError(f"{_CONFIG} is not a JSON object ({error}). Correct it or unset it.") from None
        persona = self.write("persona.md", self.spec.system_prompt)
        config["instructions"] = [*config.get("instructions", []), str(persona)]
        config.setdefault("experimental", {})["continue_loop_on_deny"] = True  # so that it can say so
        if not self.spec.trusted:
            config["permission"] = _PERMISSIONS
            for agent in ("build", "general", "explore"):  # an agent's own rules beat the global ones
                config.setdefault("agent", {}).setdefault(agent, {})["permission"] = _PERMISSIONS
        return found.with_env(**{_CONFIG: json.dumps(config)})

    def takes_system_prompt(self) -> bool:
        return True

    async def opened(self, connection: Connection, session_id: str) -> None:
        if self.spec.mcp_url:
            # A call names no server, and `buzz_x_y` could be the tool `y` of a server `buzz_x`.
            self._buzz_tools = await trio.to_thread.run_sync(self._list_buzz_tools, abandon_on_cancel=True)

    def _list_buzz_tools(self) -> frozenset[str]:
        from buzznode.harness.agent_side.mcp import McpClient

        with closing(McpClient(self.spec.mcp_url, self.mcp_headers())) as buzz:
            return frozenset(f"{MCP_SERVER}_{tool['name']}" for tool in buzz.tools())

    def choices(self) -> dict[str, str]:
        return {} if self.spec.trusted else {MODE: "build"}

    def begin_turn(self) -> None:
        self._used_tools = False

    def observe(self, update: Json) -> None:
        self._used_tools |= update.get("sessionUpdate") == "tool_call"

    def is_buzz_tool(self, call: Json) -> bool:
        # A call's first title is the tool's name. Later ones can be the model's words.
        return call.get("kind") == "other" and call.get("firstTitle") in self._buzz_tools

    def action(self, call: Json) -> Action:
        if files := objects(dig(call, "rawInput", "files")):  # a patch, which can also move files
            paths = [file.get("filePath") for file in files] + [
                file["movePath"] for file in files if file.get("movePath")
            ]
            diff = {"diff": dig(call, "rawInput", "diff")}
            call = call | {"locations": [{"path": path} for path in paths], "rawInput": diff}
        return super().action(call)

    def usage(self, reply: Json) -> Usage:
        # The reply counts the last model request alone. The cost, which comes apart, is whole.
        return Usage() if self._used_tools else super().usage(reply)


TYPE = AgentType(
    key="opencode",
    title="OpenCode",
    asks=True,
    adapter=OpenCode,
    command=("opencode", "acp"),
    packages=("opencode-ai@1.19.5",),
    # The package's own launcher is a stub until an install script has run, and `setup` runs none.
    binaries=("opencode-*-baseline/bin", "opencode-*[46]/bin"),
    node=18,
    sign_in="Sign in with `opencode auth login`.",
    sign_in_arguments=("auth", "login"),
)
