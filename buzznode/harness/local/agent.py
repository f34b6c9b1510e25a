"""The loop: ask the model, run the tools that it calls, and go on until it has answered."""

import re

import msgspec

from buzznode.harness import wire
from buzznode.harness.agent_side import tools
from buzznode.harness.agent_side.client import Turn, TurnCancelled
from buzznode.harness.agent_side.server import Agent
from buzznode.harness.local.model import Answer, ModelServer, Refusal, find_server
from buzznode.harness.local.toolbox import Toolbox
from buzznode.harness.local.window import fit, tokens
from buzznode.harness.wire import Json, RpcError, dig, objects

DEFAULT_CONTEXT = 8192
MIN_ROOM_TOKENS = 200
MAX_STEPS = 50

_POSTING_TOOLS = ("send", "reply", "react")  # by the start of their names
_SENT_FROM_A_SHELL = re.compile(r"^sent [0-9a-f]{64}", re.M)  # what `buzz send` prints
_TOO_LONG = re.compile(r"context[ _](size|length|window)|too many tokens|too long", re.I)
_NO_TOOLS = re.compile(r"does not support tools|tools param requires|tool choice requires", re.I)
_SUMMARISE = (
    "Summarise this conversation for your own later use: requests, decisions, files and what is left to do."
)


class LocalAgent(Agent):
    def __init__(self, params: Json) -> None:
        super().__init__(params)
        options = self.settings.options
        if url := options.get("base_url"):
            self._server = ModelServer(url, self.settings.api_key, options.get("ca_file"))
        else:
            self._server = find_server()
        self._context = _context_option(options.get("context"))
        self._sampling = _sampling_options(options.get("temperature"))
        try:
            self._models = self._server.models()
        except Refusal as refusal:
            if refusal.code != wire.NOT_FOUND or not self.settings.model:  # not every gateway has a list
                raise
            self._models = {}
        usable = [name for name in self._models if "embed" not in name]
        if not (model := self.settings.model or next(iter(usable), None)):
            raise RpcError(wire.NO_MODEL_SERVER, f"{self._server.url} has no chat model.\nLoad one there.")
        self._model = model
        self._models.setdefault(model, None)
        servers = [server for server in objects(params.get("mcpServers")) if "command" in server]
        self._toolbox = Toolbox(self.cwd, self.buzz, servers)
        self._toolless: set[str] = set()  # models whose server refuses a request that offers tools
        self._share = 1.0  # of the room that we reckon there is; less once the server has disagreed

    def config_options(self) -> list[Json]:
        choices = [{"value": name, "name": name} for name in self._models]
        option = {"id": "model", "name": "Model", "category": "model", "type": "select"}
        return [option | {"currentValue": self._model, "options": choices}]

    def configure(self, option: str, value: str) -> None:
        if option != "model":
            super().configure(option, value)
        self._model = value

    def run(self, turn: Turn, text: str) -> str:
        try:
            if text == "/compact":
                return self._compact(turn)
            self._toolbox.refresh(turn)
            self.history.append({"role": "user", "content": text})
            return self._converse(turn)
        except RpcError:
            if self.history and self.history[-1]["role"] == "user":
                self.history.pop()  # nothing came of it, and a retry will bring it again
            raise
        finally:
            self.save()

    def _converse(self, turn: Turn) -> str:
        posted = False
        for _ in range(MAX_STEPS):
            answer = Answer()
            try:
                self._ask(turn, self.history, answer)
            except TurnCancelled:
                self.history.append({"role": "assistant", "content": f"{answer.text}\n[interrupted]".strip()})
                raise
            if answer.calls and answer.finish != "length":
                posted |= self._call_tools(turn, answer)
                added = turn.take_steered()
            else:
                self.history.append({"role": "assistant", "content": answer.text})
                if not posted:
                    self._post(turn, answer.text)
                if not (added := turn.take_steered(or_finish=True)):
                    return "max_tokens" if answer.finish == "length" else "end_turn"
            if added:
                self.history.append({"role": "user", "content": "\n\n".join(added)})
                posted = False
        return "max_turn_requests"

    def _call_tools(self, turn: Turn, answer: Answer) -> bool:
        """Whether one of them posted. Each call has a result from the start, however the turn ends."""
        calls = list(answer.calls.values())
        results = [{"role": "tool", "tool_call_id": call["id"], "content": "Interrupted."} for call in calls]
        self.history += [{"role": "assistant", "content": answer.text, "tool_calls": calls}, *results]
        posted = False
        for function, result in zip((call["function"] for call in calls), results, strict=True):
            arguments = function["arguments"]
            try:
                msgspec.json.decode(arguments, type=Json)
            except msgspec.DecodeError:
                function["arguments"] = "{}"  # servers refuse a history with broken JSON in it, for good
            self.save()
            status, result["content"] = self._toolbox.run(turn, function["name"], arguments)
            is_post = function["name"].startswith(_POSTING_TOOLS) or (
                function["name"] == "shell" and bool(_SENT_FROM_A_SHELL.search(result["content"]))
            )
            posted |= status == "done" and is_post
        return posted

    def _post(self, turn: Turn, text: str) -> None:
        """Small models answer in plain text, whatever they are told about tools."""
        if self.buzz and text and tools.call_buzz(turn, self.buzz, "send", {"text": text}).status != "done":
            turn.say(text)  # as the turn's last words, it still reaches the owner

    def _compact(self, turn: Turn) -> str:
        if self.history:
            answer, request = Answer(), {"role": "user", "content": _SUMMARISE}
            self._ask(turn, [*self.history, request], answer, summarising=True)
            if not answer.text:
                raise RpcError(wire.INTERNAL_ERROR, "the model wrote no summary, so the history was kept")
            self.history = [request, {"role": "assistant", "content": answer.text}]
        return "end_turn"

    def _ask(self, turn: Turn, history: list[Json], answer: Answer, *, summarising: bool = False) -> None:
        size = self._context or self._models.get(self._model) or DEFAULT_CONTEXT
        system = {"role": "system", "content": f"{self.system_prompt}\n\nYour workspace is {self.cwd}."}
        reserved = min(size // 4, 8192)  # for the reply
        share = self._share
        while True:
            offered = [] if summarising or self._model in self._toolless else self._toolbox.offer(size // 4)
            room = int((size - reserved - tokens([system, offered])) * share)
            if room < MIN_ROOM_TOKENS:
                cause = f"its instructions and tools leave no room in a context of {size} tokens"
                raise RpcError(
                    wire.INVALID_PARAMS, f"{cause}; give the server more, and set `context` to match"
                )
            messages = [system, *fit(history, room)]
            request = {"model": self._model, "messages": messages, **self._sampling} | (
                {"tools": offered} if offered else {}
            )
            try:
                self._server.complete(turn, request, answer, quiet=summarising)
                break
            except Refusal as refusal:
                if offered and _NO_TOOLS.search(str(refusal)):
                    self._toolless.add(self._model)
                elif _TOO_LONG.search(str(refusal)) and not (answer.text or answer.calls):
                    share *= 0.7
                else:
                    raise
        self._share = share
        answer.text = re.sub(r"(?s)^\s*<think>.*?(</think>|$)", "", answer.text).strip()
        if not summarising:
            history[:] = fit(history, max(size, DEFAULT_CONTEXT) * 4)  # the saved history stays bounded too
        self._account(turn, answer.usage, size)

    def _account(self, turn: Turn, usage: Json, size: int) -> None:
        prompt, output = usage.get("prompt_tokens"), usage.get("completion_tokens")
        if isinstance(prompt, int) and isinstance(output, int):
            cached = dig(usage, "prompt_tokens_details", "cached_tokens") or 0
            turn.count(inputTokens=prompt - cached, outputTokens=output, cachedReadTokens=cached)
            turn.client.update("usage_update", used=prompt + output, size=size)


def _context_option(value: str | None) -> int | None:
    if value and not (value.strip().isdecimal() and int(value) > 0):
        raise RpcError(
            wire.INVALID_PARAMS, f"`context` must be a number of tokens, such as 8192, not {value!r}"
        )
    return int(value) if value else None


def _sampling_options(temperature: str | None) -> Json:
    if temperature and not re.fullmatch(r"[0-9]*\.?[0-9]+(e-[0-9]+)?", temperature.strip()):
        raise RpcError(
            wire.INVALID_PARAMS, f"`temperature` must be a number, such as 0.7, not {temperature!r}"
        )
    return {"temperature": float(temperature)} if temperature else {}
