"""The files of static/, under a URL that changes with them, so that browsers may keep them for good."""

from functools import cache
from hashlib import sha256
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

_FOLDER = Path(__file__).with_name("static")
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_STYLES = "all.css"
_PRELOADED = ("js/frame/", "js/chat/")


@cache
def _files() -> dict[str, bytes]:
    paths = sorted(path for path in _FOLDER.rglob("*") if path.suffix in _TYPES)
    files = {path.relative_to(_FOLDER).as_posix(): path.read_bytes() for path in paths}
    return files | {_STYLES: b"\n".join(body for name, body in files.items() if name.startswith("css/"))}


@cache
def _version() -> str:
    return sha256(b"".join(_files().values())).hexdigest()[:10]


def url(name: str) -> str:
    return f"/static/{_version()}/{name}"


def preloaded() -> list[str]:
    """The modules that the first page needs. Naming them saves a round trip for each level of imports."""
    return [url(name) for name in _files() if name.startswith(_PRELOADED)]


async def _serve(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in _files():
        return Response(status_code=404)
    is_current = request.path_params["version"] == _version()
    headers = {"Cache-Control": "max-age=31536000, immutable"} if is_current else {}
    return Response(_files()[name], headers=headers, media_type=_TYPES[Path(name).suffix])


route = Route("/static/{version}/{name:path}", _serve)
