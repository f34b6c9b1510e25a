"""A client of any Nostr relay (NIP-01, NIP-42). Its socket pings, so a half-open link ends by itself."""

import ssl
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from itertools import count
from typing import Any, NamedTuple, TypeVar

import msgspec
import trio

from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError, Refused
from buzznode.nostr import kinds
from buzznode.nostr.auth import relay_auth_tags
from buzznode.nostr.event import Event, Tag, encode
from buzznode.relay import websocket
from buzznode.relay.websocket import SocketClosed, WebSocket
from buzznode.tasks import background

T = TypeVar("T")
Frame = list[Any]
JsonFilter = Mapping[str, Any]
Take = Callable[[list[Event]], Awaitable[None]]

ANSWER_SECONDS = 60
MAX_UNREAD_BYTES = 64 << 20  # of one request's answers
AUTH_REQUIRED = "auth-required:"
_LAST_WORDS_SECONDS = 1  # for a caller to read why the relay hung up
_LONGEST_PAUSE_SECONDS = 128
_TOO_MUCH = "the relay sent more than this node could take in"
_BY_NAME = ("EVENT", "EOSE", "CLOSED", "NEG-MSG", "NEG-ERR")


class Ok(NamedTuple):
    accepted: bool
    message: str


def field(frame: Frame, index: int, shape: type[T]) -> T:
    """One item of a frame, checked."""
    try:
        return msgspec.convert(frame[index], shape)
    except (IndexError, msgspec.ValidationError) as error:
        raise Refused(f"invalid: malformed {frame[0]} frame: {error}") from None


class Answers:
    """The frames that answer one request, in order."""

    def __init__(self) -> None:
        self._frames: deque[tuple[Frame, int]] = deque()
        self._unread = 0
        self._arrived = trio.lowlevel.ParkingLot()
        self._ended: BuzzError | None = None

    def __bool__(self) -> bool:
        return bool(self._frames)

    def put(self, frame: Frame, size: int) -> None:
        self._unread += size
        if self._unread > MAX_UNREAD_BYTES:
            raise SocketClosed(_TOO_MUCH)
        self._frames.append((frame, size))
        self._arrived.unpark_all()

    def end(self, why: BuzzError) -> None:
        self._ended = why
        self._arrived.unpark_all()

    async def next(self, seconds: float = ANSWER_SECONDS) -> Frame:
        if not self._frames:
            with trio.move_on_after(seconds):
                while not self._frames and not self._ended:
                    await self._arrived.park()
            if not self._frames:
                raise self._ended or SocketClosed("the relay did not answer")
        frame, size = self._frames.popleft()
        self._unread -= size
        return frame


class Subscription:
    """Events come as the relay sent them: neither verified, nor checked against the filters."""

    def __init__(self, stored: list[Event], answers: Answers) -> None:
        self.stored = stored
        self._answers = answers

    async def live(self) -> list[Event]:
        """Wait for new events. Raises `Refused` if the relay ends the subscription."""
        events = _events_in(await self._answers.next(float("inf")))
        return events + await self.arrived()

    async def arrived(self) -> list[Event]:
        """The new events that are here already."""
        events = []
        while self._answers:
            events += _events_in(await self._answers.next())
        return events


def _events_in(frame: Frame) -> list[Event]:
    if frame[0] == "CLOSED":
        raise Refused(field(frame, 2, str))
    try:
        return [field(frame, 2, Event)] if frame[0] == "EVENT" else []
    except Refused:  # one bad event on a relay must not hide the rest
        return []


class RelayClient:
    """Any number of tasks may use it. Every wait raises `SocketClosed` if the link ends or stays silent."""

    def __init__(self, socket: WebSocket, url: str, signer: Signer, auth_tags: Sequence[Tag]) -> None:
        self.url = url
        #: Given the frames that answer no request. The next frame waits for it.
        self.on_frame: Callable[[Frame], Awaitable[None]] | None = None
        self.clock: Callable[[], float] = time.time  # dates the sign-in
        self._socket = socket
        self._signer = signer
        self._auth_tags = auth_tags
        self._challenges = Answers()
        self._authenticating = trio.Lock()
        self._authenticated = False
        self._waiting: dict[Hashable, list[Answers]] = {}
        self._names = count(1)
        self._ended: BuzzError | None = None

    def send(self, frame: bytes) -> None:
        self._socket.send(frame)

    async def drained(self) -> None:
        await trio.lowlevel.checkpoint()
        await self._socket.drained()

    async def authenticate(self) -> None:
        """Answer the relay's challenge, once. Other calls do so by themselves when the relay asks."""
        async with self._authenticating:
            if not self._authenticated:
                frame = await self._challenges.next()
                while self._challenges:
                    frame = await self._challenges.next()
                tags = [*relay_auth_tags(field(frame, 1, str), self.url), *self._auth_tags]
                ok = await self._offer(
                    "AUTH", self._signer.sign(kinds.RELAY_AUTH, tags, "", int(self.clock()))
                )
                if not ok.accepted:
                    raise Refused(ok.message)
                self._authenticated = True

    async def publish(self, event: Event) -> Ok:
        ok = await self._offer("EVENT", event)
        if not ok.accepted and ok.message.startswith(AUTH_REQUIRED):
            await self.authenticate()
            ok = await self._offer("EVENT", event)
        return ok

    async def deliver(self, event: Event) -> Ok:
        """`publish`, waiting out rate limits. An event that the relay already has counts as accepted."""
        pause = 1
        while (ok := await self.publish(event)).message.startswith("rate-limited:") and not ok.accepted:
            if pause > _LONGEST_PAUSE_SECONDS:
                raise Refused(ok.message)
            await trio.sleep(pause)
            pause *= 2
        return Ok(ok.accepted or ok.message.startswith("duplicate:"), ok.message)

    async def query(self, *filters: JsonFilter) -> list[Event]:
        """The stored events. Raises `Refused`, in the relay's words."""
        async with self.subscribe(*filters) as subscription:
            return subscription.stored

    async def stream(self, wanted: JsonFilter, take: Take) -> None:
        """`query`, handing events over as they come, so that those before a cut are not lost."""
        with self.request("CLOSE") as (name, answers):
            await self._ask(name, answers, [wanted], take)

    @asynccontextmanager
    async def subscribe(self, *filters: JsonFilter) -> AsyncIterator[Subscription]:
        """Entered once the stored events have come. Raises `Refused`, in the relay's words."""
        stored: list[Event] = []
        size = 0

        async def keep(events: list[Event]) -> None:
            nonlocal size
            stored.extend(events)
            if (size := size + len(encode(events))) > MAX_UNREAD_BYTES:
                raise SocketClosed(_TOO_MUCH)

        with self.request("CLOSE") as (name, answers):
            await self._ask(name, answers, filters, keep)
            yield Subscription(stored, answers)

    @contextmanager
    def request(self, closing_verb: str, *, notices: bool = False) -> Iterator[tuple[str, Answers]]:
        """A new subscription id, and the frames that name it."""
        name = str(next(self._names))
        with self.expecting(("name", name), *(["NOTICE"] if notices else [])) as answers:
            try:
                yield name, answers
            finally:
                self.send(encode([closing_verb, name]))

    @contextmanager
    def expecting(self, *keys: Hashable) -> Iterator[Answers]:
        """A key is a verb, or a pair for the frames that name a request."""
        answers = Answers()
        if self._ended:
            answers.end(self._ended)
        for key in keys:
            self._waiting.setdefault(key, []).append(answers)
        try:
            yield answers
        finally:
            for key in keys:
                self._waiting[key].remove(answers)
                if not self._waiting[key]:
                    del self._waiting[key]

    async def _offer(self, verb: str, event: Event) -> Ok:
        with self.expecting(("OK", event.id)) as answers:
            self.send(encode([verb, event]))
            frame = await answers.next()
        return Ok(field(frame, 2, bool), field(frame, 3, str) if len(frame) > 3 else "")

    async def _ask(self, name: str, answers: Answers, filters: Sequence[JsonFilter], take: Take) -> None:
        request = encode(["REQ", name, *filters])
        self.send(request)
        frame, events = await answers.next(), list[Event]()
        if frame[0] == "CLOSED" and field(frame, 2, str).startswith(AUTH_REQUIRED):
            await self.authenticate()
            self.send(request)
            frame = await answers.next()
        while frame[0] != "EOSE":
            events += _events_in(frame)
            if not answers:
                await take(events)
                events = []
            frame = await answers.next()
        if events:
            await take(events)

    async def _read(self) -> None:
        try:
            while True:
                await self._take(await self._socket.receive())
        except SocketClosed as closed:
            self._ended = closed
            for answers in [self._challenges, *(a for found in self._waiting.values() for a in found)]:
                answers.end(closed)
            await trio.sleep(_LAST_WORDS_SECONDS)
            raise

    async def _take(self, message: bytes) -> None:
        try:
            frame = msgspec.json.decode(message, type=Frame)
        except (ValueError, msgspec.DecodeError, RecursionError):
            return
        key: Hashable
        match frame:
            case ["AUTH", *_]:
                self._challenges.put(frame, len(message))
                return
            case ["OK", str(event_id), *_]:
                key = ("OK", event_id)
            case [verb, str(name), *_] if verb in _BY_NAME:
                key = ("name", name)
            case [str(verb), *_]:
                key = verb
            case _:
                return
        if key in self._waiting:
            for answers in self._waiting[key]:
                answers.put(frame, len(message))
        elif self.on_frame and isinstance(key, str):
            await self.on_frame(frame)


@asynccontextmanager
async def connect(
    url: str, signer: Signer, *, auth_tags: Sequence[Tag] = (), tls: ssl.SSLContext | None = None
) -> AsyncIterator[RelayClient]:
    """If the link ends, the block is cancelled and `SocketClosed` is raised. `signer` answers NIP-42."""
    async with websocket.connect(url, tls) as socket, background() as nursery:
        client = RelayClient(socket, url, signer, auth_tags)
        nursery.start_soon(client._read)
        yield client
