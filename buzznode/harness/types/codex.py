"""Codex, through codex-acp."""

import json
import os
from pathlib import Path

from buzznode.harness.adapter import Adapter, AgentType, Launch
from buzznode.harness.choices import MODE
from buzznode.harness.contract import TurnResult
from buzznode.harness.wire import INTERNAL_ERROR, MCP_SERVER, Json, RpcError, dig

# In every mode that the adapter offers, Codex runs a command unasked if it fits the sandbox. It asks
# about all of them only under the policy `untrusted`, which its configuration no longer accepts but
# its protocol does. So this stands between the two, as CODEX_PATH, and sets that policy on each turn.
# It also makes a denial refuse the one action, where the adapter would end the turn without a word.
_ASKING_CODEX = """#!/usr/bin/env node
const { spawn } = require("node:child_process");
const { adapter, codex } = SETTINGS;
const bundled = () => require("node:module").createRequire(adapter).resolve("@openai/codex/bin/codex.js");
const [program, ...first] = codex ? [codex] : [process.execPath, bundled()];
const child = spawn(program, [...first, ...process.argv.slice(2)], { stdio: ["pipe", "inherit", "inherit"] });
child.on("exit", (status) => process.exit(status ?? 1));
child.stdin.on("error", () => {});
let rest = "";
process.stdin.setEncoding("utf8").on("end", () => child.stdin.end()).on("data", (chunk) => {
  const lines = (rest + chunk).split("\\n");
  rest = lines.pop();
  for (const message of lines.filter((line) => line.trim()).map((line) => JSON.parse(line))) {
    if (message.method === "turn/start" || message.params?.approvalPolicy) {
      Object.assign(message.params, { approvalPolicy: "untrusted", approvalsReviewer: "user" });
    }
    if (message.result?.decision === "cancel") message.result.decision = "decline";
    child.stdin.write(JSON.stringify(message) + "\\n");
  }
});
"""


class Codex(Adapter):
    compacts = True
    _failed = False

    def launch(self, found: Launch) -> Launch:
        # Otherwise a server of the user's that is also called `buzz` would be used in place of ours.
        found = found.with_env(DISABLE_MCP_CONFIG_FILTERING="true")
        if self.spec.trusted:
            return found
        settings = {"adapter": str(Path(found.command[0]).resolve()), "codex": os.environ.get("CODEX_PATH")}
        script = self.write("asking-codex.cjs", _ASKING_CODEX.replace("SETTINGS", json.dumps(settings)))
        return found.with_env(CODEX_PATH=str(script))

    def choices(self) -> dict[str, str]:
        # The default mode has a second model call decide in the owner's place.
        return {MODE: "workspace-write"}

    def begin_turn(self) -> None:
        self._failed = False

    def observe(self, update: Json) -> None:
        self._failed |= dig(update, "_meta", "codex", "threadStatus", "type") == "systemError"

    def is_buzz_tool(self, call: Json) -> bool:
        return bool(dig(call, "_meta", "is_mcp_tool_call") and dig(call, "rawInput", "server") == MCP_SERVER)

    def review(self, result: TurnResult) -> TurnResult:
        if self._failed and result.stop_reason == "end_turn":
            raise RpcError(INTERNAL_ERROR, result.text or "its model request failed")
        return result


TYPE = AgentType(
    key="codex",
    title="Codex",
    asks=True,
    adapter=Codex,
    command=("codex-acp",),
    packages=("@agentclientprotocol/codex-acp@2.14.1",),
    node=22,
    cli="codex",
    sign_in="Sign in with `codex login`.",
    sign_in_arguments=("cli", "login"),
    signs_in_by_browser=True,
)
