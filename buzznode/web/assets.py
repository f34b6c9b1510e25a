"""The files of static/, under a URL that changes with them, so that browsers may keep them for good."""

from functools import cache
from hashlib import sha256
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from buzznode.web.bundle import bundle

_FOLDER = Path(__file__).with_name("static")
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_BEFORE_PAINT = "js/theme.js"


@cache
def _files() -> dict[str, bytes]:
    paths = sorted(path for path in _FOLDER.rglob("*") if path.suffix in _TYPES)
    texts = {path.relative_to(_FOLDER).as_posix(): path.read_text("utf-8") for path in paths}
    served = {name: texts.pop(name) for name in (_BEFORE_PAINT, "icon.svg")}
    served["all.css"] = "\n".join(text for name, text in texts.items() if name.startswith("css/"))
    modules = {name.removeprefix("js/"): text for name, text in texts.items() if name.startswith("js/")}
    served["all.js"] = bundle(modules, "frame/main.js")
    return {name: text.encode() for name, text in served.items()}


@cache
def _version() -> str:
    return sha256(b"".join(_files().values())).hexdigest()[:10]


def url(name: str) -> str:
    return f"/static/{_version()}/{name}"


async def _serve(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in _files():
        return Response(status_code=404)
    is_current = request.path_params["version"] == _version()
    headers = {"Cache-Control": "max-age=31536000, immutable"} if is_current else {}
    return Response(_files()[name], headers=headers, media_type=_TYPES[Path(name).suffix])


route = Route("/static/{version}/{name:path}", _serve)
