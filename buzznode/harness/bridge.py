"""The `buzz` MCP server on stdin and stdout, for an agent that cannot reach one over HTTP."""

import os
import sys
import threading
from contextlib import closing

import msgspec

from buzznode.harness import wire
from buzznode.harness.agent_side.client import Client
from buzznode.harness.agent_side.mcp import McpClient


def main(argv: list[str]) -> None:
    """The one argument is the server's URL. The token is in BUZZ_MCP_TOKEN."""
    headers, agent = {"Authorization": f"Bearer {os.environ['BUZZ_MCP_TOKEN']}"}, Client()

    def forward(line: bytes) -> None:
        try:
            with closing(McpClient(argv[0], headers)) as buzz:
                if answer := buzz.post(line).strip():
                    agent.write(msgspec.json.format(answer, indent=-1) + b"\n")
        except wire.RpcError as error:
            if (request_id := wire.dig(msgspec.json.decode(line), "id")) is not None:
                agent.write(wire.encode_error(request_id, error))

    for line in filter(bytes.strip, sys.stdin.buffer):
        threading.Thread(target=forward, args=(line,)).start()  # one slow call must not hold up the rest


if __name__ == "__main__":
    main(sys.argv[1:])
