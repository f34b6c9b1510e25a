"""Asking for the passphrase in the browser, where there is no keychain and no terminal.

This serves the node's own port until the vault opens. Knowing the passphrase proves who the owner is. A new
home has none yet, so choosing one takes the link that was printed.
"""

import hmac
import logging
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import parse_qsl

import trio
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from buzznode.custody.unlock import create_vault, open_vault
from buzznode.custody.vault import Vault
from buzznode.errors import BuzzError
from buzznode.tasks import background
from buzznode.web import assets, sessions
from buzznode.web.guard import guarded, has_bearer, is_own_page
from buzznode.web.http import serve_http
from buzznode.web.server import copies_of
from buzznode.web.templating import render

_MAX_FORM_BYTES = 16 * 1024
_LOCKED = "the node is locked; run `buzznode open` and give it your passphrase"

logger = logging.getLogger(__name__)


class UnlockPage:
    def __init__(self, listeners: Sequence[trio.SocketListener], header: bytes | None) -> None:
        self.port: int = listeners[0].socket.getsockname()[1]
        self.command_token = sessions.new_token()
        self.sign_in_token = sessions.new_token()  # given only to the browser that unlocks
        self._link_token = sessions.new_token()
        self._listeners = listeners
        self._header = header
        self._vault: Vault | None = None
        self._trying = trio.Lock()  # each try takes scrypt's time and memory
        self._accepting = trio.CancelScope()
        self._answered = trio.Event()
        routes = [
            assets.route,
            Route("/live", self._live),
            Route("/api/{operation}", self._operation, methods=["POST"]),
            Route("/unlock", self._unlock, methods=["POST"]),
            Route("/{path:path}", self._form),
        ]
        self._app = guarded(Starlette(routes=routes))

    @property
    def link(self) -> str:
        return f"http://127.0.0.1:{self.port}{sessions.link_of(self._link_token)}"

    async def vault(self) -> Vault:
        """Serve until it opens. The listeners stay open, and later connections wait for the node."""
        async with background() as nursery:
            with self._accepting:
                await trio.serve_listeners(
                    self._connection, copies_of(self._listeners), handler_nursery=nursery
                )
            await self._answered.wait()
        assert self._vault
        return self._vault

    async def _connection(self, stream: trio.abc.Stream) -> None:
        try:
            with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                await serve_http(stream, b"", self._app)
        except Exception:
            logger.exception("a connection to the unlock page failed")

    async def _live(self, request: Request) -> Response:
        return Response(b'{"trouble":"locked"}\n')

    async def _operation(self, request: Request) -> Response:
        if has_bearer(request, self.command_token):
            wants_link = request.path_params["operation"] == "session.link"
            return JSONResponse({"result": self.link} if wants_link else {"error": _LOCKED})
        return JSONResponse({"error": _LOCKED}, 503)

    async def _form(self, request: Request) -> Response:
        if sessions.KEY_HEADER in request.headers:
            return JSONResponse({"error": _LOCKED}, 503)
        if self._vault:  # the browser had another connection open; on a new one it reaches the node
            return RedirectResponse(request.url, 307, {"Connection": "close"})
        return self._page(request.query_params.get("token", ""))

    async def _unlock(self, request: Request) -> Response:
        length = request.headers.get("content-length", "")
        if not (is_own_page(request) and length.isdecimal() and int(length) <= _MAX_FORM_BYTES):
            return Response(status_code=403)
        form = dict(parse_qsl((await request.body()).decode(errors="replace")))
        token, passphrase = form.get("token", ""), form.get("passphrase", "")
        async with self._trying:
            if self._vault or not self._admits(token):
                return self._page("")
            try:
                if self._header is None and passphrase != form.get("again", ""):
                    raise BuzzError("The two passphrases differ.")
                header = self._header
                self._vault = await (open_vault(header, passphrase) if header else create_vault(passphrase))
            except BuzzError as error:
                return self._page(token, str(error))
        self._accepting.cancel()
        then = BackgroundTask(self._finish)
        return RedirectResponse(sessions.link_of(self.sign_in_token), 303, {"Connection": "close"}, then)

    async def _finish(self) -> None:
        self._answered.set()

    def _admits(self, token: str) -> bool:
        return self._header is not None or hmac.compare_digest(token.encode(), self._link_token.encode())

    def _page(self, token: str, problem: str = "") -> Response:
        if not self._admits(token):
            return HTMLResponse(render("frame/signed_out.html", spent=False), 401)
        page = render("frame/unlock.html", is_new=self._header is None, token=token, problem=problem)
        return HTMLResponse(page)
