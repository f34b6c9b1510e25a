"""A relay on a loopback port, and clients that speak to it as outside programs do."""

import json
import time
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cache, partial
from hashlib import sha256
from itertools import count
from ssl import create_default_context

import httpx
import msgspec
from starlette.applications import Starlette

from buzznode.community.communities import Communities
from buzznode.community.community import founding_event
from buzznode.custody.signer import Signer
from buzznode.home import Home
from buzznode.nostr import kinds
from buzznode.nostr.auth import auth_header, blossom_auth_tags, http_auth_tags, relay_auth_tags
from buzznode.nostr.event import encode
from buzznode.relay.relay import Relay
from buzznode.relay.websocket import connect
from buzznode.store.database import open_database
from buzznode.store.formats import NODE
from buzznode.tasks import background
from buzznode.web.server import listen, serve

_unused_tls = cache(create_default_context)  # httpx would load the CAs for every client


def plain(event):
    return msgspec.to_builtins(event)


def ids(events):
    return [event["id"] if isinstance(event, dict) else event.id for event in events]


class Client:
    def __init__(self, socket, url, signer):
        self.socket, self.url, self.signer = socket, url, signer
        self.pubkey = signer and signer.pubkey
        self.unclaimed = []  # frames that came while another was awaited
        self._names = (f"q{n}" for n in count())

    def send(self, *frame):
        self.socket.send(encode(frame))

    async def expect(self, *start):
        """The next frame that begins with these items, without them. A tuple stands for any of its items."""

        def fits(frame):
            return all(b in a if isinstance(a, tuple) else a == b for a, b in zip(start, frame, strict=False))

        for frame in self.unclaimed:
            if fits(frame):
                self.unclaimed.remove(frame)
                return frame[len(start) :]
        while not fits(frame := json.loads(await self.socket.receive())):
            self.unclaimed.append(frame)
        return frame[len(start) :]

    async def authenticate(self, *tags):
        (challenge,) = await self.expect("AUTH")
        event = self.signer.sign(kinds.RELAY_AUTH, [*relay_auth_tags(challenge, self.url), *tags])
        self.send("AUTH", event)
        return await self.expect("OK", event.id)

    async def offer(self, event):
        """The OK's verdict and message."""
        self.send("EVENT", event)
        return await self.expect("OK", *ids([event]))

    async def post(self, kind, tags=(), content="", at=None):
        event = self.signer.sign(kind, list(tags), content, at)
        accepted, message = await self.offer(event)
        assert accepted, message
        return event

    async def subscribe(self, name, *filters):
        """The stored events, or the reason for a CLOSED."""
        self.send("REQ", name, *filters)
        reason = await self.expect(("EOSE", "CLOSED"), name)
        return reason[0] if reason else self._take_events(name)

    async def fetch(self, *filters):
        name = next(self._names)
        found = await self.subscribe(name, *filters)
        self.send("CLOSE", name)
        return found

    async def count(self, *filters):
        """The number, or the reason for a CLOSED."""
        self.send("COUNT", "count", *filters)
        (answer,) = await self.expect(("COUNT", "CLOSED"), "count")
        return answer if isinstance(answer, str) else answer["count"]

    async def delivered(self, name):
        """All that the relay has sent to a subscription since this was last asked."""
        await self.count({"ids": []})  # answered after whatever was sent before
        return self._take_events(name)

    def _take_events(self, name):
        events = [frame[2] for frame in self.unclaimed if frame[:2] == ["EVENT", name]]
        self.unclaimed = [frame for frame in self.unclaimed if frame[:2] != ["EVENT", name]]
        return events


class Site:
    def __init__(self, communities, relay, port, public, http, stack):
        self.communities, self.relay, self.port, self.http = communities, relay, port, http
        self.community = communities.find()
        self.owner = self.community.owner
        self.url = f"ws://127.0.0.1:{port}"
        self._secure = "s" if public else ""  # what a public relay takes its scheme to be
        self._stack = stack

    async def open(self, signer=None, path=""):
        """A socket that has not authenticated. It closes with the site."""
        socket = await self._stack.enter_async_context(connect(self.url + path))
        return Client(socket, f"ws{self._secure}://127.0.0.1:{self.port}{path}", signer)

    async def join(self, signer, *tags, path=""):
        client = await self.open(signer, path)
        assert await client.authenticate(*tags) == [True, ""]
        return client

    def authorization(self, signer, path, body):
        tags = http_auth_tags("POST", f"http{self._secure}://127.0.0.1:{self.port}{path}", body)
        return {"authorization": auth_header(signer.sign(kinds.HTTP_AUTH, tags))}

    async def call(self, signer, path, value, headers=None):
        body = value if isinstance(value, bytes) else encode(value)
        headers = self.authorization(signer, path, body) | (headers or {})
        return await self.http.post(path, content=body, headers=headers)

    async def query(self, signer, *filters):
        response = await self.call(signer, "/query", filters)
        assert response.status_code == 200, response.text
        return response.json()

    async def upload(self, signer, data):
        blob = sha256(data).hexdigest()
        headers = self._blossom(signer, "upload", blob) | {"x-sha-256": blob}
        return (await self.http.put("/upload", content=data, headers=headers)).json()

    async def download(self, signer, name):
        return await self.http.get(f"/media/{name}", headers=self._blossom(signer, "get", name[:64]))

    def _blossom(self, signer, verb, blob):
        tags = blossom_auth_tags(verb, blob, self.url, time.time())
        return {"authorization": auth_header(signer.sign(kinds.BLOSSOM_AUTH, tags, verb))}


@asynccontextmanager
async def running_relay(
    folder, *, owner=None, routes=(), public=False, wrap=lambda listener: listener, **serving
):
    """`routes` come after the relay's, as the UI's do."""
    owner = owner or Signer()
    async with open_database(folder / "node.db", NODE) as db, background() as nursery:
        communities = Communities(Home(folder), db, owner, Signer(), nursery)
        await communities.add(founding_event(owner, "test"))
        relay, (listener,) = Relay(communities), await listen(0)
        port = listener.socket.getsockname()[1]
        app = Starlette(routes=[*relay.routes, *routes])
        http = httpx.AsyncClient(
            base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=None, verify=_unused_tls()
        )
        async with background() as server, http, AsyncExitStack() as stack:
            server.start_soon(partial(serve, [wrap(listener)], app, relay, public=public, **serving))
            site = Site(communities, relay, port, public, http, stack)
            yield site
