"""A stand-in for a hosted Buzz relay, on loopback. Its rules are in hosted_rules.py; this is its wire."""

import base64
import hashlib
import json
import os
import uuid
from contextlib import asynccontextmanager, suppress
from email.utils import formatdate

import h11
import trio
import wsproto
from wsproto.events import AcceptConnection, CloseConnection, Ping, Request, TextMessage

from tests.support.hosted_rules import NOT_A_MEMBER, Key, No, Rules, is_valid, need, value, values


class Cut(Exception):
    """The link drops here."""


class Socket:
    def __init__(self):
        self.challenge, self.pubkey = os.urandom(32).hex(), None
        self.subscriptions = {}
        self.frames, self.unsent = trio.open_memory_channel(float("inf"))

    def send(self, *frame):
        self.frames.send_nowait(frame)


class HostedBuzz(Rules):
    def __init__(self):
        super().__init__()
        self.page_size = 1000
        self.policy = None
        self.invites = {}  # code -> uses left
        self.online = True
        self.database_is_down = False
        self.needs_federated_login = False
        #: Given a path, the body and `before` or `after` the request's effect. May raise `Cut` or `No`.
        self.interfere = lambda path, body, when: None
        self.changed = trio.Event()
        self._sockets = set()
        self._connections = set()
        self._seen_auth = set()

    # What a test does as the relay's other users

    def person(self, name, role="member"):
        key = Key()
        if self.roster is not None:
            self.enrol(key.pubkey, role)
        self.write(key, 0, [], json.dumps({"display_name": name}))
        return key

    def write(self, key, kind, tags, content="", *, age=0):
        event = key.sign(kind, tags, content, self.now() - age)
        self.ingest(key.pubkey, event)
        return event["id"]

    def channel(self, key, name, *members, visibility="open"):
        channel = str(uuid.uuid4())
        self.write(key, 9007, [["h", channel], ["name", name], ["visibility", visibility]])
        for member in members:
            self.write(key, 9000, [["h", channel], ["p", member]])
        return channel

    def dm(self, key, *others):
        request = key.sign(41010, [["d", uuid.uuid4().hex], *(["p", o] for o in others)], "", self.now())
        return json.loads(self.ingest(key.pubkey, request).removeprefix("response:"))["channel_id"]

    def say(self, key, channel, text, *tags, reply_to=None, age=0):
        thread = [["e", reply_to, "", "reply"]] if reply_to else []
        return self.write(key, 9, [["h", channel], *thread, *tags], text, age=age)

    def keep_blob(self, data):
        """Its descriptor. Text is a type that buzznode does not tell from any other file."""
        blob = hashlib.sha256(data).hexdigest()
        media_type, extension = ("image/png", "png") if data.startswith(b"\x89PNG") else ("text/plain", "txt")
        self.blobs[blob] = data, media_type, extension
        url = f"{self.origin}/media/{blob}"
        thumb = {"thumb": f"{url}.thumb.jpg"} if extension == "png" else {}
        return {"url": f"{url}.{extension}", "sha256": blob, "size": len(data), "type": media_type} | thumb

    def invite(self, uses=1):
        code = f"v2.{uuid.uuid4().hex}"
        self.invites[code] = uses
        return f"{self.origin}/invite/{code}"

    def stored(self, kind=9, channel=None):
        """In order of arrival."""
        found = (e for e in self.events.values() if e["kind"] == kind)
        return [event for event in found if channel in (None, self.places[event["id"]])]

    def texts(self, channel=None):
        return [event["content"] for event in self.stored(9, channel)]

    def go_offline(self):
        self.online = False
        for scope in self._connections:
            scope.cancel()

    async def until(self, condition):
        with trio.fail_after(60):
            while not (result := condition()):
                await self.changed.wait()
        return result

    # Connections

    async def serve(self, stream):
        with trio.CancelScope() as scope, suppress(Cut, trio.BrokenResourceError, h11.RemoteProtocolError):
            self._connections.add(scope)
            try:
                while self.online and await self._serve_request(stream):
                    pass
            finally:
                self._connections.remove(scope)

    async def _serve_request(self, stream):
        parser, request, body = h11.Connection(h11.SERVER), None, b""
        while not isinstance(part := parser.next_event(), h11.EndOfMessage):
            if part is h11.NEED_DATA:
                parser.receive_data(await stream.receive_some())
            elif isinstance(part, h11.Request):
                request = part
            elif isinstance(part, h11.Data):
                body += part.data
            else:
                return False
        headers = {name.decode(): text.decode() for name, text in request.headers}
        path = request.target.decode()
        try:
            need(
                headers["host"] == self.origin.partition("://")[2],
                "relay: no community is configured for this host",
                404,
            )
            is_public = path == "/" and "upgrade" not in headers
            is_signed_in = "nostr-federated-identity" in headers or not self.needs_federated_login
            need(is_public or is_signed_in, "authentication required", 401)
            self.interfere(path, body, "before")
            if headers.get("upgrade", "").lower() == "websocket":
                return await self._serve_socket(stream, request)
            status, reply = 200, self._route(request.method.decode(), path, headers, body)
            self.interfere(path, body, "after")
        except No as refusal:
            is_verdict = refusal.status == 200
            status = refusal.status
            reply = {"accepted": False, "message": str(refusal)} if is_verdict else {"error": str(refusal)}
        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        head = f"HTTP/1.1 {status} X\r\nDate: {formatdate(self.now(), usegmt=True)}\r\n"
        await stream.send_all(f"{head}Content-Length: {len(data)}\r\n\r\n".encode() + data)
        return True

    def _route(self, method, path, headers, body):
        if (method, path) == ("GET", "/"):
            return {
                "name": "Buzz Relay",
                "self": self.key.pubkey,
                "software": "https://github.com/block/buzz",
            }
        if (method, path) == ("GET", "/api/join-policy"):
            return {"policy": self.policy} if self.policy else {}
        if (method, path) == ("PUT", "/upload"):
            blob = hashlib.sha256(body).hexdigest()
            need(headers.get("x-sha-256") == blob, "hash mismatch", 401)
            self._blossom_caller(headers, "upload", blob)
            return self.keep_blob(body)
        if method == "GET" and path.startswith("/media/"):
            blob = path.removeprefix("/media/").partition(".")[0]
            self._blossom_caller(headers, "get", blob)
            need(blob in self.blobs, "not found", 404)
            return self.blobs[blob][0]
        need(method == "POST", "not found", 404)
        if path == "/api/invites/accept-policy":
            asked = json.loads(body)
            is_old_enough = asked["age_confirmed"] or not self.policy.get("age_attestation_required")
            need(
                asked["policy_version"] == self.policy["version"] and is_old_enough,
                "join_policy_not_accepted",
            )
            return {"receipt": f"receipt for {asked['code']}"}
        caller = self._http_caller(headers, path, body)
        if path == "/api/invites/claim":
            return self._claim(caller, **json.loads(body))
        self._require_member(caller, headers)
        self.spend(caller, "calls")
        if path == "/events":
            event = json.loads(body)
            is_stored = event["kind"] != 1059 and not 20000 <= event["kind"] < 30000
            need(is_stored, f"invalid: kind {event['kind']} is only accepted via WebSocket")
            return {"event_id": event["id"], "accepted": True, "message": self._publish(caller, event)}
        need(path == "/query", "not found", 404)
        need(not self.database_is_down, "internal server error", 500)
        filters = json.loads(body)
        need(
            all("until" in wanted for wanted in filters if "before_id" in wanted), "before_id requires until"
        )
        return [e for f in filters for e in self.select(caller, f, self.page_size, f.get("before_id"))]

    def _publish(self, sender, event):
        self.spend(sender, "agent events" if sender in self.owners else "events")
        return self.ingest(sender, event)

    def _claim(self, caller, code, policy_receipt=None):
        need(code in self.invites, "invite_invalid", 403)
        need(not self.policy or policy_receipt == f"receipt for {code}", "join_policy_required", 403)
        need(self.invites[code], "invite_exhausted", 403)
        self.invites[code] -= 1
        self.enrol(caller)
        return {"status": "joined", "role": "member"}

    def _authorization(self, headers, kind):
        need(headers.get("authorization", "").startswith("Nostr "), "missing Nostr auth", 401)
        event = json.loads(base64.b64decode(headers["authorization"][6:], validate=True))
        need(event["kind"] == kind and is_valid(event), "NIP-98: verification failed", 401)
        return event

    def _http_caller(self, headers, path, body):
        event = self._authorization(headers, 27235)
        signed = [value(event, name) for name in ("u", "method", "payload")]
        is_for_this = signed == [self.origin + path, "POST", hashlib.sha256(body).hexdigest()]
        need(is_for_this and abs(event["created_at"] - self.now()) <= 60, "NIP-98: verification failed", 401)
        need(event["id"] not in self._seen_auth, "NIP-98: replay detected", 401)
        self._seen_auth.add(event["id"])
        return event["pubkey"]

    def _blossom_caller(self, headers, verb, blob):
        event = self._authorization(headers, 24242)
        is_timely = (
            -5 <= self.now() - event["created_at"] <= 600 and int(value(event, "expiration")) > self.now()
        )
        is_for_this = value(event, "t") == verb and blob in values(event, "x")
        need(is_timely and is_for_this and event["content"], "authentication failed", 401)
        self._require_member(event["pubkey"], headers)

    def _require_member(self, pubkey, headers):
        need(
            self.admits(pubkey, json.loads(headers.get("x-auth-tag", "null"))),
            "relay_membership_required",
            403,
        )

    # Sockets

    async def _serve_socket(self, stream, request):
        wire, socket, text = wsproto.WSConnection(wsproto.ConnectionType.SERVER), Socket(), ""
        wire.initiate_upgrade_connection(list(request.headers), request.target)

        async def write():
            async for frame in socket.unsent:
                message = frame[0] if len(frame) == 1 else TextMessage(json.dumps(frame))
                with suppress(trio.BrokenResourceError, wsproto.utilities.LocalProtocolError):  # it has left
                    await stream.send_all(wire.send(message))

        self._sockets.add(socket)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(write)
            try:
                while True:
                    frames = []
                    for part in wire.events():
                        if isinstance(part, Request):
                            socket.send(AcceptConnection())
                            socket.send("AUTH", socket.challenge)
                        elif isinstance(part, Ping):
                            socket.send(part.response())
                        elif isinstance(part, CloseConnection):
                            return False
                        elif (text := text + part.data) and part.message_finished:
                            frames.append(json.loads(text))
                            text = ""
                    # Events that come together are handled concurrently, so in no order to rely on.
                    for frame in frames[:: -1 if all(frame[0] == "EVENT" for frame in frames) else 1]:
                        self._frame(socket, *frame)
                    wire.receive_data(await stream.receive_some() or None)
            except trio.BrokenResourceError:
                return False
            finally:
                self._sockets.remove(socket)
                nursery.cancel_scope.cancel()

    def _frame(self, socket, verb, subject, *filters):
        if verb not in ("EVENT", "REQ", "CLOSE", "COUNT", "AUTH"):
            return socket.send("NOTICE", f"invalid message: unknown message type {verb}")
        if verb == "CLOSE":
            return socket.subscriptions.pop(subject, None)
        try:
            if verb == "AUTH":
                self._authenticate(socket, subject)
                return socket.send("OK", subject["id"], True, "")
            need(socket.pubkey, "auth-required: not authenticated")
            self.spend(socket.pubkey, "frames")
            if verb == "EVENT":
                return socket.send("OK", subject["id"], True, self._publish(socket.pubkey, subject))
            channels = [channel for wanted in filters for channel in wanted.get("#h", ())]
            need(len(channels) != 1 or self.may_read(socket.pubkey, channels[0]), NOT_A_MEMBER)
            need(len(filters) <= 10 and len(socket.subscriptions) < 1024, "error: too many subscriptions")
            found = {e["id"]: e for f in filters for e in self.select(socket.pubkey, f, self.page_size)}
        except No as refusal:
            verdict = ["CLOSED", subject] if isinstance(subject, str) else ["OK", subject["id"], False]
            return socket.send(*verdict, str(refusal))
        if verb == "COUNT":
            return socket.send("COUNT", subject, {"count": len(found)})
        for event in () if self.database_is_down else found.values():
            socket.send("EVENT", subject, event)
        socket.subscriptions[subject] = (channels[0] if len(set(channels)) == 1 else None), filters
        return socket.send("EOSE", subject)

    def _authenticate(self, socket, event):
        need(socket.challenge, "auth-required: already authenticated")
        expected, socket.challenge = (22242, socket.challenge, "ws" + self.origin[4:]), None
        signed = event["kind"], value(event, "challenge"), value(event, "relay").rstrip("/")
        is_timely = abs(event["created_at"] - self.now()) <= 60
        need(signed == expected and is_timely and is_valid(event), "auth-required: verification failed")
        tag = next((tag for tag in event["tags"] if tag[0] == "auth"), None)
        need(self.admits(event["pubkey"], tag), "restricted: not a relay member")
        socket.pubkey = event["pubkey"]

    def fan_out(self, event):
        """A channel's events reach only subscriptions that name it, and those get no global ones."""
        for socket in self._sockets:
            for name, (channel, filters) in socket.subscriptions.items():
                is_wanted = any(self.matches(socket.pubkey, wanted, event) for wanted in filters)
                if is_wanted and channel == self.places[event["id"]]:
                    socket.send("EVENT", name, event)
        self.changed.set()
        self.changed = trio.Event()

    def revoke(self):
        for socket in self._sockets:
            for name, (channel, _) in list(socket.subscriptions.items()):
                if channel and not self.may_read(socket.pubkey, channel):
                    del socket.subscriptions[name]
                    socket.send("CLOSED", name, "restricted: channel access revoked")


@asynccontextmanager
async def hosted_buzz(tls=None):
    """`tls` is a server's context, with a certificate for 127.0.0.1."""
    buzz = HostedBuzz()
    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    buzz.origin = f"{'https' if tls else 'http'}://127.0.0.1:{listeners[0].socket.getsockname()[1]}"
    if tls:
        listeners = [trio.SSLListener(listener, tls, https_compatible=True) for listener in listeners]
    async with trio.open_nursery() as nursery:
        await nursery.start(trio.serve_listeners, buzz.serve, listeners)
        yield buzz
        nursery.cancel_scope.cancel()
