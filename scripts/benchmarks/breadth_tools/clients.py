"""A client for each of the node's interfaces. Each call is timed, and one that is refused ends the run."""

import json
import re
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from relay_tools.homes import OWNER_KEY

from buzznode.custody.signer import Signer
from buzznode.harness.agent_side.mcp import McpClient
from buzznode.nostr import kinds
from buzznode.nostr.auth import auth_header, http_auth_tags
from buzznode.nostr.event import encode
from buzznode.web.sessions import KEY_HEADER
from tests.support.node import NodeProcess

BULK = "Bulk"  # in place of an interface, for what takes longer the more history there is


class Sample(NamedTuple):
    ms: float
    loop_ms: float  # the processor time that the node's event loop took meanwhile


class Clients:
    """A call's `note` tells it from others of the same name."""

    def __init__(self, node: NodeProcess, mcp: McpClient) -> None:
        self.node, self.mcp, self.owner = node, mcp, Signer(bytes.fromhex(OWNER_KEY))
        self.samples: dict[tuple[str, str], list[Sample]] = defaultdict(list)
        self._main_thread = Path(f"/proc/{node.process.pid}/schedstat")
        link = urlsplit(node.call("session.link"))
        page, headers = self._http("GET", f"{link.path}?{link.query}", {})
        (key,) = re.findall(r'data-key="(.*?)"', page)
        self._browser = {"Cookie": headers["set-cookie"].partition(";")[0], KEY_HEADER: key}

    @contextmanager
    def timing(self, interface: str, name: str, note: str = "") -> Iterator[None]:
        loop, start = self._loop_ms(), time.perf_counter()
        yield
        sample = Sample((time.perf_counter() - start) * 1000, self._loop_ms() - loop)
        self.samples[interface, f"`{name}` {note}".strip()].append(sample)

    def command(self, words: str, *more: object, note: str = "") -> str:
        with self.timing("CLI", words, note):
            return self.node.run(*words.split(), *more).stdout

    def operation(self, operation: str, note: str = "", /, **arguments: Any) -> Any:
        with self.timing("Operation", operation, note):
            return self.node.call(operation, **arguments)

    def plugin(self, plugin: str, operation: str, note: str = "", /, **arguments: Any) -> Any:
        with self.timing("Plugin", f"{plugin} {operation}", note):
            return self.node.call("plugin.call", plugin=plugin, operation=operation, arguments=arguments)

    def page(self, route: str, note: str = "", /, **values: Any) -> str:
        """Values that the route does not name go in the query."""
        query = urlencode({name: value for name, value in values.items() if f"{{{name}}}" not in route})
        with self.timing("UI", route, note):
            return self._http("GET", f"{route.format(**values)}?{query}", self._browser)[0]

    def tool(self, tool: str, note: str = "", /, **arguments: Any) -> str:
        with self.timing("MCP", tool, note):
            succeeded, text = self.mcp.call(tool, arguments)
        if not succeeded:
            sys.exit(f"{tool} {note} was refused: {text}")
        return text

    def bridge(self, path: str, note: str, value: object) -> Any:
        body = encode(value)
        tags = [*http_auth_tags("POST", self.node.url + path, body), ["nonce", str(time.time_ns())]]
        headers = {"Authorization": auth_header(self.owner.sign(kinds.HTTP_AUTH, tags))}
        with self.timing("Bridge", path, note):
            return json.loads(self._http("POST", path, headers, body)[0])

    def _http(
        self, method: str, path: str, headers: dict[str, str], body: bytes | None = None
    ) -> tuple[str, Any]:
        with closing(HTTPConnection(urlsplit(self.node.url).netloc)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            text = response.read().decode(errors="replace")
        if response.status != 200:
            sys.exit(f"{path} gave {response.status}: {text[:300]}")
        return text, response.headers

    def _loop_ms(self) -> float:
        return int(self._main_thread.read_text().split()[0]) / 1e6
