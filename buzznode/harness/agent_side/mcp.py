"""A client for the node's own MCP endpoint, which answers each POST with plain JSON."""

import http.client
import itertools
import socket
from urllib.parse import urlsplit

import msgspec

from buzznode import __version__
from buzznode.harness import wire
from buzznode.harness.wire import Json, RpcError, dig, objects

MCP_VERSION = "2025-06-18"


class McpCalls:
    """MCP over whatever `post` does. Blocking. Raises `RpcError`."""

    def __init__(self) -> None:
        self._ids = itertools.count(1)
        self._greeted = False

    def post(self, body: bytes) -> bytes:
        raise NotImplementedError

    def tools(self) -> list[Json]:
        return objects(dig(self._request("tools/list", {}), "result", "tools"))

    def call(self, name: str, arguments: Json) -> tuple[bool, str]:
        """Whether the tool succeeded, and what it said."""
        reply = self._request("tools/call", {"name": name, "arguments": arguments})
        if "error" in reply:
            return False, str(dig(reply, "error", "message"))
        texts = [block["text"] for block in objects(dig(reply, "result", "content")) if "text" in block]
        return not dig(reply, "result", "isError"), "\n".join(texts)

    def _request(self, method: str, params: Json) -> Json:
        if not self._greeted:
            client = {"name": "buzznode", "version": __version__}
            hello = {"protocolVersion": MCP_VERSION, "capabilities": {}, "clientInfo": client}
            self.post(wire.encode(id=0, method="initialize", params=hello))
            self.post(wire.encode(method="notifications/initialized"))
            self._greeted = True
        answer = self.post(wire.encode(id=next(self._ids), method=method, params=params))
        return msgspec.json.decode(answer, type=Json)


class McpClient(McpCalls):
    """On one kept-alive connection."""

    def __init__(self, url: str, headers: dict[str, str]) -> None:
        super().__init__()
        parts = urlsplit(url)
        self._http = http.client.HTTPConnection(parts.netloc)
        self._target = parts._replace(scheme="", netloc="").geturl()
        self._headers = headers | {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }
        self._aborted = False

    def abort(self) -> None:
        """From another thread, make the running request fail."""
        self._aborted = True
        if connected := self._http.sock:
            connected.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._http.close()

    def post(self, body: bytes) -> bytes:
        self._aborted = False
        while True:
            reused = self._http.sock is not None
            try:
                self._http.request("POST", self._target, body, self._headers)
                response = self._http.getresponse()
                answer = response.read()
            except (OSError, http.client.HTTPException) as error:
                self._http.close()
                if reused and isinstance(error, ConnectionError) and not self._aborted:
                    continue  # the server had closed the idle connection
                raise RpcError(wire.INTERNAL_ERROR, f"cannot reach the Buzz tools: {error}") from None
            if response.status >= 300:
                raise RpcError(
                    wire.INTERNAL_ERROR, f"the Buzz tools answered: {response.reason or response.status}"
                )
            return answer
