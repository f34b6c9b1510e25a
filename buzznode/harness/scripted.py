"""A real ACP agent whose answers come from a script. `docs/agent-types.md` describes the format."""

import os
import re
from pathlib import Path
from typing import Any

import msgspec

from buzznode.harness.agent_side import tools
from buzznode.harness.agent_side.client import Turn
from buzznode.harness.agent_side.server import Agent, serve
from buzznode.harness.wire import INTERNAL_ERROR, INVALID_PARAMS, Json, RpcError

CONTEXT_TOKENS = 200_000
WAIT_STEP_SECONDS = 0.01

_ACP_NAMES = {
    "input": "inputTokens",
    "output": "outputTokens",
    "cache_read": "cachedReadTokens",
    "cache_write": "cachedWriteTokens",
}


class Rule(msgspec.Struct, forbid_unknown_fields=True):
    when: str
    steps: list[Json]
    denied: list[Json] = []


class ScriptedAgent(Agent):
    def __init__(self, params: Json) -> None:
        super().__init__(params)
        self._script = self.settings.options.get("script")
        if self._script:
            self._rules()  # a bad script fails the start, not a turn
        self._record(system=self.system_prompt)

    def run(self, turn: Turn, text: str) -> str:
        self._record(prompt=text)
        if text != "/compact":
            self._follow(turn, text)
        while texts := turn.take_steered(or_finish=True):
            for added in texts:
                self._record(prompt=added, steered=True)
                self._follow(turn, added)
        return "end_turn"

    def _rules(self) -> list[Rule]:
        if not self._script:
            raise RpcError(INVALID_PARAMS, "it has no script; set the option `script` to a JSON file")
        try:
            rules = msgspec.json.decode(Path(self._script).read_text("utf-8-sig"), type=list[Rule])
            for rule in rules:
                re.compile(rule.when)
        except (OSError, ValueError, msgspec.DecodeError, re.error) as error:
            raise RpcError(INVALID_PARAMS, f"cannot use the script {self._script}: {error}") from None
        return rules

    def _record(self, **entry: Any) -> None:
        if record := self.settings.options.get("record"):
            with Path(record).open("ab") as file:
                file.write(msgspec.json.encode(entry) + b"\n")

    def _follow(self, turn: Turn, text: str) -> None:
        for rule in self._rules():
            if found := re.search(rule.when, text):
                if not all(self._step(turn, _fill(step, found)) for step in rule.steps):
                    all(self._step(turn, _fill(step, found)) for step in rule.denied)
                return

    def _step(self, turn: Turn, step: Json) -> bool:
        """False if the owner denied it."""
        turn.pause()
        match step:
            case {"tool": str(name)} if self.buzz:
                tools.call_buzz(turn, self.buzz, name, step.get("args", {}))
            case {"say": str(text)}:
                turn.say(text)
            case {"write": str(path), "text": str(text)}:
                return tools.write(turn, self.cwd / path, text).status != "denied"
            case {"run": list(command)}:
                return tools.run(turn, command, self.cwd).status != "denied"
            case {"pause": seconds}:
                turn.pause(float(seconds))
            case {"wait_for": str(path)}:
                while not (self.cwd / path).exists():
                    turn.pause(WAIT_STEP_SECONDS)
            case {"fail": str(text)}:
                raise RpcError(INTERNAL_ERROR, text)
            case {"exit": status}:
                os._exit(int(status))
            case {"usage": dict(usage)} if usage.keys() <= {*_ACP_NAMES, "cost_usd"}:
                self._use(turn, usage)
            case _:
                raise RpcError(INVALID_PARAMS, f"the script has a step that cannot be run: {step}")
        return True

    def _use(self, turn: Turn, usage: Json) -> None:
        turn.count(**{name: usage[key] for key, name in _ACP_NAMES.items() if key in usage})
        report: Json = {"used": sum(turn.usage.values()), "size": CONTEXT_TOKENS}
        if "cost_usd" in usage:
            spent = usage["cost_usd"] + sum(entry["spent"] for entry in self.history)
            self.history = [{"spent": spent}]
            self.save()
            report["cost"] = {"amount": spent, "currency": "USD"}
        turn.client.update("usage_update", **report)


def _fill(value: Any, found: re.Match[str]) -> Any:
    """Put the groups in for `\\1` to `\\9`. Unlike `Match.expand`, leave other backslashes alone."""
    if isinstance(value, dict):
        return {key: _fill(item, found) for key, item in value.items()}
    if isinstance(value, list):
        return [_fill(item, found) for item in value]
    if isinstance(value, str):
        return re.sub(r"\\([1-9])", lambda group: found[int(group[1])] or "", value)
    return value


def main(argv: list[str]) -> None:
    serve(ScriptedAgent)


if __name__ == "__main__":
    main([])
