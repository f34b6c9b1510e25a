"""A client for an MCP server that the agent starts for itself, such as a pack's."""

import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import msgspec

from buzznode.harness import wire
from buzznode.harness.agent_side.mcp import McpCalls
from buzznode.harness.environment import child_environment
from buzznode.harness.wire import Json, RpcError

START_SECONDS = 30


class StdioClient(McpCalls):
    """The server starts when it is first needed, and again after it has ended."""

    def __init__(self, server: Json, cwd: Path) -> None:
        super().__init__()
        self._server, self._cwd = server, cwd
        self._process: subprocess.Popen[bytes] | None = None

    def tools(self) -> list[Json]:
        deadline = threading.Timer(START_SECONDS, self.abort)
        deadline.start()
        try:
            return super().tools()
        finally:
            deadline.cancel()

    def abort(self) -> None:
        """From another thread, make the running request fail."""
        if process := self._process:
            process.kill()

    def post(self, body: bytes) -> bytes:
        try:
            self._process = self._process or self._start()
            return self._exchange(self._process, body)
        except (OSError, EOFError) as error:
            if self._process:
                with suppress(OSError), self._process:
                    self._process.kill()
            self._process, self._greeted = None, False
            message = f"The MCP server {self._server['name']} failed: {error}"
            raise RpcError(wire.INTERNAL_ERROR, message) from None

    def _start(self) -> "subprocess.Popen[bytes]":
        server = self._server
        env = child_environment() | {each["name"]: each["value"] for each in server["env"]}
        command = [server["command"], *server["args"]]
        return subprocess.Popen(
            command, cwd=self._cwd, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def _exchange(self, process: "subprocess.Popen[bytes]", body: bytes) -> bytes:
        assert process.stdin
        assert process.stdout
        process.stdin.write(body)
        process.stdin.flush()
        if (wanted := msgspec.json.decode(body).get("id")) is None:
            return b""
        for line in process.stdout:
            with suppress(ValueError, msgspec.DecodeError):  # servers print stray lines
                message = msgspec.json.decode(line, type=Json)
                if "method" not in message and message.get("id") == wanted:
                    return line
                if "method" in message and "id" in message:
                    unknown = RpcError(wire.UNKNOWN_METHOD, "Method not found")
                    is_ping = message["method"] == "ping"
                    asked = message["id"]
                    process.stdin.write(
                        wire.encode(id=asked, result={}) if is_ping else wire.encode_error(asked, unknown)
                    )
                    process.stdin.flush()
        raise EOFError("it ended, or did not answer in time")
