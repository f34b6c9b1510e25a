"""The `buzz` MCP server: JSON replies to POST, with a conversation's bearer token as the only state.

The `buzz` command posts to the same address, in a form of its own that a shell script can write.
"""

import logging
import re
from contextlib import aclosing
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from buzznode import __version__
from buzznode.agents import shim
from buzznode.agents.grants import Grant
from buzznode.agents.prompts import clipped
from buzznode.errors import BuzzError
from buzznode.tools.command import interpret
from buzznode.tools.table import Toolbox

MAX_REQUEST_BYTES = 4 << 20
_REFUSAL_CHARACTERS = 8000
_REVOKED = "this token is unknown, or its conversation has ended"
_TOO_LARGE = f"a request holds at most {MAX_REQUEST_BYTES >> 20} MiB"
_TAG_START = re.compile(r"<(?=[\w/])")
_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26")
_INSTRUCTIONS = (
    "Buzz is the chat that you are a member of. Call `send` to post: nobody sees anything else that you say. "
    "Search its other tools for channels, DMs, members, canvases, notes, agents, watches and timers."
)

logger = logging.getLogger(__name__)


class _Message(msgspec.Struct):
    method: str = ""
    id: int | str | None = None
    params: dict[str, Any] | None = None


def mcp_route(toolbox: Toolbox) -> Route:
    async def endpoint(request: Request) -> Response:
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        is_command = request.headers.get("content-type") == shim.MEDIA_TYPE
        body = await _body(request) if toolbox.runner.grants.find(token) else None
        # Asked again, since it may have been revoked while the body arrived.
        if (grant := toolbox.runner.grants.find(token)) is None:
            return _exit(shim.NOT_GRANTED, _REVOKED) if is_command else _error(None, -32001, _REVOKED, 401)
        if body is None:
            return _exit(1, _TOO_LARGE) if is_command else _error(None, -32600, _TOO_LARGE, 413)
        if is_command:
            return await _run_command(toolbox, grant, body)
        try:
            message = msgspec.json.decode(body, type=_Message)
        except (ValueError, RecursionError) as error:
            return _error(None, -32700, f"not a JSON-RPC message: {error}", 400)
        if message.id is None or not message.method:
            return Response(status_code=202)
        result = await _answer(toolbox, grant, message.method, message.params or {})
        return (
            _error(message.id, -32601, "Method not found")
            if result is None
            else _reply(message.id, result=result)
        )

    return Route("/mcp", endpoint, methods=["POST"])


async def _answer(
    toolbox: Toolbox, grant: Grant, method: str, params: dict[str, Any]
) -> dict[str, Any] | None:
    match method:
        case "initialize":
            asked = params.get("protocolVersion")
            return {
                "protocolVersion": asked if asked in _VERSIONS else _VERSIONS[0],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "buzz", "version": __version__},
                "instructions": _INSTRUCTIONS,
            }
        case "ping":
            return {}
        case "tools/list":
            return {"tools": [each.listing for each in toolbox.all()]}
        case "tools/call":
            name = str(params.get("name"))
            try:
                return {"content": await toolbox.call(grant, name, params.get("arguments") or {})}
            except Exception as error:
                return {"content": [{"type": "text", "text": _refusal(error)}], "isError": True}
    return None


async def _body(request: Request) -> bytes | None:
    """`None` if it is too large."""
    body = bytearray()
    async with aclosing(request.stream()) as chunks:
        async for chunk in chunks:
            body += chunk
            if len(body) > MAX_REQUEST_BYTES:
                return None
    return bytes(body)


async def _run_command(toolbox: Toolbox, grant: Grant, body: bytes) -> Response:
    try:
        asked = interpret(toolbox, body)
        if isinstance(asked, str):
            return _exit(0, asked)
        content = await toolbox.call(grant, *asked)
    except Exception as error:
        return _exit(1, _refusal(error))
    return _exit(0, "\n".join(block["text"] for block in content if block["type"] == "text"))


def _refusal(error: Exception) -> str:
    if not isinstance(error, BuzzError):
        logger.error("a tool failed", exc_info=error)
        return "the tool failed inside the node; your owner can find the details in its log"
    # It may hold a name that someone else chose.
    return _TAG_START.sub(r"\\u003c", clipped(str(error), _REFUSAL_CHARACTERS))


def _exit(status: int, text: str) -> Response:
    return Response(f"{status}:{text}", 401 if status == shim.NOT_GRANTED else 200, media_type="text/plain")


def _error(request_id: int | str | None, code: int, message: str, status: int = 200) -> Response:
    return _reply(request_id, status, error={"code": code, "message": message})


def _reply(request_id: int | str | None, status: int = 200, **outcome: object) -> Response:
    body = msgspec.json.encode({"jsonrpc": "2.0", "id": request_id, **outcome})
    return Response(body, status, media_type="application/json")
