"""Pi, through pi-acp. It never asks before acting."""

import json
import os
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from buzznode.harness.adapter import Adapter, AgentType, Launch
from buzznode.harness.contract import TurnResult, Usage
from buzznode.harness.wire import INTERNAL_ERROR, MCP_SERVER, Json, RpcError

# The adapter passes on no MCP server, no usage and no model error. An extension inside Pi supplies all three.
_EXTENSION = """import { appendFileSync } from "node:fs";
const { server, url, log } = SETTINGS;
export default function (pi) {
  const headers = { Authorization: "Bearer ${BUZZ_MCP_TOKEN}" };
  if (url) pi.registerMcpServer(server, { url, headers, exposure: "direct" });
  for (const { name, ...config } of JSON.parse(process.env.BUZZ_OTHER_SERVERS)) {
    pi.registerMcpServer(name, { ...config, exposure: "direct" });
  }
  pi.on("message_end", ({ message: { role, content, usage, stopReason, errorMessage } }) => {
    if (role !== "assistant") return;
    const text = content.map((part) => part.text ?? "").join("").toWellFormed();
    const error = stopReason === "error" ? errorMessage || "its model request failed" : null;
    appendFileSync(log, JSON.stringify({ ...usage, cost: usage?.cost?.total, text, error }) + "\\n");
  });
}
"""


class _Answer(msgspec.Struct, rename="camel"):
    """One reply from the model."""

    text: str
    error: str | None
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: float = 0


class Pi(Adapter):
    compacts = True

    @property
    def _log(self) -> Path:
        return self.spec.state_dir / "answers.ndjson"

    def launch(self, found: Launch) -> Launch:
        settings = {"server": MCP_SERVER, "url": self.spec.mcp_url, "log": str(self._log)}
        extension = self.write("buzz-extension.js", _EXTENSION.replace("SETTINGS", json.dumps(settings)))
        persona = self.write("persona.md", self.spec.system_prompt)
        pi = [os.environ.get("PI_ACP_PI_COMMAND", "pi"), "--extension", str(extension)]
        pi += ["--append-system-prompt", str(persona)]
        if sys.platform == "win32":
            wrapper = self.write("buzz-pi.cmd", f"@{subprocess.list2cmdline(pi)} %*\n")
        else:
            wrapper = self.write("buzz-pi", f'#!/bin/sh\nexec {shlex.join(pi)} "$@"\n')
        return found.with_env(
            PI_ACP_PI_COMMAND=str(wrapper),
            BUZZ_MCP_TOKEN=self.spec.mcp_token,
            BUZZ_OTHER_SERVERS=msgspec.json.encode(self.spec.servers).decode(),
        )

    def takes_system_prompt(self) -> bool:
        return True

    def mcp_servers(self) -> list[Json]:
        return []

    def other_servers(self) -> list[Json]:
        return []

    def begin_turn(self) -> None:
        with suppress(OSError):
            self._log.unlink()

    def review(self, result: TurnResult) -> TurnResult:
        answers = []
        with suppress(OSError, msgspec.DecodeError):
            answers = msgspec.json.Decoder(_Answer).decode_lines(self._log.read_bytes())
        if not answers or result.stop_reason == "cancelled":
            return result
        if answers[-1].error:
            raise RpcError(INTERNAL_ERROR, answers[-1].error)
        usage = Usage(
            input=sum(answer.input for answer in answers),
            output=sum(answer.output for answer in answers),
            cache_read=sum(answer.cache_read for answer in answers),
            cache_write=sum(answer.cache_write for answer in answers),
            cost_usd=sum(answer.cost for answer in answers) or None,  # zero for a model without a price
        )
        # The streamed text has the adapter's greetings and retry notes mixed in.
        return replace(result, text=answers[-1].text.strip(), usage=usage if usage.output else Usage())


TYPE = AgentType(
    key="pi",
    title="Pi",
    asks=False,
    adapter=Pi,
    command=("pi-acp",),
    packages=("pi-acp@0.0.34", "@earendil-works/pi-coding-agent@1.11.0"),
    node=22,
    cli="pi",
    sign_in="Run `pi` and sign in with /login.",
    sign_in_arguments=("--terminal-login",),
)
