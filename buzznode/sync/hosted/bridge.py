"""A hosted relay's HTTP routes: queries, writes, invites and media, each signed by the key that it is for."""

import re
import ssl
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from email.utils import parsedate_to_datetime
from io import BytesIO
from typing import BinaryIO, NamedTuple, Self, TypeVar

import httpx
import msgspec
import trio

from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError, Refused
from buzznode.nostr import kinds
from buzznode.nostr.auth import BlossomVerb, auth_header, blossom_auth_tags, http_auth_tags
from buzznode.nostr.event import Event, Tag, encode, parse_event
from buzznode.store.media import Media, Upload
from buzznode.sync.client import JsonFilter

T = TypeVar("T")

PAGE = 1000
MEMBERSHIP_REQUIRED = "relay_membership_required"
_SILENCE_SECONDS = 60
_MAX_REPLY_BYTES = 256 << 20
_MAX_REASON_CHARACTERS = 300
_CHUNK_BYTES = 1 << 18
_SKEW_IGNORED_SECONDS = 3  # a Date header is good to a second or so
_USUAL_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 5, 120


class Identity(NamedTuple):
    signer: Signer
    attestation: Tag | None = None  # an agent's


class RateLimited(BuzzError):
    async def wait(self) -> None:
        asked = re.search(r"retry in ([0-9]{1,9})s", str(self))
        await pause(min(max(int(asked[1]), 1), _LONGEST_WAIT_SECONDS) if asked else _USUAL_WAIT_SECONDS)


class RelayFault(BuzzError):
    """The relay answered, and the request may yet succeed as it is."""


class Information(msgspec.Struct):
    key: str | None = msgspec.field(name="self", default=None)
    software: str | None = None


class Descriptor(msgspec.Struct):
    url: str
    sha256: str
    size: int
    type: str
    thumb: str | None = None


class _Receipt(msgspec.Struct):
    accepted: bool
    message: str = ""


class _Error(msgspec.Struct):
    error: str


class _Body(httpx.AsyncByteStream):
    """httpx's own streams are generators, which it leaves unclosed when a request is cut short."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self.size = size
        self._file = file

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        if chunk := self._file.read(_CHUNK_BYTES):
            return chunk
        raise StopAsyncIteration


async def pause(seconds: float) -> None:
    await trio.sleep(seconds)


class Bridge:
    """`Refused` is the relay's verdict on a request. Any other `BuzzError` leaves its outcome unknown."""

    def __init__(self, http: httpx.AsyncClient, url: str) -> None:
        self.url = url
        self.skew = 0.0  # the relay's clock less ours
        self._http = http

    def now(self) -> float:
        """By the relay's clock."""
        return time.time() + self.skew

    async def information(self) -> Information:
        """NIP-11. Ask for it first: its date sets the clock by which everything else is signed."""
        async with self._request("GET", "/", {"Accept": "application/nostr+json"}) as response:
            with suppress(ValueError):
                skew = parsedate_to_datetime(response.headers.get("date", "")).timestamp() - time.time()
                self.skew = skew if abs(skew) > _SKEW_IGNORED_SECONDS else 0
            return self._decode(await _read(response), Information)

    async def get(self, path: str, shape: type[T]) -> T:
        async with self._request("GET", path, {}) as response:
            return self._decode(await _read(response), shape)

    async def post(self, who: Identity, path: str, value: object, shape: type[T]) -> T:
        body = encode(value)
        headers = self._signed(who, kinds.HTTP_AUTH, http_auth_tags("POST", self.url + path, body))
        headers["Content-Type"] = "application/json"
        async with self._request("POST", path, headers, _Body(BytesIO(body), len(body))) as reply:
            return self._decode(await _read(reply), shape)

    async def publish(self, who: Identity, event: Event) -> str:
        """The OK's message. The caller waits out `RateLimited`, since its event ages meanwhile."""
        receipt = await self.post(who, "/events", event, _Receipt)
        if not receipt.accepted:
            raise Refused(receipt.message[:_MAX_REASON_CHARACTERS])
        return receipt.message

    async def query(self, who: Identity, *filters: JsonFilter) -> list[Event]:
        """Unverified. This route reports a failed read, which a socket may pass off as an empty one."""
        while True:
            try:
                found = await self.post(who, "/query", filters, list[msgspec.Raw])
                break
            except RateLimited as limit:
                await limit.wait()
        events = []
        for raw in found:
            with suppress(Refused):
                events.append(parse_event(raw))
        return events

    async def query_all(self, who: Identity, wanted: JsonFilter) -> list[Event]:
        events: list[Event] = []
        position: JsonFilter = {}
        while page := await self.query(who, {**wanted, **position, "limit": PAGE}):
            events += page
            position = next_position(page, position)
        return events

    async def upload(self, who: Identity, media: Media) -> Descriptor:
        headers = self._for_blob(who, "upload", media.sha256)
        headers |= {"X-SHA-256": media.sha256, "Content-Type": media.type}
        with media.path.open("rb") as file:
            async with self._request("PUT", "/upload", headers, _Body(file, media.size)) as response:
                return self._decode(await _read(response), Descriptor)

    async def download(self, who: Identity, blob: str, into: Upload) -> None:
        async with self._request("GET", f"/media/{blob}", self._for_blob(who, "get", blob)) as response:
            async for chunk in response.aiter_bytes():
                with trio.CancelScope(shield=True):  # httpx tidies up only if it sees the cancellation
                    await into.write(chunk)

    def _for_blob(self, who: Identity, verb: BlossomVerb, blob: str) -> dict[str, str]:
        return self._signed(
            who, kinds.BLOSSOM_AUTH, blossom_auth_tags(verb, blob, self.url, self.now()), verb
        )

    def _signed(self, who: Identity, kind: int, tags: list[Tag], content: str = "") -> dict[str, str]:
        headers = {"Authorization": auth_header(who.signer.sign(kind, tags, content, int(self.now())))}
        return headers | ({"x-auth-tag": encode(who.attestation).decode()} if who.attestation else {})

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, headers: dict[str, str], body: _Body | None = None
    ) -> AsyncIterator[httpx.Response]:
        body = body or _Body(BytesIO(), 0)
        with self._network_errors():
            request = self._http.build_request(method, self.url + path, headers=headers)
            request.stream = body
            if body.size:
                request.headers["Content-Length"] = str(body.size)
            async with aclosing(await self._http.send(request, stream=True)) as response:
                if not response.is_success:
                    raise self._failure(response.status_code, await _read(response))
                yield response

    def _failure(self, status: int, body: bytes) -> BuzzError:
        try:
            reason = msgspec.json.decode(body, type=_Error).error[:_MAX_REASON_CHARACTERS]
        except (ValueError, msgspec.DecodeError):
            reason = ""  # so it is a proxy that speaks, and not the relay
        if status == 429 or reason.startswith("rate-limited:"):
            return RateLimited(reason)
        if status == 401:
            return RelayFault(f"{self.url} did not accept this node's sign-in (HTTP 401) {reason}".strip())
        if (reason and 400 <= status < 500) or status == 413:
            return Refused(reason or "invalid: too large for the relay")
        return RelayFault(f"{self.url} answered {reason or f'HTTP {status}'}")

    def _decode(self, body: bytes, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(body, type=shape)
        except (ValueError, msgspec.DecodeError, RecursionError):
            raise RelayFault(f"{self.url} does not answer as a Buzz relay does") from None

    @contextmanager
    def _network_errors(self) -> Iterator[None]:
        try:
            yield
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause: BaseException = error
            while not str(cause) and (deeper := cause.__cause__ or cause.__context__):
                cause = deeper  # such as a certificate that is not trusted
            raise BuzzError(f"cannot reach {self.url}: {str(cause) or 'no answer'}") from None


def next_position(page: list[Event], position: JsonFilter) -> JsonFilter:
    """The fields that ask for what comes after a page."""
    last = max(page, key=lambda event: (-event.created_at, event.id))
    after = {"until": last.created_at, "before_id": last.id}
    if position and (-last.created_at, last.id) <= (-position["until"], position["before_id"]):
        raise RelayFault("the relay does not page its history as Buzz does")
    return after


async def _read(response: httpx.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > _MAX_REPLY_BYTES:
            raise RelayFault("the relay's answer has no end")
    return bytes(body)


@asynccontextmanager
async def open_bridge(url: str) -> AsyncIterator[Bridge]:
    # The system's CAs and no proxy, as for the socket beside it. Plain HTTP is spared their loading.
    verify = ssl.create_default_context() if url.startswith("https:") else False
    async with httpx.AsyncClient(timeout=_SILENCE_SECONDS, verify=verify, trust_env=False) as http:
        yield Bridge(http, url)
