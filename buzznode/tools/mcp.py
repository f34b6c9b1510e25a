"""The `buzz` MCP server: JSON replies to POST, with a conversation's bearer token as the only state."""

import logging
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from buzznode import __version__
from buzznode.agents.grants import Grant
from buzznode.errors import BuzzError
from buzznode.tools.table import Toolbox

MAX_REQUEST_BYTES = 4 << 20
_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26")
_INSTRUCTIONS = (
    "Buzz is the chat that you are a member of. Call `send` to post: nobody sees anything else that you say. "
    "Search this server's other tools for channels, members, canvases, notes, memory, watches and timers."
)

logger = logging.getLogger(__name__)


class _Message(msgspec.Struct):
    method: str = ""
    id: int | str | None = None
    params: dict[str, Any] | None = None


def mcp_route(toolbox: Toolbox) -> Route:
    async def endpoint(request: Request) -> Response:
        grant = toolbox.runner.grants.find(request.headers.get("authorization", "").removeprefix("Bearer "))
        if grant is None:
            return _error(None, -32001, "this token is unknown, or its conversation has ended", 401)
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > MAX_REQUEST_BYTES:
                return _error(None, -32600, f"a request holds at most {MAX_REQUEST_BYTES >> 20} MiB", 413)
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
            except BuzzError as error:
                refusal = str(error)
            except Exception:
                logger.exception("the tool %s failed", name)
                refusal = f"{name} failed inside the node; your owner can find the details in its log"
            return {"content": [{"type": "text", "text": refusal}], "isError": True}
    return None


def _error(request_id: int | str | None, code: int, message: str, status: int = 200) -> Response:
    return _reply(request_id, status, error={"code": code, "message": message})


def _reply(request_id: int | str | None, status: int = 200, **outcome: object) -> Response:
    body = msgspec.json.encode({"jsonrpc": "2.0", "id": request_id, **outcome})
    return Response(body, status, media_type="application/json")
