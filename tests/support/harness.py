"""For tests of the harness alone: a minimal `buzz` MCP server, and a listener that takes notes."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import trio
import trio.testing

from buzznode.harness.contract import SessionSpec

TOKEN = "made-up-bearer"
SEND = {
    "name": "send",
    "description": "Post a message.",
    "inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
    "_meta": {"anthropic/alwaysLoad": True},
}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def log_message(self, *args):
        pass

    def do_GET(self):
        self._reply(405)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self._reply(401)
        if "id" not in request:
            return self._reply(202)
        params = request.get("params", {})
        match request["method"]:
            case "initialize":
                about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "buzz", "version": "0"}}
                answer = {"result": {"protocolVersion": params["protocolVersion"], **about}}
            case "tools/list":
                answer = {"result": {"tools": self.server.tools}}
            case "tools/call":
                self.server.calls.append((params["name"], params["arguments"]))
                self.server.callers.add(self.client_address)
                self.close_connection = self.server.drops_connections
                answer = {"result": {"content": [{"type": "text", "text": "posted"}]}}
            case _:
                answer = {"error": {"code": -32601, "message": "Method not found"}}
        return self._reply(200, json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}).encode())

    def _reply(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class McpServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self.tools = [SEND]
        self.calls, self.callers, self.drops_connections = [], set(), False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class Notes:
    """A listener that allows what `allows` says; with `None`, the owner never answers."""

    def __init__(self, allows=lambda action: True):
        self.allows, self.updates, self.actions = allows, [], []
        self._news = trio.Event()

    def on_update(self, update):
        self.updates.append(update)
        self._news.set()

    async def permit(self, action):
        self.actions.append(action)
        self._news.set()
        if self.allows is None:
            await trio.sleep_forever()
        return self.allows(action)

    @property
    def said(self):
        chunks = [each for each in self.updates if each.get("sessionUpdate") == "agent_message_chunk"]
        return "".join(chunk["content"]["text"] for chunk in chunks)

    async def until(self, condition):
        while not condition():
            self._news = trio.Event()
            await self._news.wait()


def odd_agent(at_start=""):
    """The command of an agent that runs `at_start`, and then each prompt, as Python."""
    return sys.executable, "-S", str(Path(__file__).with_name("odd_agent.py")), at_start


def session_spec(folder, kind, mcp_url="", **fields):
    (folder / "work").mkdir(exist_ok=True)
    places = {"cwd": folder / "work", "state_dir": folder / "state"}
    usual = {"system_prompt": "You are Ada, keeper of bees.", "mcp_url": mcp_url, "mcp_token": TOKEN}
    return SessionSpec(type=kind, **places | usual | fields)


def running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def pass_time(clock, seconds):
    """Move a mock clock on a second at a time, letting each deadline take effect."""
    for _ in range(seconds):
        await trio.testing.wait_all_tasks_blocked()
        clock.jump(1)
    await trio.testing.wait_all_tasks_blocked()
