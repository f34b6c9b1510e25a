"""What keeps other sites, and other ports of this machine, away from the owner's routes."""

import hmac
import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:; media-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def guarded(app: ASGIApp) -> ASGIApp:
    """Refuse a foreign `Host` or `Origin` on every route, and give each response the strict headers."""

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_strictly(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        reason = _refusal(Headers(scope=scope))
        await (PlainTextResponse(reason, 403) if reason else app)(scope, receive, send_strictly)

    return guard


def _refusal(headers: Headers) -> str | None:
    if not LOOPBACK_HOST.fullmatch(headers.get("host", "")):
        return "this node answers only to localhost, 127.0.0.1 and [::1]"
    return "pages from other sites may not use this node" if is_foreign_page(headers) else None


def is_foreign_page(headers: Headers) -> bool:
    """Programs send no origin, and desktop apps a scheme of their own. A sandboxed frame sends `null`."""
    host, origin = headers.get("host", "").lower(), headers.get("origin", "").lower()
    is_own = origin == f"http://{host}" and LOOPBACK_HOST.fullmatch(host)
    return origin.partition("://")[0] in ("http", "https", "null") and not is_own


def is_own_page(request: Request) -> bool:
    """Whether a browser's request comes from this exact origin, or from the address bar."""
    headers, own = request.headers, f"http://{request.headers.get('host', '')}"
    site = headers.get("sec-fetch-site", "none")
    return headers.get("origin", own) == own and site in ("same-origin", "none")


def has_bearer(request: Request, token: str) -> bool:
    return hmac.compare_digest(request.headers.get("authorization", "").encode(), f"Bearer {token}".encode())
