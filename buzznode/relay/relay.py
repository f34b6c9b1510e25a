"""The node's communities as relays: the first at `/`, and each at `/c/<id>`."""

from contextlib import suppress

import trio
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Match, Mount, Route
from starlette.types import Scope

from buzznode.community.communities import Communities
from buzznode.community.community import Community
from buzznode.relay import blossom, bridge, websocket
from buzznode.relay.hub import Hub
from buzznode.relay.information import information
from buzznode.relay.rates import Rates
from buzznode.relay.session import Parting, Session, Verb

_INFORMATION_TYPE = "application/nostr+json"


class _InformationRoute(Route):
    """Leaves its path to later routes unless NIP-11 is asked for."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        asked = _INFORMATION_TYPE in Headers(scope=scope).get("accept", "")
        return super().matches(scope) if asked else (Match.NONE, {})


class Relay:
    def __init__(self, communities: Communities) -> None:
        self.verbs: dict[str, Verb] = {}  # further frame types, for authenticated sessions
        self.parting: Parting | None = None
        self.extra_nips: set[int] = set()
        self._communities = communities
        self._hubs = {community.id: Hub(community) for community in communities}
        self._rates = Rates()
        each = [
            _InformationRoute("/", self._information),
            Route("/info", self._information),
            *bridge.routes(self._hub_of, self._rates),
            *blossom.routes(lambda request: self._hub_of(request).community, self._rates),
        ]
        self.routes: list[BaseRoute] = [
            *each,
            _InformationRoute("/c/{community}", self._information),
            Mount("/c/{community}", routes=each),
        ]

    def community_at(self, path: str, public: bool) -> Community | None:
        """The community whose socket is at this path."""
        match path.rstrip("/").split("/"):
            case [""]:
                return self._served(None, public)
            case ["", "c", community_id]:
                return self._served(community_id, public)
        return None

    async def serve_socket(
        self, stream: trio.abc.Stream, request: bytes, community: Community, url: str, public: bool
    ) -> None:
        """Talk to the client whose upgrade request for `url` was read from the stream, until it ends."""
        with suppress(websocket.SocketClosed):
            async with websocket.accept(stream, request) as socket:
                rates = self._rates if public else None
                await Session(socket, self.hub(community), url, self.verbs, rates, self.parting).run()

    def hub(self, community: Community) -> Hub:
        if community.id not in self._hubs:
            self._hubs[community.id] = Hub(community)
        return self._hubs[community.id]

    def _served(self, community_id: str | None, public: bool) -> Community | None:
        """A copy of a hosted relay is this machine's alone: that relay decides who else may read."""
        community = self._communities.get(
            self._communities.default_id if community_id is None else community_id
        )
        return None if public and community and community.replica else community

    def _hub_of(self, request: Request) -> Hub:
        community = self._served(request.path_params.get("community"), request.state.public)
        if community is None:
            raise HTTPException(404, "no such community")
        return self.hub(community)

    async def _information(self, request: Request) -> Response:
        headers = {"Vary": "Accept"}
        if request.state.public:  # a foreign page has no business with a loopback relay
            headers["Access-Control-Allow-Origin"] = "*"
        document = information(self._hub_of(request).community, self.extra_nips)
        return JSONResponse(document, headers=headers, media_type=_INFORMATION_TYPE)
