"""`POST /api/<operation>`: the owner's operations over HTTP.

The body is the arguments, and `?community=` selects one. The reply is JSON lines: any number of
`{"item": …}`, then `{"result": …}` or `{"error": "…"}`.
"""

import logging
from collections.abc import Awaitable, Callable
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
from buzznode.web.sessions import KEY_HEADER

logger = logging.getLogger(__name__)


def operation_response(node: Services, request: Request, body: bytes) -> Response:
    name = request.path_params["operation"]

    async def work(call: Call) -> object:
        try:
            arguments = msgspec.json.decode(body or b"{}")
        except (ValueError, RecursionError) as error:
            raise BuzzError(f"the arguments are not valid JSON text: {error}") from None
        return await perform(call, name, arguments)

    return WorkResponse(node, request, name, work)


class WorkResponse(Response):
    """Does the work as it replies, and cancels it if the caller hangs up. Read the request's body first."""

    def __init__(
        self,
        node: Services,
        request: Request,
        name: str,
        work: Callable[[Call], Awaitable[object]],
        afterwards: Callable[[], None] = lambda: None,
    ) -> None:
        self._afterwards = afterwards
        self._node = node
        self._name = name
        self._work = work
        self._community = request.query_params.get("community")
        self._is_for_browser = KEY_HEADER in request.headers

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
        self._afterwards()

    async def _outcome(self, call: Call) -> dict[str, Any]:
        try:
            return {"result": await self._work(call)}
        except BuzzError as error:
            return {"error": error.plain if self._is_for_browser else str(error)}
        except Exception:
            logger.exception("operation %s failed", self._name)
            return {"error": f"{self._name} failed inside the node; the details are in {self._node.home.log}"}
