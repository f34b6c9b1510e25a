"""One client's socket: NIP-01, with NIP-42 first. Its frames are taken in the order they were sent."""

import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

import msgspec
import trio

from buzznode.community.community import SERIAL_KINDS, Community, ok_message
from buzznode.community.gates import check_channel_access
from buzznode.community.state import State
from buzznode.errors import BuzzError, Refused
from buzznode.nostr.attestation import auth_tag
from buzznode.nostr.auth import NODE_TAG, check_relay_auth
from buzznode.nostr.event import Event, encode, parse_event
from buzznode.nostr.filter import Filter
from buzznode.relay import frames
from buzznode.relay.access import (
    INTERNAL_ERROR,
    NOT_ADMITTED,
    NOT_SAVED,
    admit,
    bounded_filters,
    check_author,
    check_filters,
    gated,
)
from buzznode.relay.frames import BadFrame
from buzznode.relay.hub import Hub
from buzznode.relay.limits import AUTH_SECONDS, MAX_SUBSCRIBED_BYTES, MAX_SUBSCRIPTIONS, MAX_UNSAVED_BYTES
from buzznode.relay.rates import TOO_MANY_SUBSCRIPTIONS, Rates, account_of
from buzznode.relay.subscription import Subscription
from buzznode.relay.websocket import NORMAL, POLICY, TOO_BIG, MessageTooLarge, SocketClosed, WebSocket
from buzznode.store.database import ReadTimeout, StorageError
from buzznode.store.entry import Entry

#: Given the whole decoded frame, verb first. The socket's next frame waits for it, so `spawn` long work.
#: A `BuzzError` that it raises goes to the client as a NOTICE.
Verb = Callable[["Session", list[Any]], Awaitable[None]]
#: Given the sound sign-in of someone who is not admitted. Returns frames to send ahead of the refusal.
Parting = Callable[[Community, Event], Awaitable[Iterable[bytes]]]

_NOT_AUTHENTICATED = "auth-required: not authenticated"
_REVOKED = "restricted: channel access revoked"

logger = logging.getLogger(__name__)


class Session:
    def __init__(
        self,
        socket: WebSocket,
        hub: Hub,
        url: str,
        verbs: Mapping[str, Verb],
        rates: Rates | None,
        parting: Parting | None = None,
    ) -> None:
        self.pubkey = ""  # until it has authenticated
        self.community = hub.community
        self._socket = socket
        self._hub = hub
        self._url = url
        self._verbs = verbs
        self._rates = rates
        self._account = ""
        self._parting = parting
        self._challenge: str | None = secrets.token_hex(32)  # good for one attempt
        self._subscriptions: dict[str, Subscription] = {}
        self._subscribed_bytes = 0
        self._unsaved_bytes = 0
        self._saved = trio.lowlevel.ParkingLot()

    def send(self, frame: bytes) -> None:
        """Queue one frame of JSON. A client that falls far behind is dropped, so await `drained`."""
        if self.community.state.admits(self.pubkey):
            self._socket.send(frame)

    async def drained(self) -> None:
        await trio.lowlevel.checkpoint()
        await self._socket.drained()

    def spawn(self, task: Callable[[], Awaitable[object]]) -> None:
        """Run a task that is cancelled when the socket ends. Its errors are treated as a verb's."""

        async def run() -> None:
            try:
                await task()
            except BuzzError as error:
                self._reply("NOTICE", str(error))

        self._nursery.start_soon(run)

    async def run(self) -> None:
        self._reply("AUTH", self._challenge)
        async with trio.open_nursery() as self._nursery:
            try:
                with trio.move_on_after(AUTH_SECONDS):
                    while not self.pubkey:
                        await self._take(await self._socket.receive())
                if self.pubkey:
                    with self._hub.attending(self):
                        while True:
                            await self._take(await self._socket.receive())
                self._socket.farewell = (NORMAL, _NOT_AUTHENTICATED)
            except MessageTooLarge as error:
                self._reply("NOTICE", f"invalid message: {error}")
                self._socket.farewell = (TOO_BIG, str(error))
            except SocketClosed:
                pass
            finally:
                for name in tuple(self._subscriptions):
                    self._unsubscribe(name)
            self._nursery.cancel_scope.cancel()

    def review_access(self, old: State, new: State) -> None:
        """End what a change of state has left this client no right to."""
        if not new.admits(self.pubkey):
            for name in tuple(self._subscriptions):
                self._unsubscribe(name, NOT_ADMITTED)
            self._socket.farewell = (POLICY, NOT_ADMITTED)
            self._nursery.cancel_scope.cancel()
            return
        lost = {
            name
            for name, channel in old.channels.items()
            if (now := new.channels.get(name)) is not channel
            and channel.may_read(self.pubkey)
            and not (now and now.may_read(self.pubkey))
        }
        for subscription in tuple(self._subscriptions.values()) if lost else ():
            channels = subscription.channels
            if channels is not None and lost.isdisjoint(channels):
                continue
            # A live one that covers other channels goes on, since each event passes the gate.
            has_others = channels is None or channels & self.community.scope(self.pubkey).channels
            if not (has_others and subscription.is_live):
                self._unsubscribe(subscription.name, _REVOKED)

    async def _take(self, message: bytes) -> None:
        try:
            verb, items = frames.split_frame(message)
            if verb == "EVENT" or verb == "AUTH":
                await self._take_event(verb, items)
            elif verb == "REQ" or verb == "COUNT":
                await self._take_request(verb, items, len(message))
            elif verb == "CLOSE":
                self._unsubscribe(frames.subscription_name(items))
            elif verb in self._verbs:
                self._check_admitted()
                await self._verbs[verb](self, frames.decode(message))
            else:
                raise BadFrame(f"unknown type {verb[:32]!r}")
        except BadFrame as problem:
            if event_id := frames.claimed_id(message):
                self._reply("OK", event_id, False, f"invalid: {problem}")
            else:
                self._reply("NOTICE", f"invalid message: {problem}")
        except BuzzError as error:
            self._reply("NOTICE", str(error))

    async def _take_event(self, verb: str, items: list[msgspec.Raw]) -> None:
        if len(items) != 1:
            raise BadFrame(f"{verb} takes one event")
        try:
            event = parse_event(items[0])
        except Refused as refusal:
            raise BadFrame(str(refusal).removeprefix("invalid: ")) from None
        try:
            await (self._publish(event) if verb == "EVENT" else self._authenticate(event))
        except Refused as refusal:
            self._reply("OK", event.id, False, str(refusal))
        except StorageError:
            self._reply("OK", event.id, False, NOT_SAVED)
        except Exception:
            logger.exception("could not take event %s", event.id)
            self._reply("OK", event.id, False, INTERNAL_ERROR)

    async def _authenticate(self, event: Event) -> None:
        challenge, self._challenge = self._challenge, None
        if challenge is None:
            outcome = "already authenticated" if self.pubkey else "authentication already failed"
            raise Refused(f"auth-required: {outcome}")
        attestation = auth_tag(event)
        # The challenge proves it fresh, and nodes' clocks drift. An attestation's limits need a true date.
        is_undated = event.has(NODE_TAG) and not attestation
        check_relay_auth(event, challenge, self._url, event.created_at if is_undated else time.time())
        if self._rates:
            self._rates.spend_sign_in(self.community, event, attestation)
        try:
            await admit(self.community, event, attestation)
        except Refused:
            for frame in await self._parting(self.community, event) if self._parting else ():
                await self._socket.drained()
                self._socket.send(frame)
            raise
        self.pubkey, self._account = event.pubkey, account_of(self.community, event.pubkey)
        self._reply("OK", event.id, True, "")

    async def _publish(self, event: Event) -> None:
        self._check_admitted()
        check_author(event, self.pubkey)
        if self._rates:
            self._rates.spend_event(self.community, self.pubkey, event.kind)
        if event.kind in SERIAL_KINDS:
            with trio.CancelScope(shield=True):  # whoever leaves the roster is still owed an OK
                self._reply("OK", event.id, True, await self.community.publish(event))
            return
        size = len(event.content) + 128 * len(event.tags) + 512

        def landed(entry: Entry, error: Exception | None) -> None:
            self._unsaved_bytes -= size
            failure = NOT_SAVED if isinstance(error, StorageError) else INTERNAL_ERROR
            self._reply("OK", event.id, not error, failure if error else ok_message(entry))
            if self._saved:
                self._saved.unpark_all()

        self.community.submit(event, landed)
        self._unsaved_bytes += size
        while self._unsaved_bytes > MAX_UNSAVED_BYTES:
            await self._saved.park()

    async def _take_request(self, verb: str, items: list[msgspec.Raw], size: int) -> None:
        name = frames.subscription_name(items)
        try:
            self._check_admitted()
            if self._rates:
                self._rates.frames.spend(self.community, self.pubkey)
            filters = bounded_filters([frames.decode(item) for item in items[1:]])
            check_channel_access(filters, self.community.scope(self.pubkey))
            check_filters(filters, self.pubkey)
            if verb == "REQ":
                await self._subscribe(name, filters, size)
            else:
                queries = [gated(self.community, self.pubkey, wanted) for wanted in filters]
                self._reply("COUNT", name, {"count": await self.community.log.count(queries)})
            return
        except (Refused, ReadTimeout) as refusal:
            reason = str(refusal)
        except Exception:
            logger.exception("could not answer a %s", verb)
            reason = "error: database error"
        self._unsubscribe(name)
        self._reply("CLOSED", name, reason)

    async def _subscribe(self, name: str, filters: list[Filter], size: int) -> None:
        self._unsubscribe(name)
        searches = sum(wanted.search is not None for wanted in filters)
        if 0 < searches < len(filters):
            raise Refused("error: mixed search and non-search filters not supported")
        if (
            len(self._subscriptions) >= MAX_SUBSCRIPTIONS
            or self._subscribed_bytes + size > MAX_SUBSCRIBED_BYTES
        ):
            raise Refused(TOO_MANY_SUBSCRIPTIONS)
        if self._rates:
            self._rates.hold(self._account, len(filters), size)
        subscription = Subscription(name, filters, size, self.pubkey, self.community, self._socket)
        self._subscriptions[name] = subscription
        self._subscribed_bytes += size
        if not searches:
            self._hub.add(subscription)
        await subscription.send_stored()
        if searches:
            self._unsubscribe(name)

    def _unsubscribe(self, name: str, reason: str | None = None) -> None:
        if subscription := self._subscriptions.pop(name, None):
            subscription.is_open = False
            self._subscribed_bytes -= subscription.size
            if self._rates:
                self._rates.hold(self._account, -len(subscription.filters), -subscription.size)
            self._hub.remove(subscription)
            if reason:
                self._reply("CLOSED", name, reason)

    def _check_admitted(self) -> None:
        if not self.community.state.admits(self.pubkey):
            raise Refused(NOT_ADMITTED if self.pubkey else _NOT_AUTHENTICATED)

    def _reply(self, *frame: object) -> None:
        self._socket.send(encode(frame))
