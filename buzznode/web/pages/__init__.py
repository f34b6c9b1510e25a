"""The UI's pages. Each module here that has a `page = Page()` adds its routes, links and commands.

The browser loads one frame, and fills it with the fragments of HTML that these routes return.
"""

import logging
import pkgutil
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module
from re import Pattern
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

import msgspec
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import compile_path

from buzznode.chat.member import Member
from buzznode.errors import BuzzError
from buzznode.tools.signature import arguments_of
from buzznode.web.api import Call, perform
from buzznode.web.services import Services
from buzznode.web.templating import render

logger = logging.getLogger(__name__)


@dataclass
class Visit(Call):
    request: Request

    @cached_property
    def me(self) -> Member:
        return super().me

    async def call(self, operation: str, /, **arguments: Any) -> Any:
        return await perform(self, operation, arguments)

    def render(self, template: str, /, **context: Any) -> Markup:
        return render(template, visit=self, link=self.link, slot=self.slot, **context)

    def link(self, path: str, **query: object) -> str:
        """A URL that stays in this community."""
        pairs = {name: value for name, value in ({"community": self.community_name} | query).items() if value}
        return f"{path}?{urlencode(pairs, safe='/')}" if pairs else path

    def slot(self, name: str, subject: object = None) -> Markup:
        """What all pages add at a named place in another's template."""
        fillers = (filler for page in pages() for filler in page.slots.get(name, ()))
        return Markup().join(filler(self, subject) or "" for filler in fillers)


class Link(NamedTuple):
    """An entry in the sidebar. The palette lists it too."""

    label: str
    path: str
    icon: str
    order: int = 50  # below 50 stands above the channels, and the rest at the foot
    badge: int = 0


class Command(NamedTuple):
    """An entry in the palette. `does` are the attributes of a link or button, such as `data-dialog`."""

    label: str
    icon: str
    does: dict[str, str]
    hint: str = ""


#: Takes a `Visit`, then parameters of the path and query, which are converted to their annotations.
Handler = Callable[..., Awaitable[str | Response]]
Filler = Callable[[Visit, Any], str | None]
H = TypeVar("H", bound=Handler)
F = TypeVar("F", bound=Filler)


class PageRoute(NamedTuple):
    method: str
    pattern: Pattern[str]
    handler: Handler
    is_file: bool


@dataclass
class Page:
    routes: list[PageRoute] = field(default_factory=list)
    slots: dict[str, list[Filler]] = field(default_factory=dict)
    links: Callable[[Visit], Iterable[Link]] = lambda visit: ()
    commands: Callable[[Visit], Iterable[Command]] = lambda visit: ()
    #: Where `/` should lead instead of a channel, if anywhere.
    landing: Callable[[Visit], str | None] = lambda visit: None

    def get(self, path: str) -> Callable[[H], H]:
        return self._route("GET", path)

    def post(self, path: str) -> Callable[[H], H]:
        """For uploads. Any other change is an operation."""
        return self._route("POST", path)

    def file(self, path: str) -> Callable[[H], H]:
        """For what the browser loads by itself, with the cookie alone. Its URL must be unguessable."""
        return self._route("GET", path, is_file=True)

    def slot(self, name: str) -> Callable[[F], F]:
        def add(filler: F) -> F:
            self.slots.setdefault(name, []).append(filler)
            return filler

        return add

    def _route(self, method: str, path: str, *, is_file: bool = False) -> Callable[[H], H]:
        def add(handler: H) -> H:
            self.routes.append(PageRoute(method, compile_path(path)[0], handler, is_file))
            return handler

        return add


@cache
def pages() -> list[Page]:
    modules = (import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__))
    return [module.page for module in modules if hasattr(module, "page")]


def route_for(request: Request) -> PageRoute | None:
    """A fixed path wins over one with parameters."""
    method, path = request.method.replace("HEAD", "GET"), request.scope["path"]
    found = (r for page in pages() for r in page.routes if r.method == method and r.pattern.match(path))
    return min(found, key=lambda route: route.pattern.groups, default=None)


async def answer(node: Services, request: Request, route: PageRoute | None) -> Response:
    """A refusal is JSON, as an operation's is, and the frame shows it where the fragment would have been."""

    async def ignore(item: object) -> None:
        pass

    if route is None:
        return json_response({"error": "there is no such page"}, 404)
    visit = Visit(node, request.query_params.get("community") or None, ignore, request)
    try:
        result = await route.handler(visit, **_arguments(request, route))
    except BuzzError as error:
        return json_response({"error": error.plain}, 400)
    except Exception:
        logger.exception("the page %s failed", request.url.path)
        return json_response({"error": f"this page failed; the details are in {node.home.log}"}, 500)
    return result if isinstance(result, Response) else HTMLResponse(result.encode(errors="replace"))


def redirect(path: str) -> Response:
    """Have the frame show another page, and put that in the address bar."""
    return Response(headers={"X-Buzznode-Location": path})


def json_response(data: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(data), status, media_type="application/json")


def _arguments(request: Request, route: PageRoute) -> dict[str, Any]:
    shape, in_path = arguments_of(route.handler), route.pattern.match(request.scope["path"])
    assert in_path
    given = {k: v for k, v in request.query_params.items() if k in shape.__struct_fields__}
    try:
        return msgspec.structs.asdict(msgspec.convert(given | in_path.groupdict(), shape, strict=False))
    except msgspec.ValidationError as error:
        raise BuzzError(f"this address is not valid: {error}") from None
