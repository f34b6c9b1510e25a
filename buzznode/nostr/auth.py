"""Proving a key to a relay: on a socket (NIP-42), over HTTP (NIP-98) and for media (Blossom).

The checks raise `Refused`. Who is admitted, and that an HTTP event works only once, is for the caller.
"""

from base64 import b64decode, b64encode
from hashlib import sha256
from typing import Literal
from urllib.parse import urlsplit
from uuid import uuid4

from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.nostr.event import Event, Tag, encode, is_sound, parse_event

RELAY_WINDOW_SECONDS = 120
HTTP_WINDOW_SECONDS = 60
BLOSSOM_AHEAD_SECONDS = 5
BLOSSOM_AGE_SECONDS = 600
_DEFAULT_PORTS = {"ws": 80, "http": 80, "wss": 443, "https": 443}

#: On the sign-in of another node, as opposed to a client's.
NODE_TAG = "buzznode"

BlossomVerb = Literal["upload", "get"]


def _comparable(url: str) -> tuple[str, str, int | None, str, str] | None:
    try:
        parts = urlsplit(url)
        port = parts.port or _DEFAULT_PORTS.get(parts.scheme)
    except ValueError:
        return None
    host = "localhost" if parts.hostname in ("127.0.0.1", "::1") else parts.hostname
    return (parts.scheme, host, port, parts.path.rstrip("/"), parts.query) if host else None


def same_url(one: str, other: str) -> bool:
    """Equal but for the host's case, a default port, a trailing slash or the name given to loopback."""
    parts = _comparable(one)
    return parts is not None and parts == _comparable(other)


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise Refused(f"auth-required: {problem}")


def relay_auth_tags(challenge: str, url: str) -> list[Tag]:
    return [["challenge", challenge], ["relay", url]]


def check_relay_auth(event: Event, challenge: str, url: str, now: float) -> None:
    """`url` is the `ws` or `wss` address by which the client reached this relay."""
    _require(
        event.kind == kinds.RELAY_AUTH
        and event.tag("challenge") == challenge
        and same_url(event.tag("relay") or "", url)
        and abs(event.created_at - now) <= RELAY_WINDOW_SECONDS
        and is_sound(event),
        "verification failed",
    )


def auth_header(event: Event) -> str:
    """The `Authorization` header that carries a NIP-98 or Blossom event."""
    return "Nostr " + b64encode(encode(event)).decode()


def _event_in(header: str | None, kind: int) -> Event:
    scheme, _, token = (header or "").partition(" ")
    if scheme.lower() != "nostr":
        raise Refused("missing Nostr auth")
    token = token.strip().rstrip("=")
    try:
        # Blossom clients differ on the base64 alphabet and its padding.
        event = parse_event(b64decode(token + "=" * (-len(token) % 4), altchars=b"-_"))
    except (ValueError, Refused):
        raise Refused("auth-required: the authorization is not an event in base64") from None
    _require(event.kind == kind, f"the authorization must be of kind {kind}")
    _require(is_sound(event), "the authorization has a bad id or signature")
    return event


def http_auth_tags(method: str, url: str, body: bytes) -> list[Tag]:
    """New for each try, since a relay takes an event only once."""
    return [["u", url], ["method", method], ["nonce", str(uuid4())], ["payload", sha256(body).hexdigest()]]


def check_http_auth(header: str | None, method: str, url: str, body: bytes, now: float) -> Event:
    """The event that authorizes this request. `url` includes the query."""
    event = _event_in(header, kinds.HTTP_AUTH)
    _require(
        abs(event.created_at - now) <= HTTP_WINDOW_SECONDS,
        f"the authorization is dated over {HTTP_WINDOW_SECONDS} s from the relay's clock",
    )
    _require(same_url(event.tag("u") or "", url), "the authorization is for another URL")
    _require((event.tag("method") or "").upper() == method.upper(), "the authorization is for another method")
    _require(
        not event.has("payload") or event.tag("payload") == sha256(body).hexdigest(),
        "the authorization is for another body",
    )
    return event


def blossom_auth_tags(verb: BlossomVerb, blob: str, url: str, now: float) -> list[Tag]:
    """`blob` is the file's SHA-256 in hex. The event also needs some content, such as `Upload file`."""
    expiration = str(int(now) + BLOSSOM_AGE_SECONDS)
    return [["t", verb], ["x", blob], ["expiration", expiration], ["server", urlsplit(url).netloc]]


def _names_server(server: str, url: str) -> bool:
    """A `server` tag holds a host, or with older clients a URL."""
    here = urlsplit(url)
    host = server.split("://")[-1].partition("/")[0]
    return same_url(f"{here.scheme}://{host}", f"{here.scheme}://{here.netloc}")


def check_blossom_auth(header: str | None, verb: BlossomVerb, blob: str, url: str, now: float) -> Event:
    """The event that authorizes this request to `url`. To read, naming the server can stand in for `x`."""
    event = _event_in(header, kinds.BLOSSOM_AUTH)
    expiration, servers, blobs = event.tag("expiration") or "", event.values("server"), event.values("x")
    _require(bool(event.content.strip()), "the authorization has no content")
    _require(event.tag("t") == verb, f"the authorization is not for {verb}")
    _require(
        -BLOSSOM_AHEAD_SECONDS <= now - event.created_at <= BLOSSOM_AGE_SECONDS,
        "the authorization is too old, or dated ahead of the relay's clock",
    )
    _require(
        expiration.isascii() and expiration.isdigit() and float(expiration) > now,
        "the authorization has expired, or has no expiration",
    )
    _require(
        not servers or any(_names_server(server, url) for server in servers),
        "the authorization is for another server",
    )
    _require(
        blob in blobs if blobs else verb == "get" and bool(servers), "the authorization is for another file"
    )
    return event
