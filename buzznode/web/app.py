"""Everything that the node serves over plain HTTP."""

from collections.abc import Sequence

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp

from buzznode.web import assets, sessions
from buzznode.web.guard import guarded, has_bearer, is_own_page
from buzznode.web.live import LiveResponse
from buzznode.web.operations_route import operation_response
from buzznode.web.pages import answer, route_for
from buzznode.web.services import Services
from buzznode.web.templating import render


def make_app(node: Services, token: str, routes: Sequence[BaseRoute]) -> ASGIApp:
    """`token` is the command line's. `routes` are the relay's and the agents', which guard themselves."""
    cookie_name = f"buzznode-{node.port}"  # so that two nodes do not sign each other out

    def has_cookie(request: Request) -> bool:
        return sessions.is_signed_in(node.db, request.cookies.get(cookie_name, ""))

    def is_owner(request: Request) -> bool:
        cookie, key = request.cookies.get(cookie_name, ""), request.headers.get(sessions.KEY_HEADER, "")
        return is_own_page(request) and sessions.is_signed_in(node.db, cookie, key)

    async def operation(request: Request) -> Response:
        if not (has_bearer(request, token) or is_owner(request)):
            return _not_signed_in()
        return operation_response(node, request, await request.body())

    async def live(request: Request) -> Response:
        return LiveResponse(node, lambda: is_owner(request)) if is_owner(request) else _not_signed_in()

    async def sign_in(request: Request) -> Response:
        if request.method == "HEAD" or "sec-purpose" in request.headers:
            return Response(status_code=503)  # a preview or a prefetch must not spend the link
        session = await sessions.redeem(node.db, request.query_params.get("token", ""))
        if session is None:
            return RedirectResponse("/", 303) if has_cookie(request) else _signed_out(spent=True)
        response = HTMLResponse(render("frame/shell.html", session=session))
        response.set_cookie(
            cookie_name, session.cookie, sessions.SESSION_SECONDS, httponly=True, samesite="strict"
        )
        return response

    async def signed_out(request: Request) -> Response:
        return _signed_out(spent=False)

    async def page(request: Request) -> Response:
        route = route_for(request)
        if route and route.is_file:
            is_allowed = is_own_page(request) and has_cookie(request)
        elif sessions.KEY_HEADER in request.headers or request.method == "POST":
            is_allowed = is_owner(request)
        elif route is None:
            return HTMLResponse(render("frame/not_found.html"), 404)
        elif has_cookie(request):
            return HTMLResponse(render("frame/shell.html", session=None))
        else:
            return _signed_out(spent=False)
        return await answer(node, request, route) if is_allowed else _not_signed_in()

    own = [
        Route("/api/{operation}", operation, methods=["POST"]),
        Route("/live", live),
        Route("/sign-in", sign_in),
        Route("/signed-out", signed_out),
        assets.route,
        Route("/{path:path}", page, methods=["GET", "POST"]),
    ]
    return guarded(Starlette(routes=[*routes, *own]))


def _not_signed_in() -> Response:
    return JSONResponse({"error": "not signed in"}, 401)


def _signed_out(*, spent: bool) -> Response:
    return HTMLResponse(render("frame/signed_out.html", spent=spent), 401)
