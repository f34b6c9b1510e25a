"""The agent's side of ACP: one session, on stdin and stdout."""

import os
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from buzznode.harness import wire
from buzznode.harness.agent_side.client import Client, Turn, TurnCancelled
from buzznode.harness.agent_side.mcp import McpClient
from buzznode.harness.wire import Json, RpcError, dig, objects

_HELLO = {
    "protocolVersion": wire.PROTOCOL_VERSION,
    "agentCapabilities": {
        "loadSession": True,
        "mcpCapabilities": {"http": True},
        "sessionCapabilities": {"systemPrompt": {}},
    },
    "authMethods": [],
    "_meta": {"steering": {"supported": True}},
}


class Settings(msgspec.Struct):
    """What the node sends in `_meta.buzznode`."""

    state_dir: str | None = None
    options: dict[str, str] = {}
    model: str | None = None
    api_key: str | None = None


class Agent:
    """One conversation. Its methods raise `RpcError` to report a failure."""

    def __init__(self, params: Json) -> None:
        self.cwd = Path(params["cwd"])
        self.system_prompt = _text(dig(params, "systemPrompt", "content"))
        self.settings = msgspec.convert(dig(params, "_meta", "buzznode") or {}, Settings)
        self.history: list[Json] = []
        self.buzz: McpClient | None = None
        self.file: Path | None = None
        for server in objects(params.get("mcpServers")):
            if server.get("name") == wire.MCP_SERVER:
                headers = {header["name"]: header["value"] for header in server["headers"]}
                self.buzz = McpClient(server["url"], headers)

    def run(self, turn: Turn, text: str) -> str:
        """Work on a prompt, and return the stop reason."""
        raise NotImplementedError

    def config_options(self) -> list[Json]:
        return []

    def configure(self, option: str, value: str) -> None:
        raise RpcError(wire.INVALID_PARAMS, f"there is no setting {option}")

    def save(self) -> None:
        if self.file:
            draft = self.file.with_suffix(".new")
            draft.write_bytes(msgspec.json.encode(self.history))
            draft.replace(self.file)


def serve(create: Callable[[Json], Agent]) -> None:
    """Answer the client until it closes stdin."""
    server = _Server(create)
    for line in sys.stdin.buffer:
        try:
            message = msgspec.json.decode(line, type=Json)
        except msgspec.DecodeError:
            continue
        server.handle(message)
    server.stop()


class _Server:
    def __init__(self, create: Callable[[Json], Agent]) -> None:
        self._create = create
        self._client = Client()
        self._agent: Agent | None = None
        self._turn: Turn | None = None
        self._worker: threading.Thread | None = None

    def handle(self, message: Json) -> None:
        method, params, turn = message.get("method"), message.get("params") or {}, self._turn
        if method is None:
            if reply := self._client.replies.pop(message.get("id", 0), None):
                reply.put(message)
        elif "id" not in message:
            if method == "session/cancel" and turn:
                turn.cancel()
        elif method == "session/prompt" and self._agent and not turn:
            self._turn = Turn(self._client)
            work = (message["id"], self._prompt, self._agent, self._turn, params)
            self._worker = threading.Thread(target=self._reply, args=work, daemon=True)
            self._worker.start()
        else:
            self._reply(message["id"], self._answer, method, params)

    def stop(self) -> None:
        if turn := self._turn:
            turn.cancel()
        if self._worker:
            self._worker.join(0.5)

    def _reply(self, request_id: Any, work: Callable[..., Json], *arguments: Any) -> None:
        try:
            line = wire.encode(id=request_id, result=work(*arguments))
        except RpcError as error:
            line = wire.encode_error(request_id, error)
        except Exception as error:
            traceback.print_exc()
            line = wire.encode_error(request_id, RpcError(wire.INTERNAL_ERROR, str(error) or repr(error)))
        self._client.write(line)

    def _answer(self, method: str, params: Json) -> Json:
        match method:
            case "initialize":
                return _HELLO
            case "session/new":
                return self._open(params, os.urandom(12).hex(), load=False)
            case "session/load":
                return self._open(params, params["sessionId"], load=True)
            case "session/set_config_option" if self._agent:
                self._agent.configure(params["configId"], params["value"])
                return {"configOptions": self._agent.config_options()}
            case "_session/steering":
                is_taken = (turn := self._turn) and turn.steer(_text(params["prompt"]))
                return {"outcome": "injected" if is_taken else "promptRequired"}
            case "session/prompt":
                raise RpcError(wire.INVALID_PARAMS, "there is no idle session")
        raise RpcError(wire.UNKNOWN_METHOD, "Method not found")

    def _open(self, params: Json, session_id: str, *, load: bool) -> Json:
        state_dir = dig(params, "_meta", "buzznode", "state_dir")
        file = Path(state_dir, f"history-{session_id}.json") if state_dir and session_id.isalnum() else None
        if load and not (file and file.exists()):
            raise RpcError(wire.NOT_FOUND, "there is no such session")
        history = msgspec.json.decode(file.read_bytes(), type=list[Json]) if load and file else []
        agent = self._create(params)
        agent.file, agent.history = file, history
        agent.save()
        self._agent, self._client.session_id = agent, session_id
        return {"sessionId": session_id, "configOptions": agent.config_options()}

    def _prompt(self, agent: Agent, turn: Turn, params: Json) -> Json:
        try:
            reason = agent.run(turn, _text(params["prompt"]))
        except TurnCancelled:
            reason = "cancelled"
        finally:
            self._turn = None
        return {"stopReason": reason, "usage": turn.usage or None}


def _text(blocks: Any) -> str:
    return "\n".join(block["text"] for block in objects(blocks) if "text" in block)
