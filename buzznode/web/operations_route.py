"""`POST /api/<operation>`: the owner's operations over HTTP.

The body is the arguments, and `?community=` selects one. The reply is JSON lines: any number of
`{"item": …}`, then `{"result": …}` or `{"error": "…"}`.
"""

import logging
from typing import Any

import msgspec
import trio
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from buzznode.errors import BuzzError
from buzznode.tasks import background
from buzznode.web.api import Call, perform
from buzznode.web.services import Services

logger = logging.getLogger(__name__)


class OperationResponse(Response):
    """Runs the operation as it replies, and cancels it if the caller hangs up."""

    def __init__(self, node: Services, request: Request, body: bytes) -> None:
        self._node = node
        self._name = request.path_params["operation"]
        self._community = request.query_params.get("community")
        self._body = body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(line: dict[str, Any], *, more: bool) -> None:
            body = msgspec.json.encode(line) + b"\n"
            await send({"type": "http.response.body", "body": body, "more_body": more})

        async def cancel_on_hangup(cancel_scope: trio.CancelScope) -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            cancel_scope.cancel()

        headers = [(b"content-type", b"application/x-ndjson"), (b"cache-control", b"no-store")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        async with background() as nursery:
            nursery.start_soon(cancel_on_hangup, nursery.cancel_scope)
            call = Call(self._node, self._community, lambda item: write({"item": item}, more=True))
            await write(await self._outcome(call), more=False)

    async def _outcome(self, call: Call) -> dict[str, Any]:
        try:
            try:
                arguments = msgspec.json.decode(self._body or b"{}")
            except (ValueError, RecursionError) as error:
                raise BuzzError(f"the arguments are not valid JSON text: {error}") from None
            return {"result": await perform(call, self._name, arguments)}
        except BuzzError as error:
            return {"error": str(error)}
        except Exception:
            logger.exception("operation %s failed", self._name)
            return {"error": f"{self._name} failed inside the node; the details are in {self._node.home.log}"}
