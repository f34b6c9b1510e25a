"""Everything that the node serves over plain HTTP."""

import hmac
from collections.abc import Sequence

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from buzznode.web.operations_route import OperationResponse
from buzznode.web.services import Services


def make_app(node: Services, token: str, routes: Sequence[BaseRoute]) -> Starlette:
    """`token` is the command line's. `routes` are the relay's and the agents', which guard themselves."""

    async def operation(request: Request) -> Response:
        if not hmac.compare_digest(
            request.headers.get("authorization", "").encode(), f"Bearer {token}".encode()
        ):
            return JSONResponse({"error": "not signed in"}, 401)
        return OperationResponse(node, request, await request.body())

    return Starlette(routes=[*routes, Route("/api/{operation}", operation, methods=["POST"])])
